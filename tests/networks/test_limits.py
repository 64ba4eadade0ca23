"""Input past a limit is refused before anything is allocated, and input at it works."""

import tracemalloc

import numpy as np
import pytest

from tests.networks.writing import HEAD, NET, write_cfg, write_model
from yolotrt.darknet.cfg import MAX_LAYERS
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError

WIDE = "conv filters=15000"
OVER = {
    "side": (["net width=8193 height=32 channels=3"], "set width to a number from 1 to 8,192"),
    "layers": ([NET, *["dropout"] * (MAX_LAYERS - 1)], "limit of 4,096 layers"),
    "parameters": ([NET, "conv filters=30000", "conv filters=30000"], "500,000,000 parameters"),
    "shared parameters": ([NET, WIDE, WIDE, *[f"{WIDE} share_index=1"] * 2], "000 parameters"),
    "values": ([NET, "upsample stride=1024"], "1,073,741,824 values"),
    "window": ([NET, "maxpool size=1025"], "set size to a number from 1 to 1,024"),
    "classes": ([NET, "conv filters=100006", "yolo classes=100001"], "from 1 to 100,000"),
    "anchors": ([NET, "conv filters=6", "yolo classes=1 mask=0 num=9999999"], "from 1 to 256"),
    "links": ([NET, "conv", *["shortcut from=" + "0," * 999 + "0"] * 17], "16,384 links"),
    "line": ([NET, "conv", "route layers=" + "0," * 3000 + "0"], "4,096 characters a line"),
    "words": ([NET + " word" * 5001], "5,000 lines that Darknet does not read"),
    "number": ([NET, "upsample scale=1e400"], "too large for scale"),
    "file": ([NET + " #" * 600_000], "limit of 1,048,576 bytes"),
}


@pytest.mark.parametrize("limit", OVER)
def test_a_cfg_past_a_limit_is_refused_in_little_memory(limit, tmp_path):
    sections, message = OVER[limit]
    cfg = write_cfg(tmp_path, *sections, *HEAD)
    tracemalloc.start()
    try:
        with pytest.raises(YoloTrtError, match=f"model.cfg.*{message}"):
            load_model(cfg)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--weights", "has 1,099,511,627,776 bytes where the cfg needs"),
        ("--names", "is over the limit of 4,194,304 bytes"),
        ("--model", "is over the limit of 1,048,576 bytes"),
    ],
)
def test_a_huge_file_is_refused_unread(option, message, files):
    with open("huge", "wb") as file:
        file.truncate(1 << 40)
    assert files.refusal(option, "huge").startswith(f"huge: {message}")


def test_the_largest_side_is_read(tmp_path):
    assert read_cfg(write_cfg(tmp_path, NET, *HEAD), 8192).heads[0].shape == (7, 8192, 8192)


def test_a_network_at_the_limit_of_layers_detects(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    expected = Detector(write_model(tmp_path, NET, *HEAD), runtime="cpu")(picture, conf=0.3)
    passing = ["dropout", "route layers=-1"] * (MAX_LAYERS // 2 - 1)
    model = write_model(tmp_path, NET, *passing, *HEAD)
    assert len(model.network.layers) == MAX_LAYERS
    found = Detector(model, runtime="cpu")(picture, conf=0.3)
    assert expected and found.to_dicts() == expected.to_dicts()
