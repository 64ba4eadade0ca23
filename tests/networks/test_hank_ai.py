"""`--darknet hank-ai` against what that fork's `Darknet::predict()` returned."""

import numpy as np
import pytest

from tests.goldens import FOLDER
from tests.networks.writing import HEAD, write_model
from yolotrt import Detector, YoloTrtError
from yolotrt.regression import verify
from yolotrt.regression.golden import read_golden


@pytest.mark.parametrize("name", ["seeded-hank-ai", "yolov4-tiny-hank-ai"])
def test_golden(name, runtime, request):
    if not name.startswith("seeded"):
        request.getfixturevalue("tiny_weights")
    result = verify(FOLDER / f"{name}.json", runtime=runtime)
    assert result, str(result)
    assert all(check.match.matched and not check.match.differences for check in result.pictures)


def test_boxes_are_clipped_and_rounded_as_it_does(tiny_weights):
    """The golden allows a pixel, which would hide another way of rounding."""
    pictures = read_golden(FOLDER / "yolov4-tiny-hank-ai.json").pictures
    with Detector("yolov4-tiny", darknet="hank-ai", runtime="cpu", conf=0.02) as detect:
        found = np.vstack([detect(picture.path).xyxy for picture in pictures])
    expected = np.vstack([picture.detections.xyxy for picture in pictures])
    assert (found == expected).mean() > 0.99


def test_a_grey_network_is_refused(tmp_path):
    with pytest.raises(YoloTrtError, match="channels=1 does not work in hank-ai's Darknet"):
        write_model(tmp_path, "net width=32 height=32 channels=1", *HEAD, fork="hank-ai")
