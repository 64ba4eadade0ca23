import io
import os
import struct
import tracemalloc
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.apps.media import put
from tests.support import DOG
from yolotrt import YoloTrtError
from yolotrt.vision.pictures import MAX_BYTES, read_picture

SMALL = Image.open(DOG).resize((64, 48))


def saved(kind, mode="RGB", **options):
    image = SMALL.convert(mode) if mode != "I;16" else SMALL.convert("L")
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image).astype(np.uint16) * 257)
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved("JPEG", exif=exif)


FILES = {
    "plain.jpg": saved("JPEG"),
    "UPPER.JPG": saved("JPEG"),
    "a [1] (копия) 犬.jpg": saved("JPEG"),
    "grey.jpg": saved("JPEG", "L"),
    "cmyk.jpg": saved("JPEG", "CMYK"),
    "progressive.jpg": saved("JPEG", progressive=True),
    "trailer.jpg": saved("JPEG") + b"a phone's own data",
    "padded.jpg": saved("JPEG").replace(b"\xff\xdb", b"\xff\xff\xff\xdb", 1),
    "misnamed.jpg": saved("PNG"),
    **{f"exif{number}.jpg": turned(number) for number in range(1, 9)},
    **{f"{mode}.png": saved("PNG", mode) for mode in ("1", "L", "LA", "RGBA", "P", "I;16")},
    "deep.png": cv2.imencode(".png", np.asarray(SMALL).astype(np.uint16) * 257)[1].tobytes(),
    **{f"other.{kind}": saved(kind) for kind in ("bmp", "tiff", "webp", "ppm", "jpeg2000")},
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_bytes_of_imread(name):
    path = put(name, FILES[name])
    for form in (path, str(path), FILES[name], bytearray(FILES[name]), memoryview(FILES[name])):
        np.testing.assert_array_equal(read_picture(form), cv2.imread(name), strict=True)
    np.testing.assert_array_equal(read_picture(path, grey=True), cv2.imread(name, 0), strict=True)


def test_exif_rotation_is_applied():
    np.testing.assert_array_equal(read_picture(turned(6)), np.rot90(read_picture(turned(1)), -1))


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
        (b"\0\0\0\x18ftypheic" + bytes(99), "not a picture in a known format"),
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
        (Path(), "Is a directory"),
        ("\xff\xd8\0", "as bytes"),
        (None, "is None"),
        (SMALL, "not Image"),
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
def test_too_many_pixels_are_refused_from_the_header(kind, monkeypatch):
    monkeypatch.delattr(cv2, "imdecode")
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


@pytest.mark.filterwarnings("ignore::UserWarning")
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
