import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolotrt import YoloTrtError
from yolotrt.darknet.model import load_model
from yolotrt.darknet.precision import Scales
from yolotrt.export.int8 import place
from yolotrt.quantization import Calibration, calibrate
from yolotrt.quantization.calibration import MAX_BYTES

FORMAT_1 = Path(__file__).with_name("format-1.json")
"""Written by the first release. It must never be written again."""
TEXT = FORMAT_1.read_text()
PLACES = [
    place
    for key, value in json.loads(TEXT).items()
    for place in [(key,), *((key, inner) for inner in (value if isinstance(value, dict) else ()))]
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 30) | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def tiny(tiny_weights):
    return load_model("yolov3-tiny")


def edited(place, value):
    content = json.loads(TEXT)
    (content[place[0]] if len(place) > 1 else content)[place[-1]] = value
    return json.dumps(content)


def test_format_1_still_opens(tiny):
    found = calibrate(tiny, FORMAT_1, "cpu")
    assert (found.scales.ranges[0], found.scales.ranges[13], found.gate.labels) == (50.6, 6.8, 84)


@pytest.mark.parametrize("name", ["scales", "scales.txt"])
def test_it_is_known_by_its_content_even_as_windows_saves_it(tiny, tmp_path, name):
    (tmp_path / name).write_text(TEXT, "utf-8-sig", newline="\r\n")
    assert calibrate(tiny, str(tmp_path / name), "cpu") == Calibration.read(FORMAT_1, tiny)


@given(
    ranges=st.lists(st.floats(0, 1e38), min_size=24, max_size=24),
    kept=st.frozensets(st.sampled_from([2, 4, 13, 21])),
)
def test_what_is_written_is_read(tiny, ranges, kept):
    old = Calibration.parse(TEXT, "file", tiny)
    new = Calibration(old.model, Scales(dict(enumerate(ranges)), kept), old.gate)
    assert Calibration.parse(new.to_json(), "file", tiny) == new


@given(
    st.builds(edited, st.sampled_from(PLACES), VALUES)
    | st.builds(lambda at, new: TEXT[:at] + new + TEXT[at + 1 :], st.integers(0, 900), st.text())
    | VALUES.map(json.dumps)
)
def test_any_text_is_usable_or_refused_in_one_line(tiny, text):
    message = "file: accepted"
    try:
        found = Calibration.parse(text, "file", tiny)
        assert all(0 < scale < 1e38 for scale in place(tiny.network, found.scales).scales.values())
        assert all(0 <= found.scales.ranges[layer] <= 1e38 for layer in range(24))
        assert found.scales.kept <= set(range(24))
        message += str(found)
    except YoloTrtError as error:
        message = str(error)
    assert message.startswith("file: ")
    assert message.isprintable()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (edited(["version"], 2), "format version 2.*upgrade"),
        (edited(["model", "weights_sha256"], "0" * 64), "other weights"),
        (edited(["model", "cfg_sha256"], "0" * 64), "another cfg"),
        (edited(["ranges", "3"], float("nan")), "ranges.3: expected"),
        (edited(["ranges", "23"], None), "ranges.23: expected"),
        (edited(["kept"], [3]), "kept: expected"),
        (edited(["version"], 1.0), "version: expected `int`"),
        ('{"images": []}', "missing.*`format`"),
        (TEXT[:300], "is not valid JSON"),
        ("", "is not valid JSON"),
        ("[" * 100_000, "is not valid JSON"),
        (TEXT + " " * MAX_BYTES, "over the limit"),
    ],
    ids=lambda value: value[:12],
)
def test_refusals(tiny, tmp_path, text, words):
    (tmp_path / "scales.json").write_text(text)
    with pytest.raises(YoloTrtError, match=f"scales.json: .*{words}"):
        calibrate(tiny, tmp_path / "scales.json", "cpu")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 320}, r"another size \(size 416x416, not 320x320\)"),
        ({"darknet": "alexeyab"}, r"another Darknet \(darknet pjreddie, not alexeyab\)"),
    ],
)
def test_one_for_another_model_is_refused(tiny_weights, options, words):
    with pytest.raises(YoloTrtError, match=words):
        calibrate(load_model("yolov3-tiny", **options), FORMAT_1, "cpu")


def test_one_that_lost_more_than_the_given_budget_is_refused(tiny):
    assert calibrate(tiny, FORMAT_1, "cpu", budget=0.6).gate.loss == 0.506
    with pytest.raises(YoloTrtError, match=r"over the budget of 0\.5"):
        calibrate(tiny, FORMAT_1, "cpu", budget=0.5)
