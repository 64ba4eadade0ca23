"""Files, folders, globs, lists, pipes, videos, cameras and streams, as frames to detect on."""

from yolotrt.sources.listing import find_sources, list_pictures
from yolotrt.sources.scanning import scan
from yolotrt.sources.source import Frame, Source

__all__ = ["Frame", "Source", "find_sources", "list_pictures", "scan"]
