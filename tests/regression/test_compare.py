"""The `compare` command, its dumps and its report."""

import re
import shutil
import sys
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from tests.regression import writers
from tests.regression.small import NAMES, SEEDS, WIDE, cfg, golden
from tests.support import DOG, libdarknet
from yolotrt import Detector
from yolotrt.regression.golden import read_golden
from yolotrt.runtimes import trace
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.pictures import read_picture


@pytest.fixture
def compare(cli):
    def run(*arguments, fork="pjreddie"):
        options = ["--model", cfg(fork), "--seed", SEEDS[fork], "--runtime", "cpu"]
        return cli("compare", *arguments, *options)

    return run


@pytest.fixture(scope="module")
def heads(small):
    model = small["pjreddie"]
    layers = trace(model, read_picture(WIDE), "cpu").layers
    return [layers[head.index] for head in model.network.heads]


def test_a_real_darknet_agrees_at_every_stage(compare, fork):
    status, table, _ = compare(WIDE, libdarknet(fork), fork=fork)
    assert (status, table.count(" ok ")) == (0, 5), table
    assert f"reference: Darknet ({fork})" in table


def test_the_two_forks_depart_at_the_input(compare):
    status, table, _ = compare(WIDE, libdarknet("pjreddie"), libdarknet("alexeyab"))
    assert status == 1
    assert "First departure: network input\n  - the picture is stretched" in table


@pytest.mark.gpu
def test_tensorrt_agrees_at_every_stage_and_its_fp16_is_named(compare):
    status, table, _ = compare(WIDE, "cpu", "tensorrt")
    assert (status, table.count(" ok ")) == (0, 5), table
    status, table, _ = compare(WIDE, "cpu", "tensorrt:fp16")
    assert status == 1
    assert re.search(r"First departure: layer \d+ .*\n  - FP16", table), table
    assert "Further" not in table


def test_precision_goes_to_the_side_under_test(compare):
    _, table, _ = compare(WIDE, "cpu", "cpu", "--precision", "fp16")
    assert "reference: yolotrt on cpu, fp32\nother:     yolotrt on cpu, fp16" in table


@pytest.mark.parametrize(
    "layout",
    [
        lambda head: head[None],
        lambda head: head.ravel().astype(np.float64),
        lambda head: head.transpose(1, 2, 0),
        lambda head: head.reshape(3, 8, *head.shape[1:]).transpose(0, 2, 3, 1)[None],
        lambda head: head.reshape(3, 8, *head.shape[1:]).transpose(2, 3, 0, 1),
    ],
)
def test_heads_in_the_usual_layouts_and_any_order(compare, heads, layout):
    np.save("a.npy", layout(heads[1]))
    np.save("b.npy", layout(heads[0]))
    status, table, _ = compare(WIDE, "a.npy", "b.npy")
    assert (status, table.count(" ok ")) == (0, 1), table


def test_wrong_heads_alone_say_that_the_fault_may_be_earlier(compare, heads):
    np.savez("heads.npz", *heads)
    status, table, _ = compare(DOG, "heads.npz")
    assert status == 1
    assert "First departure: layer 11 [yolo]" in table
    assert "any earlier layer" in table


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda x: 1 / (1 + np.exp(-x)), "sigmoids applied"), (lambda x: x * np.nan, "NaN")],
)
def test_heads_that_are_not_raw(compare, heads, change, words):
    np.savez("heads.npz", *map(change, heads))
    status, table, _ = compare(WIDE, "heads.npz", "--report", "report.html")
    assert status == 1
    assert words in table


def test_the_dump_is_the_input_and_its_picture_has_true_colours(compare):
    for _ in range(2):  # the second run replaces the first one's files
        assert compare(WIDE, "--dump", "input", "--report", "r.html")[0] == 0
    tensor, picture = np.load("input.npy"), cv2.imread("input.png")
    assert (tensor.shape, tensor.dtype) == ((1, 3, 64, 96), np.float32)
    assert (picture[:5] == 128).all()
    assert picture[5, 0].tolist() == read_picture(WIDE)[0, 0].tolist()
    status, table, _ = compare(WIDE, "input.npy")
    assert status == 0
    assert re.search("network input +ok +identical", table)


