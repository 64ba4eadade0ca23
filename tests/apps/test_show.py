"""--show, on a virtual screen."""

import os
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import ImageGrab

from tests.apps.media import Camera, detecting, picture, put, records, scene, video, wait_until
from tests.apps.saved import times_of
from yolotrt.vision.drawing import draw

HEADLESS = bool(re.search(r"GUI:\s+NONE", cv2.getBuildInformation()))
needs_windows = pytest.mark.skipif(
    HEADLESS or not (shutil.which("Xvfb") and shutil.which("xdotool")),
    reason="needs opencv-python, Xvfb and xdotool",
)


@pytest.fixture
def screen(monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            yield
        finally:
            server.terminate()


def xdotool(*arguments):
    return subprocess.run(["xdotool", *arguments], capture_output=True, text=True).stdout.split()


def window(title):
    def find():
        return xdotool("search", "--onlyvisible", "--name", f"^{title}$")

    wait_until(find)
    return find()[0]


def press(key, title):
    xdotool("windowfocus", "--sync", window(title), "key", key)


@needs_windows
def test_a_picture_is_shown_with_its_boxes_until_a_key_is_pressed(toy, detector, screen):
    def is_on_screen():
        pixels = np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))[..., ::-1].copy()
        return cv2.matchTemplate(pixels, drawn, cv2.TM_SQDIFF_NORMED).min() < 0.01

    drawn = draw(scene(), detector(scene()))
    names = [picture(name) for name in ("a.png", "b.png", "c.png")]
    with detecting(toy, *names, "--show", "--format", "json") as process:
        wait_until(is_on_screen)
        press("space", "a.png")
        press("q", "b.png")
        out = process.communicate()[0]
    assert (process.returncode, [r["source"] for r in records(out)]) == (0, ["a.png", "b.png"])


@needs_windows
def test_a_video_plays_to_its_end(detect, screen):
    run = detect(video("v.mp4", 4), "--show", "--format", "json")
    assert (run.status, len(records(run.out))) == (0, 4)


@needs_windows
@pytest.mark.parametrize("frames", [None, 30], ids=["running", "lost"])
def test_each_camera_has_a_window_and_esc_ends_the_run(toy, screen, frames):
    with Camera([frames]) as one, Camera([frames]) as other:
        urls = [f"http://{camera.address}/cam" for camera in (one, other)]
        with detecting(toy, *urls, "--show", "--save", "out", "-o", os.devnull) as process:
            assert window(urls[0]) != window(urls[1])
            press("Escape", urls[0])
            assert process.wait() == 0
    assert [bool(times_of(f"out/{name}")) for name in os.listdir("out")] == [True, True]


def error_of(detect):
    run = detect(picture("a.png"), "--show")
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    return run.err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_or_a_headless_build_the_cause_is_named(detect, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert ("headless build" if HEADLESS else "there is a display") in error_of(detect)


def test_without_opencv_the_extra_is_named(detect, monkeypatch):
    hidden = put("hidden/cv2.py", b"raise ModuleNotFoundError(name='cv2')")
    monkeypatch.setenv("PYTHONPATH", str(hidden.parent.absolute()))
    assert "--show needs OpenCV; run: pip install 'yolotrt[opencv]'" in error_of(detect)
