"""Decodes picture files to the bytes that `cv2.imread` gives, without OpenCV.

JPEG goes through simplejpeg and the other formats through Pillow, but for 16-bit colour, which
needs PyAV. OpenCV leaves each format to its own library, so the formats differ in how they reduce
16 bits, alpha and colour.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from yolotrt.errors import YoloTrtError
from yolotrt.vision import jpeg

Pixels: TypeAlias = NDArray[np.uint8]

MAX_PIXELS = 250_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "JPEG2000", "AVIF", "SUN")
_DEEP_DEMUXERS = {"PNG": "png_pipe", "TIFF": "tiff_pipe", "JPEG2000": "j2k_pipe"}
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"mif2", b"msf1")
_JPEG_XL_STARTS = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_DAMAGED = "is cut short or damaged; copy or save the picture again"

# The shares of blue, green and red in grey, out of 32768, and what is added to round the sum.
_CVTCOLOR_GREY = (3735, 19235, 9798, 16384)
_LIBPNG_GREY = (3737, 19234, 9797, 0)
_IMREAD_GREY = (3736, 19234, 9798, 16384)
_GREY = dict.fromkeys(("BMP", "TIFF", "PPM", "SUN"), _IMREAD_GREY)


def is_picture(start: bytes) -> bool:
    """Whether a file that begins with these bytes, 32 or more, is a picture.

    That includes HEIF and JPEG XL, which `decode` refuses by name.
    """
    return bool(_refused_format(start) or _opener(start))


def picture_size(data: bytes, name: object) -> tuple[int, int]:
    """The width and height that an encoded picture's header states, whatever the limit."""
    return jpeg.size(data) or open_header(io.BytesIO(data), name).size


def check_size(width: int, height: int, name: object) -> None:
    """Refuse a picture with no pixels or too many."""
    if width <= 0 or height <= 0:
        raise YoloTrtError(f"{name}: is {width}x{height} and has no pixels; pass at least 1x1")
    if width * height > MAX_PIXELS:
        raise YoloTrtError(
            f"{name}: is {width}x{height}, over the limit of {MAX_PIXELS:,} pixels;"
            " scale it down or cut it into tiles"
        )


def decode(data: bytes, name: object, grey: bool) -> Pixels:
    """The upright BGR or grey pixels of an encoded picture. Errors call it `name`."""
    if size := jpeg.size(data):
        check_size(*size, name)
        with suppress(ValueError):  # what libjpeg reported is looked into below
            return upright(jpeg.decode(data, grey), _orientation(jpeg.exif(data)))
    image = open_header(io.BytesIO(data), name)
    check_size(*image.size, name)
    with _decoding(name):
        if data.startswith(jpeg.START):
            return upright(_odd_jpeg(data, grey), _orientation(jpeg.exif(data)))
        return _pixels(image, _deep_samples(image, data), name, grey)


def from_image(image: Image.Image, name: object, grey: bool) -> Pixels:
    """The upright BGR or grey pixels of a PIL image."""
    check_size(*image.size, name)
    with _decoding(name):
        return _pixels(image, None, name, grey)


def open_header(file: BinaryIO, name: object) -> ImageFile.ImageFile:
    """A picture of a known format, whose pixels are not yet decoded."""
    file.seek(0)
    if not (start := file.read(32)):
        raise YoloTrtError(f"{name}: is empty; copy or save the picture again")
    if refused := _refused_format(start):
        raise YoloTrtError(f"{name}: is {refused}, which is not read; save it as JPEG or PNG")
    if (opener := _opener(start)) is None:
        raise YoloTrtError(f"{name}: is not a picture in a known format; save it as JPEG or PNG")
    file.seek(0)
    with _decoding(name):
        return opener(file, "")


def to_grey(bgr: NDArray[Any], shares: tuple[int, ...] = _CVTCOLOR_GREY) -> NDArray[Any]:
    """One channel, by default as `cv2.cvtColor` makes it."""
    if bgr.itemsize == 2:
        return np.array((bgr @ np.array(shares[:3], np.uint32) + shares[3]) >> 15, np.uint16)
    blue, green, red, rounding = (share / 32768 for share in shares)  # exact in float32
    matrix = (blue, green, red, rounding - 0.5)  # Pillow adds a half itself
    return np.array(Image.fromarray(_packed(bgr)).convert("L", matrix))