def verdicts(table):
    return dict(re.findall(r"^(\S.*?)  +(ok|not given|differs|DEPARTS)\b", table, re.MULTILINE))


@pytest.fixture
def darknets():
    """What Darknet detected in the wide picture at a threshold of 0.1."""
    return next(p.detections for p in read_golden(golden("pjreddie")).pictures if p.path == WIDE)


def test_stages_that_yolotrt_would_compute_for_the_user_are_not_given(compare, small, heads):
    tensor = network_input(WIDE, small["pjreddie"].spec)
    np.savez("both.npz", tensor, *heads)
    status, table, _ = compare(WIDE, "both.npz")
    assert status == 0
    assert [name for name, verdict in verdicts(table).items() if verdict == "ok"] == [
        "network input",
        "2 of layers 11 to 17",
    ]
    assert "Not checked: decoded pixels, boxes, NMS." in table
    np.save("bgr.npy", tensor[::-1])
    _, table, _ = compare(WIDE, "bgr.npy", "--conf=0.1")
    assert list(verdicts(table).values()) == ["not given", "DEPARTS", *["not given"] * 3]
    assert "with yolotrt computing the rest: 0 matched" in table


@pytest.mark.parametrize("write", [writers.json_lines, writers.labels, writers.kitti])
def test_final_boxes_are_checked_and_their_fault_is_named(
    compare, heads, darknets, write, tmp_path
):
    np.savez("heads.npz", *heads)
    command = WIDE, "heads.npz", "--conf=0.1", "--report=r.html", "--detections"
    status, table, _ = compare(*command, write([("wide.png", darknets)], tmp_path))
    assert (status, verdicts(table)["NMS"]) == (0, "ok"), table
    shifted = replace(darknets, class_id=darknets.class_id + 1)
    status, table, _ = compare(*command, write([("wide.png", shifted)], tmp_path))
    assert status == 1
    assert "First departure: NMS\n  - the classes are off by one" in table


def test_final_boxes_as_an_array_and_alone(compare, darknets, tmp_path):
    rows = np.column_stack([darknets.xyxy, darknets.confidence, darknets.class_id])
    np.save("boxes.npy", rows)
    status, table, _ = compare(WIDE, "boxes.npy", "--conf=0.1")
    assert (status, list(verdicts(table).values())) == (0, ["not given"] * 4 + ["ok"])
    path = writers.json_lines([(None, darknets[1:])], tmp_path)
    status, table, _ = compare(WIDE, "--detections", path, "--conf=0.1")
    assert status == 1 and "any stage that was not given" in table


def test_final_boxes_that_follow_from_a_wrong_input_are_no_second_fault(compare, small):
    swapped = np.ascontiguousarray(read_picture(WIDE)[..., ::-1])
    with Detector(small["pjreddie"], runtime="cpu", conf=0.1) as detect:
        found = detect(swapped)
    rows = np.column_stack([found.xyxy, found.confidence, found.class_id])
    np.savez("mine.npz", network_input(swapped, detect.spec), rows)
    _, table, _ = compare(WIDE, "mine.npz", "--conf=0.1")
    assert verdicts(table)["NMS"] == "differs" and "Further" not in table


def test_sides_with_nothing_in_common_do_not_pass(compare, small, heads):
    np.savez("heads.npz", *heads)
    np.savez("input.npz", network_input(WIDE, small["pjreddie"].spec))
    status, _, error = compare(WIDE, "input.npz", "heads.npz")
    assert status == 1 and "no stage in common" in error


