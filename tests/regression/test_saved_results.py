"""`verify --detections`: the formats, pairing with pictures, and what is left unchecked."""

import json
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings

from tests.goldens import FOLDER
from tests.regression import writers
from tests.regression.small import NAMES, TALL, WIDE, golden, last_line
from tests.regression.test_readers import SAVINGS, damaged
from yolotrt import YoloTrtError
from yolotrt.regression import verify
from yolotrt.regression.golden import read_golden, write_golden

TRAINED = FOLDER / "yolov3-tiny.json"
PICTURES = read_golden(TRAINED).pictures
NAMED = [(each.path.name, each.detections) for each in PICTURES]
FRAMES = [(None, each.detections) for each in PICTURES]
UNSCORED = (writers.labels, writers.unscored_kitti)

every_format = pytest.mark.parametrize("write", writers.ALL, ids=lambda write: write.__name__)


@every_format
@pytest.mark.parametrize("results", [NAMED[::-1], FRAMES], ids=["by name", "by frame"])
def test_darknets_own_rows_pass_in_every_format(write, results, tmp_path):
    result = verify(TRAINED, detections=write(results, tmp_path))
    assert result and not result.causes, str(result)
    assert all(check.match.matched for check in result.pictures)
    assert ("not checked: scores" in last_line(result)) == (write in UNSCORED)
    assert ("in score" in str(result)) == (write not in UNSCORED)


@every_format
def test_no_more_than_the_formats_rounding_is_forgiven(write, tmp_path):
    name, found = NAMED[0]
    moved = found[:]
    moved.xyxy[0, 0] += 0.3
    assert not verify(TRAINED, detections=write([(name, moved), *NAMED[1:]], tmp_path))
    rescored = found[:]
    rescored.confidence[0] += 0.002
    result = verify(TRAINED, detections=write([(name, rescored), *NAMED[1:]], tmp_path))
    assert result.passed == (write in UNSCORED)


@every_format
def test_an_absent_picture_fails(write, tmp_path):
    result = verify(TRAINED, detections=write(NAMED[1:], tmp_path))
    assert [check.passed for check in result.pictures] == [False] + [True] * 5
    assert "1 of 6 pictures" in last_line(result)


@every_format
def test_an_absent_picture_without_objects_fails_where_the_format_lists_all(write, tmp_path):
    recorded = read_golden(TRAINED)
    empty = replace(PICTURES[0], detections=PICTURES[0].detections[:0])
    write_golden(replace(recorded, pictures=(empty, *PICTURES[1:])), tmp_path / "g.json")
    result = verify(tmp_path / "g.json", detections=write(NAMED[1:], tmp_path))
    assert result.passed == (write not in (writers.json_lines, writers.darknet_out))
    assert re.search("is absent from|is not in", str(result))


@pytest.mark.parametrize("name", ["out.json", "ext_output.txt"])
def test_what_alexeyabs_darknet_wrote(name, cli, tmp_path):
    (tmp_path / "n.names").write_text("\n".join(NAMES))
    recorded = read_golden(golden("alexeyab"))
    above = [
        replace(p, detections=p.detections[p.detections.confidence > 0.25])
        for p in recorded.pictures
    ]
    write_golden(replace(recorded, conf=0.25, pictures=above), "g.json")
    status, report, _ = cli(
        "verify", "g.json", "--detections", FOLDER / "alexeyab" / name, "--names", "n.names"
    )
    assert status == 0, report


@pytest.mark.parametrize(
    "options",
    [
        *(["--format", name, "-o", "results"] for name in ("json", "darknet-json", "coco")),
        ["--save-labels", "results"],
    ],
    ids=lambda options: options[1],
)
def test_what_detect_writes(options, small, fork, cli):
    model = ["--model", small[fork].cfg, "--weights", small[fork].weights, "--runtime=cpu"]
    assert cli("detect", TALL, WIDE, *model, "--conf=0.1", *options)[0] == 0
    status, report, _ = cli("verify", golden(fork), "--detections", "results")
    assert status == 0, report


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("write", [writers.json_lines, writers.labels, writers.kitti])
def test_results_survive_saving(write, saving, tmp_path):
    path = write(NAMED, tmp_path)
    for file in path.iterdir() if path.is_dir() else [path]:
        file.write_bytes(SAVINGS[saving](file.read_text()).encode())
    assert verify(TRAINED, detections=path)


def test_answers_that_were_saved_one_by_one_are_paired_in_order(tmp_path):
    path = writers.json_lines(FRAMES, tmp_path)
    answers = [json.loads(line) | {"frame": 0} for line in path.read_text().splitlines()]
    for text in ("".join(json.dumps(each, indent=2) for each in answers), json.dumps(answers)):
        path.write_text(text)
        assert verify(TRAINED, detections=path)


