"""What Darknet ignores is one warning, and a cfg's faults come all at once."""

from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.networks.kinds import FOLDER
from tests.networks.writing import HEAD, NET, write_cfg
from yolotrt.darknet.activations import ACTIVATIONS
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.layers import Layer
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.darknet.spelling import safe_suggestion
from yolotrt.errors import YoloTrtError

IGNORED = {
    "[net]": ["Training", "input_calibration=127,8,4", "optimizer=adam", "subdivision=8"],
    "filters=8": ["quantized=1", "prune ratio 0.3", "---"],
    "[maxpool]": ["activation=leaky", "pad=1"],
    "classes=2": ["down_stride=2", "infer_thresh=x", "num_classes=2", "nms=.4"],
}


def test_foreign_keys_and_stray_words_give_the_clean_result_and_one_warning(files, caplog):
    files.cfg.write_text(files.cfg.read_text() + "\nRoute\n")
    for after, lines in IGNORED.items():
        files.edit(after, "\n".join([after, *lines]))
    load_model(files.cfg)
    (warning,) = caplog.messages
    for line in ["Route", *chain(*IGNORED.values())]:
        assert f"{line.split('=')[0]!r} (line " in warning
    assert f"'optimizer' (line {files.line_of('optimizer')})" in warning
    files.assert_clean_result()


def faults(cfg):
    with pytest.raises(YoloTrtError) as caught:
        read_cfg(cfg)
    return [line.removeprefix(f"{cfg}:") for line in str(caught.value).splitlines()]


def test_every_fault_is_reported_and_nothing_that_only_follows_from_one(tmp_path):
    sections = [
        "conv filters=4 activation=silu xnor=1",
        "conv filtres=4 size=x",
        "route layers=0,1",
        "focus",
        "route layers=99",
        "conv filters=8 activation=silu",
        "yolo classes=2 nms_kind=soft",
    ]
    expected = [
        "7: 'activation=silu' is not supported",
        "8: xnor in [conv]",
        "10: unknown key 'filtres'",
        "11: size needs a number",
        "14: unknown layer '[focus]'",
        "17: layers=99 points ahead",
        "22: classes=2 with 1 anchors needs filters=7",
        "23: 'nms_kind=soft' is not supported",
    ]
    found = faults(write_cfg(tmp_path, NET, *sections))
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected
    assert found[0].endswith("(also at line 20)")


def test_each_head_that_does_not_fit_is_named(tmp_path):
    cfg = tmp_path / "m.cfg"
    cfg.write_text(BUILT_IN["yolov3"].cfg.read_text().replace("classes=80", "classes=2"))
    lines = [n for n, line in enumerate(cfg.read_text().splitlines(), 1) if line == "classes=2"]
    (fault,) = faults(cfg)
    assert fault.startswith(f"{lines[0]}: classes=2 with 3 anchors needs filters=21")
    assert fault.endswith(f"(also at lines {lines[1]}, {lines[2]})")


def test_a_section_that_lost_its_brackets_is_no_stray_word(tmp_path):
    (fault,) = faults(write_cfg(tmp_path, NET, "conv filters=4 maxpool stride=2", *HEAD))
    assert fault.startswith("7: found 'maxpool' in place of key=value or a [section]")


def test_a_flood_of_faults_is_cut_short(tmp_path):
    found = faults(write_cfg(tmp_path, NET, *(f"conv size=x{n}" for n in range(100)), *HEAD))
    assert found[30:] == [" has 70 more faults"]


@pytest.mark.parametrize(
    ("words", "choices"),
    [
        ("celu prelu rrelu frelu relue relu1 hswish hardswish hard_swish smish", ACTIVATIONS),
        ("hard_sigmoid softplus bilinear leaky_relu glu gelu_new", ACTIVATIONS),
        ("minpool maxunpool downsample depthwise_convolutional conv3d yolox reorg2d", Layer.KINDS),
        ("yolov5 yolov7-tiny yolov4-csp yolov2-tiny yolov4x", BUILT_IN),
        ("ciounms giounms", ("diounms", "greedynms")),
    ],
    ids=range(5),
)
def test_a_name_that_computes_something_else_is_never_suggested(words, choices):
    assert [word for word in words.split() if safe_suggestion(word, choices)] == []


@pytest.mark.parametrize(
    ("word", "meant"),
    [("sigmoid", "logistic"), ("hardmish", "hard_mish"), ("liner", "linear"), ("msih", "mish")],
)
def test_a_synonym_or_a_slip_is(word, meant):
    assert f" {meant}" in safe_suggestion(word, ACTIVATIONS)


@settings(max_examples=150)
@given(
    st.sampled_from(["classic", "merging", "sampling"]),
    st.dictionaries(
        st.integers(0, 150),
        st.sampled_from(["", "x", "0", "-1", "-9", "7", "99999", "1,2", *Layer.KINDS]),
        max_size=8,
    ),
)
def test_reading_goes_on_safely_after_any_fault(tmp_path_factory, name, changes):
    lines = [line for line in (FOLDER / f"{name}.cfg").read_text().splitlines() if line]
    for at, value in changes.items():
        key = lines[at % len(lines)].partition("=")[0]
        lines[at % len(lines)] = f"[{value}]" if value in Layer.KINDS else f"{key}={value}"
    cfg = tmp_path_factory.getbasetemp() / "mangled.cfg"
    cfg.write_text("\n".join(lines))
    try:
        assert read_cfg(cfg).heads
    except YoloTrtError as error:
        assert all(line.startswith(f"{cfg}:") for line in str(error).splitlines())