@pytest.mark.parametrize(
    ("mode", "words"), [(cv2.INTER_LINEAR, "with cv2.INTER_LINEAR"), (cv2.INTER_AREA, "not tried")]
)
def test_without_opencv_the_resizes_that_were_not_tried_are_named(
    compare, mode, words, monkeypatch
):
    resized = cv2.resize(read_picture(WIDE), (64, 96), interpolation=mode)
    np.save("input.npy", resized[..., ::-1].transpose(2, 0, 1) / 255)
    monkeypatch.setitem(sys.modules, "cv2", None)
    _, table, _ = compare(WIDE, "input.npy", "--size=64x96", "--report=r.html", fork="alexeyab")
    assert words in table
    assert ("yolotrt[opencv]" in table) == (mode == cv2.INTER_AREA)


def test_for_hank_ai_opencvs_resize_is_the_right_one(compare, small):
    options = "--size=64x96", "--darknet=hank-ai"
    np.save("cv.npy", cv2.resize(read_picture(WIDE), (64, 96))[..., ::-1].transpose(2, 0, 1) / 255)
    assert compare(WIDE, "cv.npy", *options, fork="alexeyab")[0] == 0
    np.save("ab.npy", network_input(WIDE, replace(small["alexeyab"].spec, width=64, height=96)))
    _, table, _ = compare(WIDE, "ab.npy", *options, fork="alexeyab")
    assert "aligned corners, in float32: Darknet's is cv2.INTER_LINEAR" in table


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.words = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data


def test_the_report_is_self_contained_and_keeps_names_as_text(compare, tmp_path):
    names = [NAMES[0], "犬 </svg><script>", "$plot"]
    (tmp_path / "n.names").write_text("\n".join(names), "utf-8")
    stem = "<i>ü & " if sys.platform == "linux" else "&lt;ü & "  # other systems allow fewer names
    picture = shutil.copy(WIDE, tmp_path / (stem + "\udcff" * (sys.platform == "linux") + ".png"))
    status, _, _ = compare(picture, "cpu:fp16", "--names=n.names", "--conf=.1", "--report=r.html")
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert status == 1
    assert all(text in page.words for text in (*names, stem, "FP16 rounding"))
    assert not {"script", "b", "i", "link"} & set(page.tags)
    assert len(page.addresses) == 5
    assert all(address.startswith("data:image/") for address in page.addresses)
    assert page.tags.count("circle") == 18
    assert page.tags.count("rect") > 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gpu"], "gpu: is no side"),
        (["cpu", "cpu", "cpu"], "two sides, not 3"),
        (["cpu:fp8"], "fp8"),
        (["absent.npy"], "absent.npy: cannot be read"),
        (["text.npy"], "text.npy: is not a whole NumPy file"),
        (["objects.npy"], "objects.npy: is not a whole NumPy file"),
        (["416.npy"], r"416.npy: has shape \(3, 416, 416\), where .* input is \(3, 64, 96\)"),
        (["empty"], "empty: holds no arrays"),
        (["--dump", "wide"], "wide.png: is an input"),
        (["--dump", "416"], "416.npy: exists, and is not a network input"),
        (["--dump", "photo"], "photo.png: exists, and is not a picture of a network input"),
        (["--report", "text.npy"], "text.npy: exists, and is not a report"),
        (["--batch", "8"], "--batch is not used"),
        (["cpu", "cpu:fp16", "--precision", "int8"], "--precision applies to neither side"),
        (["cpu:fp16", "--calibration", "empty"], "--calibration is for int8"),
        (["results.json"], "go after --detections"),
        (["--conf", "50"], "conf"),
        (["--weights", "w"], "either it or --weights"),
    ],
)
def test_mistakes_get_one_line(compare, arguments, message, tmp_path):
    (tmp_path / "text.npy").write_text("1, 2")
    shutil.copy(WIDE, "photo.png")
    (tmp_path / "empty").mkdir()
    np.save("objects.npy", np.array([{}]))
    np.save("416.npy", np.zeros((3, 416, 416), np.uint8))
    status, table, error = compare(shutil.copy(WIDE, "wide.png"), *arguments)
    assert (status, table, error.count("\n")) == (1, "", 1)
    assert re.search(message, error)
