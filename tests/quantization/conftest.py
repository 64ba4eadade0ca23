import logging

import cv2
import pytest

from tests.support import DOG
from yolotrt.darknet.model import load_model
from yolotrt.quantization import pictures as choosing

SIZE = 192


@pytest.fixture(scope="session")
def model(tiny_weights):
    return load_model("yolov3-tiny", size=SIZE, darknet="alexeyab")


@pytest.fixture(scope="session")
def arrays():
    """Eight different cuts of the sample picture."""
    dog = cv2.resize(cv2.imread(str(DOG)), (384, 288), interpolation=cv2.INTER_AREA)
    return [dog[top:, left : left + 330].copy() for top in (0, 25) for left in (0, 18, 36, 54)]


@pytest.fixture(scope="session")
def folder(arrays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number, array in enumerate(arrays):
        cv2.imwrite(str(folder / f"{number}.bmp"), array)
    return folder


@pytest.fixture
def quick(monkeypatch, tmp_path, caplog):
    """Fewer crops, an empty cache, and the messages."""
    monkeypatch.setattr(choosing, "_CALIBRATING_VIEWS", 4)
    monkeypatch.setattr(choosing, "_HELD_OUT_VIEWS", 20)
    monkeypatch.setenv("YOLOTRT_CACHE", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "yolotrt")
    return caplog
