import io
import os
import re
import struct
import sys
import tracemalloc
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from tests.support import DOG
from yolotrt import RGB, Detector, YoloTrtError
from yolotrt.vision.decoding import is_picture, picture_size
from yolotrt.vision.pictures import MAX_BYTES, read_picture

SMALL = Image.open(DOG).resize((64, 48))


NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 4), np.uint8)
DEEP = np.asarray(SMALL.convert("RGBA")).astype(np.uint16) * 256 + NOISE
MODES = {
    "jpeg": "RGB L CMYK",
    "png": "RGB 1 L LA RGBA P",
    "bmp": "RGB 1 L RGBA P",
    "tiff": "RGB 1 L LA RGBA P CMYK",
    "webp": "RGB RGBA",
    "ppm": "RGB 1 L",
    "gif": "RGB L RGBA",
    "jpeg2000": "RGB L RGBA",
}


def put(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def saved(kind, mode="RGB", **options):
    image = SMALL.convert(mode)
    if "A" in mode:
        image.putalpha(Image.fromarray(NOISE[:, :, 3]))
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def encoded(suffix, pixels, *options):
    return cv2.imencode(suffix, np.ascontiguousarray(pixels), options)[1].tobytes()


def turned(orientation, kind="JPEG", **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(kind, exif=exif.tobytes(), **options)


def with_gamma():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 45455))
    return saved("PNG", pnginfo=chunks)


def holed(data, start, end):
    start, end = int(start * len(data)), int(end * len(data))
    return data[:start] + bytes(end - start) + data[end:]


def oddities(data):
    """The same picture, as various cameras write it."""
    scan = data.index(b"\xff\xda")
    return {
        "zeros-at-end": data[:-2] + bytes(16) + data[-2:],
        "filler-at-end": data[:-2] + b"\xaa" * 999 + data[-2:],
        "stray-at-end": data[:-2] + b"\x12\x34\x56" + data[-2:],
        "aligned": data[:scan] + re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(3), data[scan:]),
        "fill-bytes": data.replace(b"\xff\xdb", b"\xff\xff\xff\xdb", 1),
        "stray-in-header": data.replace(b"\xff\xdb", b"a firmware's slip\xff\xdb", 1),
        "zeroed-scan-fields": data[: scan + 11] + bytes(3) + data[scan + 14 :],
        "jfif-2": data.replace(b"JFIF\0\1", b"JFIF\0\2"),
        "trailer": data + b"a phone's own data",
    }


RESTARTING = encoded(".jpg", cv2.imread(str(DOG))[::3, ::3], cv2.IMWRITE_JPEG_RST_INTERVAL, 4)
FILES = {
    "a [1] (копия) 犬.jpg": saved("JPEG"),
    "progressive.jpg": saved("JPEG", progressive=True),
    "411.jpg": encoded(".jpg", NOISE[:, :, :3], cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x411111),
    "misnamed.jpg": saved("PNG"),
    "profile-first.jpg": b"\xff\xd8\xff\xe2\xff\xff" + bytes(0xFFFD) + turned(6)[2:],
    "broken-exif.jpg": saved("JPEG", exif=b"Exif\0\0nonsense"),
    "turned-and-padded.jpg": oddities(turned(6))["zeros-at-end"],
    "cmyk-and-padded.jpg": oddities(saved("JPEG", "CMYK"))["zeros-at-end"],
    "gamma.png": with_gamma(),
    "lossy.jpeg2000": saved("JPEG2000", irreversible=True, quality_layers=[9]),
    "jpeg.tiff": saved("TIFF", "YCbCr", compression="jpeg"),
    "text.ppm": encoded(".ppm", NOISE[:, :, :3], cv2.IMWRITE_PXM_BINARY, 0),
    "sun.ras": encoded(".ras", NOISE[:, :, :3]),
    **{f"{name}.jpg": data for name, data in oddities(RESTARTING).items()},
    **{f"{mode}.{kind}": saved(kind, mode) for kind in MODES for mode in MODES[kind].split()},
    **{
        f"exif{number}.{kind}": turned(number, kind)
        for kind in ("jpeg", "png", "webp", "tiff")
        for number in range(1, 9)
    },
    **{
        f"pages.{kind}": saved(kind, save_all=True, append_images=[SMALL.rotate(9)])
        for kind in ("mpo", "png", "tiff", "webp", "gif")
    },
    **{f"deep{x}": encoded(x, DEEP[:, :, :3]) for x in (".png", ".tif", ".ppm", ".jp2")},
    **{f"deep-grey{x}": encoded(x, DEEP[:, :, 0]) for x in (".png", ".tif", ".pgm", ".jp2")},
    **{f"deep-alpha{x}": encoded(x, DEEP) for x in (".png", ".tif", ".jp2")},
}
if cv2.haveImageWriter(".avif"):  # not on Windows
    FILES["deep.avif"] = encoded(".avif", DEEP[:, :, :3] >> 6, cv2.IMWRITE_AVIF_DEPTH, 10)
    FILES |= {f"{mode}.avif": saved("AVIF", mode) for mode in ("RGB", "L", "RGBA")}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_bytes_of_imread(name):
    path = put(name, FILES[name])
    for grey, mode in ((False, cv2.IMREAD_COLOR), (True, cv2.IMREAD_GRAYSCALE)):
        pixels = read_picture(path, grey=grey)
        np.testing.assert_array_equal(
            pixels, cv2.imdecode(np.fromfile(path, "u1"), mode), strict=True
        )
        assert pixels.flags.c_contiguous
        assert pixels.flags.writeable
    assert is_picture(FILES[name][:32])
    assert sorted(picture_size(FILES[name], name)) == sorted(pixels.shape)


