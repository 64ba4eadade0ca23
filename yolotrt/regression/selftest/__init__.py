"""The self-test: small networks, and a real Darknet's detections with their seeded weights."""

from pathlib import Path

GOLDENS = tuple(Path(__file__).with_name(name) for name in ("residual.json", "split.json"))
