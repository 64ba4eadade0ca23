"""Weights files: those that Darknet reads, and those that it would misread without a word."""

import re
import struct

import cv2
import numpy as np
import pytest

from tests.networks.kinds import PICTURES
from tests.networks.parity import assert_matches_darknet
from tests.networks.writing import HEAD, NET, header, random_values, write_cfg, write_model
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import count_parameters, read_cfg
from yolotrt.errors import YoloTrtError
from yolotrt.regression.seeded import write_weights

FIRST = "conv batch_normalize=1 filters=8 size=3 stride=2 pad=1 activation=leaky"
HEADER = 20


def offset(network, index):
    return HEADER + 4 * sum(map(count_parameters, network.layers[:index]))


def with_classes(folder, classes):
    last = f"conv filters={2 * (5 + classes)} size=1 activation=linear"
    return write_cfg(folder, NET, FIRST, last, f"yolo classes={classes} num=2 anchors=6,8,12,9")


@pytest.mark.parametrize("fork", ["pjreddie", "alexeyab"])
@pytest.mark.parametrize(
    ("classes", "version"), [(1, (0, 2, 0)), (2, (0, 1, 0)), (300, (0, 2, 5)), (1, (0, 0, 0))]
)
def test_any_class_count_and_either_header_match_darknet(classes, version, fork, tmp_path):
    cfg, weights = with_classes(tmp_path, classes), tmp_path / "w"
    write_weights(read_cfg(cfg), weights)
    weights.write_bytes(header(*version) + weights.read_bytes()[HEADER:])
    model = load_model(cfg, weights, darknet=fork)
    found = assert_matches_darknet(model, cv2.imread(str(PICTURES[0])), conf=0.5, iou=1)
    assert found.class_id.max() >= classes // 2


