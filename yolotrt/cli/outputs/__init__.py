"""What `detect` gives: printed formats, label files, pictures and videos, and windows."""
