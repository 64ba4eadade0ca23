"""Darknet's files: cfg, weights and names, read into a typed network."""
