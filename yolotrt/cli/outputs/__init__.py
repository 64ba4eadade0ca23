"""What `detect` writes: printed formats, label files, and annotated pictures and videos."""
