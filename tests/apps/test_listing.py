import os
import re
from pathlib import Path

import pytest

from tests.apps.media import picture, put, scene, video
from yolotrt import YoloTrtError
from yolotrt.darknet.formats.datasets import COCO_IDS, coco_image_id, label_path
from yolotrt.media import find_sources, list_pictures

PICTURES = ["my [1]/a b.JPG", "my [1]/sub/c.png", "my [1]/я.jpg"]


@pytest.fixture(autouse=True)
def tree(own_folder):
    for name in [*PICTURES, "my [1]/._a b.JPG", "my [1]/.trash/d.jpg"]:
        picture(name)
    put("my [1]/a b.txt", b"0 0.5 0.5 0.1 0.1\n")


def names(*sources):
    return [source.name for source in find_sources(sources)]


def test_a_folder_gives_what_is_in_and_below_it_once():
    os.symlink("..", "my [1]/sub/loop")
    video("my [1]/v.mp4")
    assert names("my [1]") == [*PICTURES[:2], "my [1]/v.mp4", PICTURES[2]]
    assert list_pictures(Path("my [1]")) == [Path(name) for name in PICTURES]


def test_a_folder_tells_of_the_media_that_it_passes_over(caplog):
    known = [put(f"in/a{suffix}", b"") for suffix in (".264", ".HIF", ".mpo", ".mxf")]
    picture("in/b.png").rename("in/b.snap")
    video("in/c.mp4").rename("in/c.lrv")
    put("in/d.weights", bytes(range(256)))
    put("in/e.json", b"{}")
    assert names("in") == list(map(str, known))
    assert [re.search(r"in.(\S+),", message)[1] for message in caplog.messages] == [
        "b.snap",
        "c.lrv",
    ]


def test_a_data_file_stands_for_its_list_as_darknet_lays_it_out():
    picture("far/data/obj/a.jpg")
    put("far/data/valid.txt", b"data/obj/a.jpg\n")
    data = put("far/data/obj.data", b"train=gone.txt\nvalid = data/valid.txt\n")
    assert list_pictures(data) == [Path("far/data/obj/a.jpg").absolute()]


def test_globs():
    assert names("my [1]/*") == [PICTURES[0], PICTURES[2]]
    assert names("**/*.png", "my [1]/sub/[a-c].png") == [PICTURES[1]] * 2
    assert list_pictures(Path("my [1]").glob("sub/*")) == [Path(PICTURES[1])]


@pytest.mark.parametrize(
    "text",
    [
        "{}\n{}\n{}\n",
        "{}\r\n{}\r\n{}",
        "{}\r{}\r{}\r",
        "\ufeff{}\n{}\n{}\n",
        "\n{}\n\n  \n{}\n{}\n\n\n",
        "  {} \n\t{}\t\n{}\xa0\n",
        '"{}"\n"{}"\n\'{}\'\n',
        "# the pictures\n{}\n{}\n{}\n",
    ],
)
@pytest.mark.parametrize("name", ["train.txt", "5k.part"])
def test_list_files_as_people_save_them(text, name):
    assert names(put(name, text.format(*PICTURES).encode())) == PICTURES


def test_a_listed_path_is_from_the_working_directory_then_from_the_list():
    picture("я.jpg")
    assert names(put("my [1]/list.txt", "я.jpg\nsub\\c.png\n".encode())) == ["я.jpg", PICTURES[1]]


def test_a_missing_line_is_told_and_the_rest_is_kept():
    errors = []
    found = find_sources(put("l.txt", f"gone.jpg\n{PICTURES[1]}\n".encode()), errors.append)
    assert [source.name for source in found] == [PICTURES[1]]
    assert [str(error).split(";")[0] for error in errors] == [
        "l.txt:1: there is no file 'gone.jpg'"
    ]


def test_files_without_a_suffix_are_told_by_content():
    sources = [picture("still"), video("v.mp4").rename("moving"), 2, "1", "-", "rtsp://cam/1"]
    kinds = ["picture", "video", "camera", "camera", "pipe", "url"]
    assert [source.kind for source in find_sources(sources)] == kinds


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gone.jpg", "gone.jpg: there is no such file"),
        ("*.bmp", "matches no picture"),
        ("empty", "empty: holds no pictures"),
        ("blank.txt", "blank.txt: is empty"),
        ("utf16.txt", "utf16.txt: is not UTF-8"),
        ("v.mp4", "v.mp4: is not a picture file"),
        ([], "no pictures were given"),
        (iter([scene()]), "pass it to stream"),
    ],
)
def test_a_source_without_pictures_is_refused(source, cause):
    os.mkdir("empty")
    put("blank.txt", b"\n")
    put("utf16.txt", PICTURES[1].encode("utf-16"))
    put("v.mp4", b"")
    with pytest.raises(YoloTrtError, match=cause):
        list_pictures(source)


def test_darknets_data_set_rules():
    assert (len(COCO_IDS), COCO_IDS[11], COCO_IDS[16], COCO_IDS[79]) == (80, 13, 18, 90)
    files = ("a_b/000139.jpg", "COCO_val2014_000042.jpg", "dog.jpg", "3f9a.jpg")
    assert [coco_image_id(name) for name in files] == [139, 42, "dog", "3f9a"]
    assert label_path("data/obj/a.b.JPG") == "data/obj/a.b.txt"
    assert label_path("coco/images/val2017/1.jpg") == "coco/labels/val2017/1.txt"
    assert label_path("VOC/JPEGImages/1.jpg") == "VOC/labels/1.txt"
