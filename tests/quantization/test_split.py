import shutil

import av
import cv2
import numpy as np
import pytest

from tests.support import DOG
from yolotrt import YoloTrtError
from yolotrt.quantization.pictures import Views, distinct, sample, split, with_frames
from yolotrt.vision.pictures import read_picture


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8))


def sides_of(given):
    pictures = with_frames(sample(given))
    return split([pictures[name] for name in distinct(pictures)])


def test_every_way_of_naming_the_same_files_gives_the_same_sample(folder, tmp_path):
    paths = sorted(folder.iterdir())
    (tmp_path / "list.txt").write_text("\n".join(map(str, paths)))
    renamed = [shutil.copy(path, tmp_path / f"{9 - i}.bmp") for i, path in enumerate(paths)]
    expected = list(sample(folder))
    assert len(expected) == 8
    ways = (f"{folder}/*.bmp", tmp_path / "list.txt", paths[::-1], folder.glob("*"), renamed)
    for given in (*ways, [path.read_bytes() for path in paths]):
        assert list(sample(given)) == expected


def test_a_stack_of_arrays_is_its_pictures():
    assert list(sample(np.stack(noise(7)))) == list(sample(noise(7)))


def test_copies_of_a_picture_count_once():
    dog = cv2.imread(str(DOG))
    moved = dog.copy()
    moved[300:360, 600:630] = 255
    copies = [
        DOG,
        dog[:, ::-1],
        cv2.resize(dog, (400, 300), interpolation=cv2.INTER_AREA),
        cv2.imencode(".jpg", dog, [cv2.IMWRITE_JPEG_QUALITY, 40])[1].tobytes(),
    ]
    assert distinct(dict(enumerate([dog, *copies, moved]))) == [0, 5]


def test_no_picture_is_on_both_sides():
    originals = noise(9)
    sides = sides_of([*originals, *(one[:, ::-1] for one in originals), *originals])
    first, second = ({int(one.sum()) for one in side.pictures} for side in sides)
    assert (len(first), len(second), len(first | second)) == (4, 5, 9)


def test_only_a_bounded_sample_of_a_large_set_is_used():
    pictures = noise(1000)
    chosen = sample(pictures)
    assert len(chosen) == 192
    assert list(sample(pictures)) == list(chosen)
    assert {id(one) for one in chosen.values()} & {id(one) for one in pictures[900:]}
    assert list(map(len, sides_of(pictures))) == [64, 128]


def test_views_are_the_picture_and_then_the_same_crops_each_time(arrays):
    views = Views.about(8, arrays[:2])
    first, again = list(views), list(views)
    assert len(first) == len(views) == len({view.tobytes() for view in first}) == 8
    assert all(map(np.array_equal, first, again))
    assert np.array_equal(first[4], arrays[1])


def test_a_picture_of_one_pixel_has_views():
    assert {view.shape for view in Views([np.zeros((1, 1, 3), np.uint8)], 4)} == {(1, 1, 3)}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda: noise(5), "at least 6 different pictures.*got 5"),
        (lambda: [DOG] * 50, "got 1"),
        (list, "holds no picture"),
        (lambda: "-", "holds no picture"),
        (lambda: "absent", "no such file"),
        (lambda: iter(noise(8)), "give a list"),
        (lambda: [one.astype(np.float32) for one in noise(8)], "not uint8"),
        (lambda: [*noise(8), DOG.read_bytes()[:5000]], "damaged"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(YoloTrtError, match=words):
        sides_of(given())


def test_a_video_gives_frames_a_second_apart_from_its_whole_length(tmp_path, monkeypatch):
    with av.open(str(video := tmp_path / "fade.mp4"), "w") as file:
        stream = file.add_stream("libx264", 2)
        stream.codec_context.width = stream.codec_context.height = 32
        for number in range(30):
            pixels = np.full((32, 32, 3), 8 * number, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        file.mux(stream.encode())

    def seconds():
        views = [view for side in sides_of(video) for view in side.pictures]
        return sorted(round(read_picture(view).mean() / 16) for view in views)

    assert seconds() == list(range(15))
    monkeypatch.setattr("yolotrt.quantization.pictures._MOST_PICTURES", 6)
    assert seconds() == [0, 2, 4, 8, 10, 12]


def test_a_data_file_gives_its_training_pictures(folder, tmp_path):
    pictures = sorted(folder.iterdir())
    (tmp_path / "train.txt").write_text("\n".join(map(str, pictures[:6])))
    (tmp_path / "valid.txt").write_text("\n".join(map(str, pictures[6:])))
    (data := tmp_path / "obj.data").write_text(
        f"train={tmp_path}/train.txt\nvalid={tmp_path}/valid.txt"
    )
    assert sorted(sample(data).values()) == list(map(str, pictures[:6]))
