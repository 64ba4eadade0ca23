"""Files, folders, globs, lists, pipes, videos, cameras and streams, as frames to detect on."""

from yolotrt.media.finding import find_sources, list_pictures
from yolotrt.media.nvdec import GpuDecoders
from yolotrt.media.source import Frame, Reading, Source

__all__ = ["Frame", "GpuDecoders", "Reading", "Source", "find_sources", "list_pictures"]
