import os
from pathlib import Path

import pytest

from tests.apps.media import picture, put, scene, video
from yolotrt import YoloTrtError
from yolotrt.darknet.formats.datasets import COCO_IDS, coco_image_id, label_path
from yolotrt.media import find_sources, list_pictures
from yolotrt.media.urls import without_secrets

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


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:hunter2@cam:554/1", "rtsp://admin:***@cam:554/1"),
        ("rtsp://admin:p@ss/w#r?d@cam/1", "rtsp://admin:***@cam/1"),
        ("https://token@cam/1", "https://***@cam/1"),
        ("http://cam/v.cgi?user=a&pwd=hunter2&n=1", "http://cam/v.cgi?user=a&pwd=***&n=1"),
        ("http://cam:81/v.cgi?loginpas=hun@ter2", "http://cam:81/v.cgi?loginpas=***"),
        ("rtsp://cam/user=a_password=hunter2_channel=1", "rtsp://cam/user=a_password=***"),
        ("rtsp://u:pass=1@cam/1", "rtsp://u:***@cam/1"),
        ("srt://cam:9000?passphrase=hunter2", "srt://cam:9000?passphrase=***"),
        ("http://cam:8080/video?channel=2", "http://cam:8080/video?channel=2"),
    ],
)
def test_secrets_are_hidden(url, shown):
    assert without_secrets(url) == shown
    assert repr(find_sources(url)) == f"[Url({shown!r})]"


@pytest.mark.parametrize("text", ["a:hunter2@cam/1", "rtsp:/a:hunter2@cam/1", "cam/v?pwd=hunter2"])
def test_a_mistyped_url_keeps_its_secret(text):
    for source in (text, put("l.txt", text.encode())):
        with pytest.raises(YoloTrtError, match="cam") as caught:
            find_sources(source)
        assert "hunter2" not in str(caught.value)


def test_urls_that_differ_only_in_a_secret_get_names_of_their_own():
    assert names("rtsp://cam?key=a", "rtsp://cam?key=b") == [
        "rtsp://cam?key=***",
        "rtsp://cam?key=***#2",
    ]


def test_darknets_data_set_rules():
    assert (len(COCO_IDS), COCO_IDS[11], COCO_IDS[16], COCO_IDS[79]) == (80, 13, 18, 90)
    files = ("a_b/000139.jpg", "COCO_val2014_000042.jpg", "dog.jpg", "3f9a.jpg")
    assert [coco_image_id(name) for name in files] == [139, 42, "dog", "3f9a"]
    assert label_path("data/obj/a.b.JPG") == "data/obj/a.b.txt"
    assert label_path("coco/images/val2017/1.jpg") == "coco/labels/val2017/1.txt"
    assert label_path("VOC/JPEGImages/1.jpg") == "VOC/labels/1.txt"
