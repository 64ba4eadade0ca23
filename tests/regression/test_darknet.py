"""The driver, against what the Darknet programs themselves print and write."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.regression.small import TALL, WIDE
from tests.support import DOG, libdarknet
from yolotrt import YoloTrtError
from yolotrt.regression.darknet import Darknet


@pytest.fixture
def darknet(small, fork):
    with Darknet(libdarknet(fork), small[fork].cfg, small[fork].weights) as darknet:
        yield darknet


def test_recognises_the_fork_and_how_it_resizes(darknet, fork):
    assert darknet.variant.name == fork
    padding = darknet.run(TALL).input[:, :, :2]
    assert (padding == 0.5).all() == darknet.letterbox == (fork == "pjreddie")


def test_layers_have_the_networks_shapes_and_heads_are_raw(darknet, small, fork):
    network, layers = small[fork].network, darknet.run(WIDE, layers=True).layers
    assert [output.shape for output in layers] == [layer.shape for layer in network.layers]
    for head in network.heads:
        assert layers[head.index][4].min() < -5


def test_file_array_and_tensor_give_one_result(darknet):
    file = darknet.run(WIDE, 0.1)
    array = darknet.run(cv2.imread(str(WIDE)), 0.1)
    tensor = darknet.run(file.input, 0.1)
    assert len(file.detections) > 5
    assert file.detections.to_dicts() == array.detections.to_dicts()
    assert tensor.detections.confidence[0] == file.detections.confidence[0]


def test_size_overrides_the_cfg(small, fork):
    with Darknet(libdarknet(fork), small[fork].cfg, small[fork].weights, (32, 48)) as darknet:
        assert darknet.run(WIDE).input.shape == (3, 48, 32)


def test_gives_what_detector_test_gives(darknet, small, fork, tmp_path):
    program = libdarknet(fork).with_name("darknet") if fork == "alexeyab" else "/usr/bin/darknet"
    if not os.path.exists(program):
        pytest.skip("needs the darknet program beside the library")
    (tmp_path / "n.names").write_text("0\n1\n2\n")
    (tmp_path / "n.data").write_text("classes=3\nnames=n.names\n")
    labels = tmp_path / "data" / "labels"  # both draw their boxes, and stop without a font
    labels.mkdir(parents=True)
    for name in (f"{letter}_{size}.png" for letter in range(32, 127) for size in range(8)):
        (labels / name).symlink_to(TALL)
    model = small[fork]
    command = [program, "detector", "test", "n.data", model.cfg, model.weights, WIDE]
    printed = subprocess.run(
        [*command, "-thresh", "0.1", "-dont_show", "-out", "out"],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    found = darknet.run(WIDE, 0.1).detections
    expected = [f"{row['class_id']}: {row['confidence']:.0%}" for row in found.to_dicts()]
    assert sorted(re.findall(r"^\d: \d+%", printed, re.MULTILINE)) == sorted(expected)
    assert len(darknet.detections((161, 90), 0.1, iou=1)) > len(found) > 5
    if fork == "alexeyab":
        (frame,) = json.loads((tmp_path / "out").read_text())
        best = max(frame["objects"], key=lambda row: row["confidence"])
        left, _, right, _ = found.xyxy[0] / 161
        assert best["relative_coordinates"]["width"] == pytest.approx(right - left, abs=1e-6)


def test_any_file_name_reaches_darknet(darknet, tmp_path):
    odd = tmp_path / ("犬 $x; [1] " + "long " * 45 + ".png")
    shutil.copy(WIDE, odd)
    assert np.array_equal(darknet.decode(odd), cv2.imread(str(WIDE)))


def test_files_reach_darknet_where_links_cannot_be_made(small, monkeypatch):
    def refuse(*_):
        raise OSError("a required privilege is not held")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    model = small["pjreddie"]
    with Darknet(libdarknet("pjreddie"), model.cfg, model.weights) as darknet:
        assert len(darknet.run(WIDE, 0.1).detections) > 5


def test_a_picture_that_darknet_cannot_decode_is_not_run_blank(darknet, tmp_path):
    (tmp_path / "note.jpg").write_text("no picture")
    with pytest.raises(YoloTrtError, match=r"note\.jpg: cannot decode"):
        darknet.run(tmp_path / "note.jpg")
    assert darknet.decode(DOG).shape == (576, 768, 3)


def test_a_crash_is_one_line(darknet):
    os.kill(darknet._process.pid, signal.SIGSEGV)
    with pytest.raises(YoloTrtError, match=r"Darknet crashed \(Segmentation fault\)") as caught:
        darknet.run(WIDE)
    assert "\n" not in str(caught.value)


def test_a_cfg_that_darknet_cannot_read_is_named(small, tmp_path):
    model, windows = small["pjreddie"], tmp_path / "windows.cfg"
    windows.write_bytes(model.cfg.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(YoloTrtError, match=r"while loading .*windows\.cfg"):
        Darknet(libdarknet("pjreddie"), windows, model.weights)


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("absent.so", "is not a file"),
        (DOG, "cannot be loaded"),
        (np._core._multiarray_umath.__file__, "is not the libdarknet.so of"),
    ],
)
def test_other_files_are_refused(library, message):
    with pytest.raises(YoloTrtError, match=message):
        Darknet(library)