@contextmanager
def _decoding(name: object) -> Iterator[None]:
    """The decoders report damage by errors of many kinds."""
    try:
        yield
    except (YoloTrtError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise YoloTrtError(f"{name}: has too many pixels for Pillow; save it as PNG") from error
    except Exception as error:
        raise YoloTrtError(f"{name}: {_DAMAGED}") from error


def _refused_format(start: bytes) -> str:
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS and b"avi" not in start[:32]:
        return "HEIF"
    return "JPEG XL" if start.startswith(_JPEG_XL_STARTS) else ""


def _opener(start: bytes) -> Callable[[BinaryIO, str], ImageFile.ImageFile] | None:
    """Pillow's reader for the format. `Image.open` would apply Pillow's own, lower, pixel limit."""
    Image.init()
    for kind in _FORMATS:
        opener, accepts = Image.OPEN.get(kind, (None, None))
        if accepts and len(start) > 4 and accepts(start) is True:
            return opener
    return None


def _orientation(exif: bytes) -> object:
    if exif:
        tags = Image.Exif()
        with suppress(SyntaxError, ValueError, struct.error):  # OpenCV ignores broken EXIF too
            tags.load(exif)
            return tags.get(ExifTags.Base.Orientation)
    return None


def upright(pixels: Pixels, orientation: object) -> Pixels:
    """Stored pixels, turned as this EXIF orientation says."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return _packed(pixels)


def _packed(pixels: Pixels) -> Pixels:
    """Contiguous and writable. NumPy copies strided channels faster one at a time."""
    if pixels.ndim == 2 or pixels.flags.c_contiguous:
        return pixels if pixels.flags.carray else pixels.copy()
    packed = np.empty(pixels.shape, np.uint8)
    for channel in range(3):
        packed[:, :, channel] = pixels[:, :, channel]
    return packed


def _odd_jpeg(data: bytes, grey: bool) -> Pixels:
    """A JPEG about which libjpeg has something to report."""
    data = jpeg.without_padding(data)
    if jpeg.size(data):
        return jpeg.decode(data, grey, strict=False)
    image = open_header(io.BytesIO(data), "")  # Pillow's libjpeg takes any header that can work
    if grey:
        image.draft("L", None)
    return np.asarray(image.convert("L")) if grey else np.asarray(image.convert("RGB"))[:, :, ::-1]


def _pixels(image: Image.Image, deep: NDArray[Any] | None, name: object, grey: bool) -> Pixels:
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PNG", "PPM")):
        raise YoloTrtError(f"{name}: has signed or 32-bit samples; convert it to 8 or 16 bits")
    pixels = _reduced(image, np.atleast_3d(_samples(image) if deep is None else deep), grey)
    if image.format == "TIFF":  # Pillow removes the tag if it has turned the pixels itself
        return upright(pixels, image.getexif().get(ExifTags.Base.Orientation))
    return upright(pixels, _orientation(image.info.get("exif", b"")))


def _samples(image: Image.Image) -> NDArray[Any]:
    """Grey of 8 or 16 bits, RGB or RGBA."""
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    if image.format == "GIF" and image.mode == "P" and "transparency" in image.info:
        shown = list(range(256))
        shown[image.info["transparency"]] = image.info.get("background", 0)
        image = image.point(shown)
    if image.mode == "RGB":  # Pillow swaps the channels faster than NumPy
        bgr = np.frombuffer(image.tobytes("raw", "BGR"), np.uint8)
        return bgr.reshape(image.height, image.width, 3)[:, :, ::-1]
    if image.mode not in ("L", "RGBA"):
        image = image.convert("RGBA" if image.mode == "P" else "RGB")
    return np.asarray(image)


def _deep_samples(image: ImageFile.ImageFile, data: bytes) -> NDArray[Any] | None:
    """The file's own samples, where Pillow would scale them to 8 bits otherwise than OpenCV."""
    decoder, _, offset, layout = image.tile[0] if image.tile else ("", None, 0, "")
    if decoder == "ppm" and isinstance(layout, tuple):  # its last item is the stated maximum
        shape = (image.height, image.width, len(image.getbands()))
        return np.ndarray(shape, ">u2" if layout[-1] > 255 else "u1", data, offset)
    demuxer = _DEEP_DEMUXERS.get(image.format or "")
    tiled = ExifTags.Base.TileWidth in getattr(image, "tag_v2", ())  # FFmpeg scrambles those
    may_be_deep = (";16" in str(layout) and not tiled) or image.format == "JPEG2000"
    if not (demuxer and may_be_deep and image.mode in ("RGB", "RGBA")):
        return None
    import av

    # FFmpeg lacks some kinds of TIFF, such as BigTIFF, for which Pillow's high bytes must do.
    with suppress(av.FFmpegError), av.open(io.BytesIO(data), "r", demuxer) as container:
        stored = container.streams.video[0].codec_context.format
        if stored is not None and stored.name.startswith(("rgb48", "rgba64")):
            return next(container.decode(video=0)).to_ndarray()
    return None


def _reduced(image: Image.Image, samples: NDArray[Any], grey: bool) -> Pixels:
    """8-bit BGR or grey."""
    deep, channels = samples.itemsize == 2, samples.shape[2]
    if image.format == "TIFF" and channels > 1:  # libtiff rounds, and blends with black
        if deep:
            samples, deep = ((samples.astype(np.uint32) + 128) // 257).astype(np.uint8), False
        if channels == 4 and ExifTags.Base.ExtraSamples in image.getexif():
            samples = ((samples * samples[:, :, 3:].astype(np.uint16) + 127) // 255).astype("u1")
    if grey and channels > 1 and image.format == "PNG" and not image.info.get("bbox"):
        samples = _png_grey(samples[:, :, 2::-1], image.info.get("gamma", 1))[:, :, None]
    if deep:
        samples = (samples >> 8).astype(np.uint8)
    if samples.shape[2] == 1:
        return samples[:, :, 0] if grey else samples.repeat(3, axis=2)
    bgr = samples[:, :, 2::-1]
    return to_grey(bgr, _GREY.get(image.format or "", _CVTCOLOR_GREY)) if grey else bgr


def _png_grey(bgr: NDArray[Any], gamma: float) -> NDArray[Any]:
    """libpng mixes the colours in linear light, if the file states a gamma."""
    rounding = (*_LIBPNG_GREY[:3], 16384)
    if not gamma or abs(gamma - 1) <= 0.05:
        return to_grey(bgr, _LIBPNG_GREY if bgr.itemsize == 1 else rounding)
    top = np.iinfo(bgr.dtype).max
    levels = np.arange(top + 1) / top
    linear, encoded = ((top * levels**x + 0.5).astype(bgr.dtype) for x in (1 / gamma, gamma))
    return np.where(np.ptp(bgr, axis=2), encoded[to_grey(linear[bgr], rounding)], bgr[:, :, 0])