def test_a_16_byte_header_gives_the_clean_result(files):
    files.weights.write_bytes(header(0, 1, 0) + files.weights.read_bytes()[HEADER:])
    files.assert_clean_result()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "where the cfg needs .* cut short .*; fetch it again"),
        (lambda data: data[:-4], "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data + b"\0" * 4, "for another model; use the cfg that it was trained with"),
        (lambda data: data * 2, "for another model"),
        (lambda data: b"", "has only 0 bytes; copy or download it again"),
        (lambda data: data[:19], "has only 19 bytes"),
        (lambda data: b"\n<!DOCTYPE html><html>Quota exceeded", "an HTML page.*download"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer.*git lfs pull"),
        (lambda data: b"PK\x03\x04" + data[4:], "does not start as Darknet weights do"),
        (lambda data: b"[net]\nwidth=416\nheight=416\n", "give a .weights file"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(change, message, files):
    files.weights.write_bytes(change(files.weights.read_bytes()))
    assert re.match(f"m.weights: .*{message}", files.refusal())


@pytest.mark.parametrize("minor", [0, 1])
def test_a_pytorch_ports_header_is_recognised_and_its_remedy_works(minor, files):
    data = bytearray(struct.pack("<3iQ", 0, minor, 0, 64) + files.weights.read_bytes()[HEADER:])
    files.weights.write_bytes(data)
    assert re.search(
        f"0.{minor}.0 in 20 bytes, as PyTorch .* shifted; .* fifth byte to 2", files.refusal()
    )
    data[4] = 2
    files.weights.write_bytes(data)
    files.assert_clean_result()


def with_variance(folder, variance, darknet):
    model = write_model(folder, NET, FIRST, *HEAD)
    data = bytearray(model.weights.read_bytes())
    struct.pack_into("<f", data, HEADER + 4 * 8, 1e-6)  # a dead channel's scale is small too
    struct.pack_into("<f", data, HEADER + 4 * 24, variance)
    model.weights.write_bytes(data)
    return load_model(model.cfg, darknet=darknet)


@pytest.mark.parametrize(
    ("variance", "darknet"), [(-7e-44, "pjreddie"), (-7e-44, "alexeyab"), (-9e-6, "alexeyab")]
)
def test_a_negative_variance_runs_where_darknet_stays_finite(variance, darknet, tmp_path):
    model = with_variance(tmp_path, variance, darknet)
    assert assert_matches_darknet(model, cv2.imread(str(PICTURES[0])), conf=0.1, iou=1)


@pytest.mark.parametrize(
    ("variance", "darknet", "remedy"),
    [(-1e-30, "pjreddie", "use --darknet pjreddie-gpu"), (-1.1e-5, "alexeyab", "diverged")],
)
def test_a_negative_variance_is_refused_where_darknet_gives_nan(
    variance, darknet, remedy, tmp_path
):
    with pytest.raises(YoloTrtError, match=f"{darknet}'s Darknet gives NaN .*{remedy}"):
        _ = with_variance(tmp_path, variance, darknet).parameters


def test_weights_without_a_model_say_which_was_assumed(files, tiny_weights):
    assumed = "the model defaulted to yolov3; give --model"
    with pytest.raises(YoloTrtError, match=f"{assumed} m.cfg"):
        load_model(weights=files.weights)
    files.names.write_text("cat\ndog\n")
    with pytest.raises(YoloTrtError, match=f"has 2 names .*{assumed} yolov4-tiny"):
        load_model(weights=tiny_weights / "yolov4-tiny.weights", names=files.names)
    assert "defaulted" not in files.refusal("--model", "yolov3", "--weights", "m.weights")


def test_a_backbone_is_recognised(files, classic):
    files.weights.write_bytes(files.weights.read_bytes()[: offset(classic.network, 5)])
    assert "holds only layers 0 to 4, as a backbone" in files.refusal()


@pytest.mark.parametrize(("trained", "written"), [(1, 80), (80, 1), (3, 2)])
def test_the_class_count_that_fits_is_given(trained, written, tmp_path):
    write_weights(read_cfg(with_classes(tmp_path, trained)), tmp_path / "model.weights")
    with pytest.raises(YoloTrtError, match=f"fits classes={trained}, not {written}; set classes"):
        load_model(with_classes(tmp_path, written))


@pytest.mark.parametrize(
    ("layer", "position", "value", "message"),
    [
        (0, 0, np.nan, "NaN or infinite values in its bias"),
        (2, 8, np.inf, "NaN or infinite values in its scale"),
        (2, 24, np.inf, "NaN or infinite values in its variance"),
        (2, 24, -1, "negative values in its variance"),
        (4, 100, -np.inf, "NaN or infinite values in its kernel"),
        (52, 20, 1e30, "absurdly large values in its kernel"),
    ],
)
def test_a_bad_value_names_its_layer(layer, position, value, message, files, classic):
    with open(files.weights, "r+b") as file:
        file.seek(offset(classic.network, layer) + 4 * position)
        file.write(np.float32(value).tobytes())
    assert files.refusal().startswith(f"m.weights: layer {layer} [convolutional] has {message};")


def test_absent_weights_are_asked_for(files):
    assert "nowhere: cannot be read" in files.refusal("--weights", "nowhere")
    files.weights.unlink()
    assert files.refusal() == "m.cfg: has no m.weights beside it; give --weights"


def test_weights_that_change_after_loading_are_refused(files):
    model = load_model(files.cfg)
    other = files.weights.with_name("other")
    write_weights(model.network, other, seed=5)
    other.replace(files.weights)
    with pytest.raises(YoloTrtError, match="changed since it was loaded"):
        _ = model.parameters


def test_a_built_in_models_file_that_is_not_the_official_one_is_pointed_out(
    tiny_weights, tmp_path, monkeypatch, caplog
):
    data = load_model("yolov4-tiny").weights.read_bytes()
    other = tmp_path / "yolov4-tiny.weights"
    other.write_bytes(data[:-4096] + bytes(4096))
    load_model("yolov4-tiny", other)
    assert not caplog.messages
    monkeypatch.setenv("YOLOTRT_WEIGHTS", str(tmp_path))
    load_model("yolov4-tiny")
    assert caplog.messages[0].startswith(f"{other}: is not the official file")


@pytest.mark.parametrize(
    ("sections", "equivalent", "inserted"),
    [
        (["batchnorm"], ["conv filters=3 groups=3 batch_normalize=1 activation=linear"], True),
        (["conv filters=4 stride=2"], ["conv filters=4", "max size=1 stride=2"], False),
    ],
)
def test_what_pjreddies_darknet_gets_wrong_is_computed_as_meant(
    sections, equivalent, inserted, tmp_path
):
    """It crashes on [batchnorm], and ignores the stride of a 1x1 convolution."""
    model = write_model(tmp_path, NET, *sections, *HEAD)
    values = random_values(model.network, "pjreddie")
    if inserted:  # a bias of 0 and a kernel of 1 around the batch norm
        values = np.concatenate([[0] * 3, values[:9], [1] * 3, values[9:]], dtype=np.float32)
    (tmp_path / "same").mkdir()
    cfg = write_cfg(tmp_path / "same", NET, *equivalent, *HEAD)
    cfg.with_suffix(".weights").write_bytes(header() + values.tobytes())
    picture = cv2.imread(str(PICTURES[0]))
    assert assert_matches_darknet(model, picture, 0.1, 1, reference=load_model(cfg))
