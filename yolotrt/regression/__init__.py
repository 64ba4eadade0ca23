"""Comparison with a real Darknet and with labels."""
