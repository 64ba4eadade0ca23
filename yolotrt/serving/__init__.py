"""The HTTP service behind `yolotrt serve`. Its other modules need the `serve` extra."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """What clients may ask of the server. Together these bound its memory."""

    requests: int = 256
    """How many requests may wait for their detections. Any more get 503."""
    body_bytes: int = 32 << 20
    """The size of one request's body."""
    pixels: int = 70_000_000
    """The size of one picture, which is read from its header before it is decoded."""
    seconds: int = 30
    """How long a client may take to send a request, or to take its answer."""
    detections: int = 100_000
    """The rows of one answer."""

    @property
    def held_bytes(self) -> int:
        """The bodies and unsent answers of all requests together. Any more get 503."""
        return max(8 * self.body_bytes, 256 << 20)

    @property
    def decoded_pixels(self) -> int:
        """The pictures that are in the pipeline together. Any more wait, still encoded."""
        return max(self.pixels, 160_000_000)
