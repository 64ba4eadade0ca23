"""The pixels and times of a video's frames."""

from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from tests.apps.footage import film, numbers, read
from tests.apps.media import frames_of, put
from yolotrt import YoloTrtError

FEW = range(3)
HLG = "colorspace=bt2020nc color_primaries=bt2020 color_trc=arib-std-b67"
OTHER_FFMPEG = pytest.mark.xfail(reason="PyAV's FFmpeg maps HDR otherwise than OpenCV's")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"coding": "colorspace=bt709 color_primaries=bt709 color_trc=bt709"},
        {"coding": "colorspace=bt709 color_range=pc"},
        {"coding": "flags=+ildct+ilme"},
        {"pix_fmt": "yuvj420p"},
        {"pix_fmt": "yuv420p10le"},
        {"pix_fmt": "yuv422p"},
        {"codec": "ffv1", "size": (67, 45)},
        {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
        {"codec": "libx265", "size": (66, 50)},
        pytest.param(
            {"pix_fmt": "yuv420p10le", "coding": HLG}, marks=[pytest.mark.slow, OTHER_FFMPEG]
        ),
    ],
    ids=str,
)
def test_pixels_are_opencvs(settings, any_decoder):
    path = put("v.mkv", film("matroska", stamps=FEW, **settings))
    frames, error = read(path)
    assert (len(frames), error) == (3, None)
    assert np.array_equal([frame.image for frame in frames], frames_of(path))


def test_threads_may_convert_at_once():
    paths = [put(f"{n}.mp4", film("mp4", stamps=FEW, size=(64 + 16 * n, 48))) for n in range(2)]
    frames = [frame for path in paths for frame in read(path)[0]] * 40
    expected = [image for path in paths for image in frames_of(path)] * 40
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(lambda frame: frame.image, frames), expected))


def test_colours_that_ffmpeg_cannot_convert_are_refused():
    (frame, *_), _ = read(put("v.mp4", film("mp4", stamps=FEW, coding="colorspace=ycgco")))
    with pytest.raises(YoloTrtError, match="colours"):
        _ = frame.image


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="needs PyAV 18")
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_turned_and_mirrored_as_a_player_does(degrees, mirrored):
    stored = np.rot90(frames_of(put("plain.mp4", film("mp4", stamps=FEW)))[2], degrees // 90)
    frames, _ = read(put("v.mp4", film("mp4", stamps=FEW, rotation=(degrees, mirrored))))
    assert np.array_equal(frames[2].image, stored[:, ::-1] if mirrored else stored)


def test_each_frame_keeps_its_own_size(any_decoder):
    parts = [film("mpegts", stamps=FEW, size=size) for size in ((48, 80), (64, 48))]
    frames, error = read(put("v.ts", b"".join(parts)))
    expected = [image for part in parts for image in frames_of(put("part.ts", part))]
    assert (numbers(frames), error) == ([*range(6)], None)
    assert all(map(np.array_equal, (frame.image for frame in frames), expected))


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts", "flv"])
def test_time_follows_the_timestamps_from_the_first_frame(container, any_decoder):
    stamps = (50, 51, 52, 60, 61, 100, 103)
    frames, error = read(put("v", film(container, stamps=stamps)))
    assert [(frame.index, frame.time, frame.received) for frame in frames] == [
        (number, pytest.approx((stamp - 50) / 25), None) for number, stamp in enumerate(stamps)
    ]
    assert error is None