def test_every_form_of_a_file_gives_the_same():
    data = DOG.read_bytes()
    for form in (DOG, str(DOG), data, bytearray(data), memoryview(data)):
        assert np.array_equal(read_picture(form), cv2.imread(str(DOG)))


@pytest.mark.parametrize(
    "name", ["RGB.jpeg", "exif6.jpeg", "exif3.tiff", "P.png", "LA.png", "1.png", "deep-grey.png"]
)
def test_a_pil_image_gives_what_its_file_gives(name):
    image = Image.open(put(name, FILES[name]))
    for _ in range(2):
        np.testing.assert_array_equal(read_picture(image), cv2.imread(name), strict=True)


def test_a_file_object_is_read_from_where_it_stands_in_any_portions():
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 999))

    file = Trickle(b"skipped" + DOG.read_bytes())
    file.seek(7)
    assert np.array_equal(read_picture(file), cv2.imread(str(DOG)))


def test_every_call_takes_pil_images_file_objects_and_rgb_arrays(residual, runtime):
    def forms():
        image = Image.open(DOG)
        arrays = np.array(image), np.array(image.convert("RGBA"))
        return [image, io.BytesIO(DOG.read_bytes()), *map(RGB, arrays)]

    with Detector(residual, runtime=runtime, conf=0.1, batch=1) as detect:
        expected = detect(cv2.imread(str(DOG))).to_dicts()
        assert expected
        for found in [*map(detect, forms()), *detect.batch(forms())]:
            assert found.to_dicts() == expected


def test_a_jpeg_that_lacks_only_its_end_marker_is_whole():
    assert np.array_equal(read_picture(RESTARTING[:-2]), read_picture(RESTARTING))


