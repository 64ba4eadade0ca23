"""Detections recorded from real Darknets."""

from pathlib import Path

FOLDER = Path(__file__).parent
