"""A regression check for your own test suite: pytest samples/test_regression.py

The golden file was made once, where Darknet is installed:

    yolotrt record dog.jpg --model yolov3-tiny --library libdarknet.so -o dog.golden.json
"""

from pathlib import Path

from PIL import Image

from yolotrt import Detector
from yolotrt.regression import assert_matches

GOLDEN = Path(__file__).with_name("dog.golden.json")


def test_this_machine_gives_darknets_detections():
    assert_matches(GOLDEN)


def test_our_application_gives_darknets_detections():
    with Detector("yolov3-tiny") as detect:

        def application(path):
            with Image.open(path) as image:  # your own reading, cropping and converting go here
                return detect(image)

        assert_matches(GOLDEN, application)