@pytest.mark.parametrize("oddity", oddities(RESTARTING))
def test_a_harmless_oddity_hides_no_damage(oddity):
    data = oddities(RESTARTING)[oddity]
    for damaged in (holed(data, 0.4, 0.5), data[: len(data) // 2]):
        with pytest.raises(YoloTrtError, match="damaged"):
            read_picture(damaged)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_an_avif_is_turned_like_a_jpeg(orientation):
    avif, jpeg = (read_picture(turned(orientation, kind, quality=95)) for kind in ("AVIF", "JPEG"))
    assert cv2.absdiff(avif, jpeg).mean() < 4


def test_a_video_is_no_picture():
    assert not is_picture(b"\0\0\0\x20ftypisom\0\0\2\0isomiso2avc1mp41")
    assert is_picture(b"\0\0\0\x18ftypheix\0\0\0\0mif1heix")


def test_exif_rotation_is_applied():
    np.testing.assert_array_equal(read_picture(turned(6)), np.rot90(read_picture(turned(1)), -1))


@pytest.mark.skipif(sys.platform != "linux", reason="file names elsewhere are Unicode")
def test_a_path_need_not_be_utf8():
    assert read_picture(put(os.fsdecode(b"caf\xe9.jpg"), saved("JPEG"))).shape == (48, 64, 3)


def test_a_large_file_is_read_whole():
    pixels = np.arange(2400 * 2400 * 3).astype(np.uint8).reshape(2400, 2400, 3)
    cv2.imwrite("large.bmp", pixels)
    assert np.array_equal(read_picture("large.bmp"), pixels)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><title>404</title>", "not a picture"),
        (b"\xff", "not a picture"),
        (DOG.read_bytes()[:80_000], "cut short"),
        (saved("JPEG")[:-200], "cut short"),
        (saved("JPEG")[:40], "cut short"),
        (DOG.read_bytes()[:80_000].ljust(DOG.stat().st_size, b"\0"), "cut short"),
        (b"\0\0\0\x18ftypheic" + bytes(99), "is HEIF"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heix" + bytes(99), "is HEIF"),
        (b"\xff\x0a" + bytes(99), "is JPEG XL"),
        (encoded(".tif", DEEP[:, :, 0].astype(np.float32)), "32-bit"),
        (holed(DOG.read_bytes(), 0.333, 0.358), "damaged"),
        (holed(saved("JPEG"), 0.7, 0.999)[:-2] + b"\xff\xd9", "damaged"),
        (holed(saved("PNG"), 0.5, 0.51), "damaged"),
        *((saved(kind)[:-200], "cut short") for kind in ("BMP", "TIFF", "PPM", "GIF", "AVIF")),
        (saved("JPEG", progressive=True)[:-200], "cut short"),
        (saved("PNG")[:-200], "cut short"),
        (saved("WEBP")[:-200], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_file_gets_one_line_and_nothing_else(data, cause, capfd):
    with pytest.raises(YoloTrtError, match=rf"^bad\.jpg: .*{cause}.*; .+$"):
        read_picture(put("bad.jpg", data))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        ("missing.jpg", "missing.jpg: cannot be read: No such file"),
        (Path(), "cannot be read"),
        ("\xff\xd8\0", "as bytes"),
        (None, "is None"),
        ([1, 2], "not list"),
        (RGB([1, 2]), "NumPy array, not list"),
        (RGB(np.zeros((3, 8, 8), np.uint8)), "channel-first"),
        (Image.new("F", (8, 8)), "32-bit"),
        (Image.open(io.BytesIO(saved("PNG")[:-200])), "cut short"),
        (io.StringIO("text"), "mode 'rb'"),
        (io.BytesIO(), "nothing left to read"),
        (np.zeros((8, 8, 3), np.float32), "is float32, not uint8"),
        (np.zeros((3, 8, 8), np.uint8), "channel-first"),
        (np.zeros((2, 8, 8, 3), np.uint8), "batch"),
        (np.zeros((8, 8, 2), np.uint8), r"shape \(8, 8, 2\)"),
        (np.zeros(8, np.uint8), "as bytes"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        (np.broadcast_to(np.uint8(0), (20000, 20000, 3)), "over the limit"),
    ],
)
def test_what_is_no_picture_is_refused(picture, cause):
    with pytest.raises(YoloTrtError, match=cause):
        read_picture(picture)


def claiming(kind, side):
    data = bytearray(saved(kind))
    if kind == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    elif kind == "PNG":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    else:
        struct.pack_into("<II", data, 18, side, side)
    return bytes(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
def test_too_many_pixels_are_refused_from_the_header(kind):
    assert picture_size(claiming(kind, 30000), "") == (30000, 30000)
    with pytest.raises(YoloTrtError, match="is 30000x30000, over the limit of 250,000,000 pixels"):
        read_picture(claiming(kind, 30000))


@pytest.mark.parametrize(
    ("start", "size", "cause"),
    [(b"junk" * 9, MAX_BYTES, "not a picture"), (saved("JPEG"), 8 * MAX_BYTES, "over the limit")],
    ids=["junk", "jpeg"],
)
def test_a_huge_file_is_refused_without_being_read(start, size, cause):
    os.truncate(put("huge.jpg", start), size)
    tracemalloc.start()
    with pytest.raises(YoloTrtError, match=cause):
        read_picture("huge.jpg")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_arrays_pass_uncopied():
    pixels = np.random.default_rng(0).integers(0, 255, (8, 6, 4), np.uint8)
    pixels.flags.writeable = False
    for array in (pixels[::2, ::-1, :3], pixels[:, :, 0]):
        assert read_picture(array) is array
    for array, wanted in ((pixels, pixels[:, :, :3]), (pixels[:, :, :1], pixels[:, :, 0])):
        assert np.shares_memory(read_picture(array), pixels)
        np.testing.assert_array_equal(read_picture(array), wanted, strict=True)
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGRA2GRAY)
    np.testing.assert_array_equal(read_picture(pixels, grey=True), grey, strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@settings(max_examples=200)
@given(
    st.sampled_from(sorted(FILES)),
    st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=3),
    st.none() | st.integers(0, 600),
)
def test_a_mangled_file_gives_pixels_or_our_error(name, changes, length):
    data = bytearray(FILES[name])
    for at, value in changes.items():
        data[at] = value
    try:
        assert read_picture(data[:length]).shape[2] == 3
    except YoloTrtError as error:
        assert "\n" not in str(error)
