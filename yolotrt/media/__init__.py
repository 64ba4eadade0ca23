"""Files, folders, globs, lists, pipes, videos, cameras and streams, as frames to detect on."""

from yolotrt.media.listing import find_sources, list_pictures
from yolotrt.media.scanning import scan
from yolotrt.media.source import Frame, Source

__all__ = ["Frame", "Source", "find_sources", "list_pictures", "scan"]
