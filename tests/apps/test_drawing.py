import numpy as np
import pytest

from yolotrt import Detections, YoloTrtError
from yolotrt.vision import drawing
from yolotrt.vision.drawing import colour, draw

BLACK = np.zeros((300, 400, 3), np.uint8)
BLACK.flags.writeable = False


def boxes(*corners, names=("dog", "cat"), size=(400, 300)):
    count = len(corners)
    xyxy = np.array(corners, np.float32).reshape(-1, 4)
    return Detections(xyxy, np.full(count, 0.5, np.float32), np.arange(count) % 2, names, *size)


def labelled(name):
    return draw(BLACK, boxes((100, 100, 200, 250), names=(name,)))


def has_colour(pixels, class_id):
    return (pixels == colour(class_id)).all(axis=-1)


def test_a_box_is_drawn_where_it_is_with_its_label_on_top():
    drawn = labelled("dog")
    for edge in (drawn[100:251, [100, 200]], drawn[[100, 250], 100:201]):
        assert has_colour(edge, 0).all()
    assert 0.5 < has_colour(drawn[88:100, 100:140], 0).mean() < 0.95  # the rest is lettering
    for untouched in (drawn[105:245, 105:195], drawn[:80], drawn[251:], drawn[:, :100]):
        assert not untouched.any()


def test_two_classes_of_one_box_both_get_a_label():
    drawn = draw(BLACK, boxes(*[(100, 100, 200, 250)] * 2))
    assert has_colour(drawn[88:100, 102:140], 0).mean() > 0.5
    assert has_colour(drawn[104:114, 102:140], 1).mean() > 0.4


@pytest.mark.parametrize("shape", [(1, 1), (3, 10000), (10000, 3), (20, 30, 3), (20, 30, 4)])
def test_any_picture_and_any_box(shape):
    found = boxes((-1e30, -50, 1e30, 5e4), (5e4, 5e4, 6e4, 6e4), size=shape[1::-1])
    drawn = draw(np.zeros(shape, np.uint8), found)
    assert drawn.shape == (*shape[:2], 3)
    assert drawn.any()


@pytest.mark.parametrize(("one", "other"), [("кот", "пёс"), ("犬", "猫"), ("개", "소"), ("ß", "é")])
def test_names_in_other_scripts_are_lettered(one, other):
    if drawing.shown_name(one, 0) == "0":
        pytest.skip("no font here has this script")
    assert not np.array_equal(labelled(one), labelled(other))  # as two missing glyphs would be


@pytest.mark.parametrize("name", ["\U0010fffd", "dog \U0010fffd", " "])
def test_a_name_that_no_font_covers_is_drawn_as_its_number(name):
    assert np.array_equal(labelled(name), labelled("0"))


def test_without_system_fonts_latin_names_are_still_lettered(monkeypatch):
    monkeypatch.setattr(drawing, "_system_fonts", tuple)
    assert drawing.shown_name("zebra crossing", 7) == "zebra crossing"
    assert drawing.shown_name("横断歩道", 7) == "7"
    assert labelled("zebra crossing")[88:100].any()


def test_another_picture_is_refused():
    with pytest.raises(YoloTrtError, match="is 400x100 but the detections are of one of 400x300"):
        draw(BLACK[:100], boxes())
