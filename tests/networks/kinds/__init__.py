"""Small networks that between them use every layer kind, option, activation and head.

`NAME.json` is a golden file of a real Darknet's detections with seeded weights, and `NAME.npz`
holds the shape and a sample of each layer's output. Those of `pjreddie` come from Debian's
`darknet` package, and those of `alexeyab` from a CPU build of that fork at 59596d7.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.goldens import FOLDER as GOLDENS
from tests.networks.parity import assert_same_layer
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.seeded import write_weights

FOLDER = Path(__file__).parent
PICTURES = [GOLDENS / "pictures" / name for name in ("small.png", "portrait.jpg")]
SEED = 1
CONF = 0.4
SAMPLES = 96


class Case(NamedTuple):
    cfg: str
    fork: str

    def load(self, folder):
        cfg, weights = FOLDER / f"{self.cfg}.cfg", folder / f"{self.cfg}-{self.fork}.weights"
        write_weights(read_cfg(cfg), weights, SEED, self.fork)
        return load_model(cfg, weights, darknet=self.fork)


LAYERS = {
    "classic": Case("classic", "pjreddie"),
    "sampling": Case("sampling", "alexeyab"),
    "merging": Case("merging", "alexeyab"),
    "bugs": Case("bugs", "alexeyab"),
}
HEADS = {
    "softmax": Case("softmax", "pjreddie"),
    "region-pjreddie": Case("region", "pjreddie"),
    "region-alexeyab": Case("region", "alexeyab"),
}
CASES = LAYERS | HEADS


def sample(output):
    """Values from all over a layer's output. The step is a prime larger than any of them."""
    return output.ravel()[np.arange(SAMPLES) * 1_000_003 % output.size]


def assert_recorded_layers(name, model, outputs):
    """`outputs` are by layer, for the first picture."""
    with np.load(FOLDER / f"{name}.npz") as recorded:
        expected = zip(model.network.layers, recorded["shapes"], recorded["samples"], strict=True)
    for layer, shape, values in expected:
        assert outputs[layer.index].shape == tuple(shape), layer
        assert_same_layer(sample(outputs[layer.index]), values, layer)
