"""A GPU reads several videos at once, and `detect` prints what it would for one after the other."""

import threading
from pathlib import Path

import pytest

from tests.apps.footage import film
from tests.apps.media import put
from yolotrt.media.recorded import VideoFile


@pytest.mark.parametrize(
    "options",
    [[], ["--format=json"], ["--format=json", "--track"], ["--format=coco"], ["-out", "out.json"]],
)
def test_results_that_were_ready_early_are_printed_in_their_turn(
    options, detect, residual, stand_in, monkeypatch
):
    paths = [put(f"{name}.mp4", film("mp4", stamps=range(12))) for name in "abc"]
    frames, last_is_read = VideoFile.frames, threading.Event()

    def first_comes_last(self, reading):
        assert self.name != "a.mp4" or last_is_read.wait(60)
        yield from frames(self, reading)
        if self.name == "c.mp4":
            last_is_read.set()

    def run():
        result = detect(*paths, "--model", residual, "--runtime=tensorrt", "--conf=0.1", *options)
        assert result.status == 0
        return result.out, "-out" in options and Path("out.json").read_text()

    with monkeypatch.context() as patch:
        patch.setattr("yolotrt.pipeline._VIDEO_DECODERS", 1)
        in_turn = run()
    monkeypatch.setattr(VideoFile, "frames", first_comes_last)
    assert run() == in_turn
    assert "c.mp4" in in_turn[0] and any(sign in in_turn[0] for sign in ("%", "confidence", "bbox"))