def test_frames_numbered_from_one(tmp_path):
    folder = writers.kitti([(None, PICTURES[0].detections), *FRAMES], tmp_path)
    (folder / "00_000_000000.txt").unlink()
    result = verify(TRAINED, detections=folder)
    assert result and "counted from 1" in str(result)


def test_the_pictures_need_not_be_there_and_equal_names_go_by_their_folders(tmp_path):
    names = ["left/0.png", "right/0.png", "\udcff.png"]
    pictures = [replace(p, path=tmp_path / n) for p, n in zip(PICTURES, names, strict=False)]
    write_golden(replace(read_golden(TRAINED), pictures=pictures), tmp_path / "g.json")
    written = ["C:\\data\\left\\0.png", "/data/right/0.png", names[2]]
    results = [(n, p.detections) for p, n in zip(pictures, written, strict=True)]
    assert verify(tmp_path / "g.json", detections=writers.json_lines(results[::-1], tmp_path))
    with pytest.raises(YoloTrtError, match="may stand for"):
        bare = [("0.png", pictures[0].detections)]
        verify(tmp_path / "g.json", detections=writers.json_lines(bare, tmp_path))


def test_every_result_is_checked_or_reported(tmp_path):
    again, other = (NAMED[0][0], NAMED[0][1][1:]), ("other.jpg", NAMED[0][1])
    result = verify(TRAINED, detections=writers.json_lines([*NAMED, other], tmp_path))
    assert result and "not checked: the results for 1 picture" in str(result)
    assert not verify(TRAINED, detections=writers.json_lines([*NAMED, again], tmp_path))
    result = verify(TRAINED, detections=writers.labels([other], tmp_path))
    assert "has results for none of the golden file's pictures" in last_line(result)


def test_right_numbers_under_shifted_names_fail(tmp_path):
    names = PICTURES[0].detections.names
    lines = [
        {"source": name, "detections": replace(found, names=(*names[1:], "")).to_dicts()}
        for name, found in NAMED
    ]
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, lines)))
    result = verify(TRAINED, detections=tmp_path / "r.jsonl")
    assert not result and "is called 'bicycle', and should be 'person'" in last_line(result)


def test_deepstreams_mark_for_no_score_is_skipped_in_junit(cli, tmp_path):
    unscored = [(name, replace(d, confidence=d.confidence * 0 - 0.1)) for name, d in NAMED]
    folder = writers.kitti(unscored, tmp_path)
    assert cli("verify", TRAINED, "--detections", folder, "--junit", "r.xml")[0] == 0
    skipped = ElementTree.parse("r.xml").findall(".//testcase[skipped]")
    assert skipped[0].get("name") == "scores"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.jsonl", "", "holds no results"),
        ("r.jsonl", '{"detections": []}\nloading...\n', "is not valid JSON .*line 2"),
        ("r.jsonl", '{"detections": []}\n{"frame": 1}', "r.jsonl:2: .* field `detections`"),
        ("r.json", '[{"image_id": 1, "bbox": []}]', r"\[0\].*COCO results"),
        ("r/dog.txt", "0 0.5 0.5 0.1\n", "dog.txt:1: .* is not a detection"),
        ("r/dog.txt", "0 0.5 0.5 0.1 nan\n", "dog.txt:1: .* is not a detection"),
        ("r/dog.xml", "", "holds no .txt files"),
    ],
)
def test_bad_results_get_one_line(name, text, message, cli, tmp_path):
    (tmp_path / "r").mkdir()
    (tmp_path / name).write_text(text)
    status, report, error = cli("verify", TRAINED, "--detections", name.partition("/")[0])
    assert (status, report, error.count("\n")) == (1, "", 1)
    assert re.search(message, error)


def test_the_results_are_never_replaced(cli, tmp_path):
    label = writers.labels(NAMED, tmp_path) / "dog.txt"
    before = shutil.copy(label, "before")
    status, _, error = cli(
        "verify", TRAINED, "--detections=labels", "--junit", label, "--overwrite"
    )
    assert status == 1 and "is an input" in error
    assert label.read_text() == (tmp_path / before).read_text()


ROW = {"class_id": 1, "class_name": "1", "confidence": 0.5, "xyxy": [1, 2, 30, 40]}
LINE = json.dumps({"source": "wide.png", "frame": 0, "detections": [ROW]})
COCO = '[{"image_id": "wide", "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.5}]'
KITTI = "1 0.0 0 0.0 1 2 30 40" + " 0.0" * 7 + " 0.5"


@settings(max_examples=60)
@given(damaged(LINE) | damaged(COCO) | damaged(KITTI) | damaged("1 0.5 0.5 0.1 0.1 0.9"))
def test_damaged_results_fail_or_get_one_line(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "wide.txt"
    path.write_bytes(text.encode(errors="surrogatepass"))
    try:
        assert last_line(verify(golden("pjreddie"), detections=path)).startswith("FAILED")
    except YoloTrtError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
