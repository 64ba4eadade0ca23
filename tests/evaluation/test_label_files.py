"""Darknet's label files as people save and lay them out."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolotrt import YoloTrtError
from yolotrt.darknet.formats.labels import read_labels
from yolotrt.regression.evaluation.loading import load_dataset

NAMES = ("cat", "dog", "traffic light")
CLEAN = "1 0.5 0.5 0.25 0.5\n2 0.25 0.75 0.5 0.125\n"
PIXELS = [(1, 75, 20, 50, 40), (2, 0, 55, 100, 10)]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    (tmp_path / "set").mkdir()
    monkeypatch.chdir(tmp_path / "set")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)


def boxes(*arguments, names=NAMES, **options):
    dataset = load_dataset(arguments, names, **options)
    return [[label[:5] for label in sample.in_pixels(200, 80)] for sample in dataset.samples]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "  ").replace("\n", " \n\n "),
        CLEAN.replace("0.", ".").strip(),
        "\ufeff" + CLEAN,
        "# checked\n" + CLEAN.replace("\n", " # a note\n"),
        "1.0e+00 5e-1 0.5 0.25 0.5\n2.0 0.25 0.75 0.5 0.125",
    ],
)
def test_spellings_give_the_clean_result(text):
    write({"a.jpg": "", "a.txt": text})
    assert boxes("a.jpg") == [PIXELS]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,0.5,0.5,0.2,0.2", "not five numbers"),
        ("1 0,5 0,5 0,2 0,2", "not five numbers"),
        ("dog 0.5 0.5 0.2 0.2", "not five numbers"),
        ("1 0.5 0.5 0.2", "not five numbers"),
        ("1 0.5 0.5 0.2 0.2 0.97", "not five numbers"),
        ("3 0.5 0.5 0.2 0.2", "classes are numbered 0 to 2"),
        ("-1 0.5 0.5 0.2 0.2", "classes are numbered 0 to 2"),
        ("0.5 0.5 0.2 0.2 1", "classes are numbered 0 to 2"),
        ("1 100 40 50 40", "not fractions"),
        ("1 0.5 0.5 -0.2 0.2", "not fractions"),
        ("1 nan 0.5 0.2 0.2", "not fractions"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    write({"a.jpg": "", "a.txt": CLEAN + line})
    with pytest.raises(YoloTrtError, match=rf"a\.txt:3: .*{cause}"):
        boxes("a.jpg")


@pytest.mark.parametrize(
    ("picture", "label", "folder"),
    [
        ("a.b.JPG", "a.b.txt", None),
        ("a.jpg", "a.TXT", None),
        ("JPEGImages/a.jpg", "labels/a.txt", None),
        ("images/val2017/a.jpg", "labels/val2017/a.txt", None),
        ("images/val2017/a.jpg", "images/val2017/a.txt", None),
        ("images/valid/a.jpg", "labels/valid/a.txt", None),
        ("photos/a.jpg", "elsewhere/a.txt", "elsewhere"),
    ],
)
def test_layouts(picture, label, folder):
    write({picture: "", label: CLEAN})
    assert boxes(".", labels=folder) == boxes(picture, picture, labels=folder) == [PIXELS]


def test_equal_names_need_subfolders_of_labels():
    write({"x/1/a.jpg": "", "x/2/a.jpg": "", "y/1/a.txt": CLEAN, "y/2/a.txt": "", "z/a.txt": CLEAN})
    assert boxes("x", labels="y") == [PIXELS, []]
    with pytest.raises(YoloTrtError, match="could be the labels of"):
        boxes("x", labels="z")


def test_a_missing_file_means_no_objects_and_is_told(caplog):
    write({"a.jpg": "", "a.txt": CLEAN, "b.jpg": ""})
    assert boxes(".") == [PIXELS, []]
    assert "no objects, for 1 picture, such as b.jpg" in caplog.text


@pytest.mark.parametrize(
    ("files", "folder", "cause"),
    [
        ({"y/b.txt": CLEAN}, "y", r"y: holds no label file for these pictures, such as a\.txt"),
        ({}, "nowhere", "nowhere: cannot be read"),
        ({"a.txt": ""}, None, "hold no object"),
        ({"a.txt": CLEAN.encode("utf-16")}, None, "save it as UTF-8"),
        ({"a.txt": CLEAN, "classes.txt": "x\ny\nz"}, None, r"none of .* \('y', 'z'\) is among"),
    ],
)
def test_unusable_labels_are_an_error_and_not_model_labels(files, folder, cause):
    write({"a.jpg": "", **files})
    with pytest.raises(YoloTrtError, match=cause):
        boxes("a.jpg", labels=folder)


@pytest.mark.parametrize("data", ["obj.data", "list.txt"])
def test_the_sets_own_class_numbers_are_matched_by_name(data, caplog):
    legend = "obj.names" if data == "obj.data" else "classes.txt"
    write({"obj.data": "valid = list.txt\r\nnames = obj.names\r\n", "list.txt": "a.jpg\r\n"})
    write({"a.jpg": "", "a.txt": CLEAN + "0 .5 .5 1 1", legend: "fox\nTraffic_Light\ncat\n"})
    assert boxes(data) == [[(2, *PIXELS[0][1:]), (0, *PIXELS[1][1:])]]
    assert "the model has no such class: 'fox'" in caplog.text


REVERSED = "\n".join(reversed(NAMES))
SWAPPED = [PIXELS[0], (0, *PIXELS[1][1:])]


@pytest.mark.parametrize(
    ("picture", "label", "legend", "expected", "told"),
    [
        ("x/a.jpg", "x/a.txt", "classes.txt", PIXELS, "is ignored"),
        ("a.jpg", "a.txt", "../classes.txt", PIXELS, "is ignored"),
        ("x/a.jpg", "x/a.txt", "x/classes.txt", SWAPPED, "is taken"),
        ("images/a.jpg", "labels/a.txt", "classes.txt", SWAPPED, "is taken"),
    ],
    ids=["a stray one", "above the working directory", "labelImg's", "Label Studio's"],
)
def test_a_classes_txt_is_neither_taken_nor_ignored_unseen(
    picture, label, legend, expected, told, caplog
):
    write({picture: "", label: CLEAN, legend: REVERSED, "own.names": "\n".join(NAMES)})
    assert boxes(picture) == [expected]
    assert f"classes.txt: names other classes than the model, and {told}" in caplog.text
    assert boxes(picture, label_names=legend) == [SWAPPED]
    assert boxes(picture, label_names="own.names") == [PIXELS]


def test_each_folder_has_its_own_classes_txt():
    write({"x/a.jpg": "", "x/a.txt": CLEAN, "y/a.jpg": "", "y/a.txt": CLEAN})
    write({"y/classes.txt": REVERSED})
    assert boxes(".") == [PIXELS, SWAPPED]
    assert load_dataset(".", NAMES).origin.endswith(str(Path("y", "classes.txt")))


def test_a_picture_may_be_called_classes():
    write({"classes.jpg": "", "classes.txt": CLEAN})
    assert boxes(".") == [PIXELS]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (["a.jpg"], {"labels": ".", "model_labelled": True}, "would go unused"),
        (["a.json"], {"label_names": "a.names"}, "would go unused"),
        (["a.data", "b.data"], {}, "is a second .data file"),
    ],
)
def test_no_argument_is_ignored(data, options, cause):
    with pytest.raises(YoloTrtError, match=cause):
        load_dataset(data, NAMES, **options)


def test_a_model_without_names_takes_the_sets():
    write({"a.jpg": "", "a.txt": CLEAN, "classes.txt": "x\ny\nz\n"})
    assert load_dataset(".", ("0", "1", "2")).names == ("x", "y", "z")
    assert boxes(".", names=("0", "1", "2")) == [PIXELS]


@pytest.mark.parametrize(("files", "forced"), [({}, False), ({"a.txt": "junk"}, True)])
def test_a_set_without_labels(files, forced):
    write({"a.jpg": "", **files})
    assert load_dataset(".", NAMES, model_labelled=forced).origin is None


FIELDS = st.sampled_from(["0", "1", ".5", "1e999", "nan", "-0", "#", "\n", "\0", "٣", "1_0", "x"])


@given(st.lists(FIELDS, max_size=12).map(" ".join).map(str.encode) | st.binary(max_size=40))
def test_any_file_gives_labels_or_one_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(content)
    try:
        labels = read_labels(path, 2)
    except YoloTrtError as error:
        assert str(error).startswith(str(path))
        assert str(error).isprintable()
    else:
        assert all(class_id in (0, 1) and 0 <= width <= 3 for class_id, _, _, width, _ in labels)
