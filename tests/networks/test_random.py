"""Random valid networks against a real Darknet, which is kept clear of its own bugs."""

import math
import random

import numpy as np
import pytest

from tests.networks.parity import assert_matches_darknet
from tests.networks.writing import HEAD, write_cfg, write_model
from yolotrt.darknet.network import read_cfg
from yolotrt.errors import YoloTrtError

SHARED = "linear relu leaky relie logistic tanh elu selu ramp loggy hardtan lhtan plse stair"
MISFITS = (
    "window is larger",
    "unequal sizes",
    "does not divide",
    "must divide",
    "outside the input",
    "channels in multiples",
    "needs a previous layer",
    "antialiased",
    "as if it had no dilation",
)


class Draw:
    """Proposes the sections that may follow some layers."""

    def __init__(self, rng, alexeyab):
        self.rng, self.alexeyab = rng, alexeyab

    def keys(self, **choices):
        """About half of the keys, so that the defaults are tested too."""
        drawn = {key: self.rng.choice(list(values)) for key, values in choices.items()}
        return "".join(f" {key}={value}" for key, value in drawn.items() if self.rng.random() < 0.6)

    def activation(self, *own):
        return self.keys(activation=[*SHARED.split(), *(own * 3 if self.alexeyab else ())])

    def strides(self, **more):
        own = self.alexeyab and self.rng.random() < 0.4
        return self.keys(stride_x=(1, 2, 3), stride_y=(1, 2, 3), **more) if own else ""

    def conv(self, layers):
        size = self.rng.randint(1, 5)
        text = f"conv filters={self.rng.choice((1, 3, 4, 8, 12, 16))} size={size}"
        text += self.keys(batch_normalize=(0, 1), groups=(1, 2, 4), pad=(0, 1, 1))
        if self.alexeyab or "groups" not in text:
            text += self.keys(flipped=(0, 1))
        if size > 1:
            text += self.keys(stride=(1, 1, 2, 3), padding=range(5))
            text += self.strides(dilation=(2, 3), antialiasing=(0, 1, 2))
        elif self.alexeyab:
            text += self.keys(stride=(1, 2), dilation=(2,))
        return text + self.activation("mish", "swish", "hard_mish", "gelu")

    def maxpool(self, layers):
        text = self.keys(size=range(1, 6), stride=(1, 1, 2, 3), padding=range(6))
        return "maxpool" + text + self.strides(antialiasing=(0, 1, 2))

    def upsample(self, layers):
        return "upsample" + self.keys(stride=(-3, -2, 1, 2, 3), scale=(0.5, -1.5))

    def simple(self, layers):
        return self.rng.choice(("dropout", "reorg stride=2", "activation" + self.activation()))

    def sources(self, layers, most):
        chosen = self.rng.choices(layers, k=self.rng.randint(1, most))
        return ",".join(str(layer.index - self.rng.choice((0, len(layers)))) for layer in chosen)

    def route(self, layers):
        grouped = self.alexeyab and self.rng.random() < 0.4
        groups = " groups=2" + self.keys(group_id=(0, 1)) if grouped else ""
        return f"route layers={self.sources(layers, 3)}{groups}"

    def shortcut(self, layers):
        if not self.alexeyab:
            factors = self.keys(alpha=(0.5, -2), beta=(0.3, -1))
            return f"shortcut from={self.sources(layers, 1)}{factors}{self.activation()}"
        last = layers[-1].shape
        usable = [
            layer
            for layer in layers
            if layer.shape[1:] == last[1:]
            and not layer.shape.channels < layer.input.channels == last.channels
        ]
        listed = ",".join(
            str(layer.index) for layer in self.rng.choices(usable, k=self.rng.randint(1, 3))
        )
        mix = self.keys(weights_type=("per_feature", "per_channel"))
        mix += f" weights_normalization={self.rng.choice(('relu', 'softmax'))}"
        return f"shortcut from={listed}{mix}{self.activation('mish', 'swish')}"

    def own(self, layers):
        window = self.keys(size=range(1, 5), stride=(1, 2), padding=range(4)) + self.strides()
        # Unbounded products reach the values at which Darknet's elu and selu give NaN.
        source = f"from={self.sources(layers, 1)} activation={self.rng.choice(('tanh', 'lhtan'))}"
        channels = self.rng.randint(1, layers[-1].shape.channels)
        return self.rng.choice(
            (
                f"local_avgpool{window}",
                f"maxpool maxpool_depth=1 out_channels={channels}",
                f"reorg3d stride={self.rng.choice((2, 3))}",
                "batchnorm",
                f"sam {source}",
                f"scale_channels {source}{self.keys(scale_wh=(1,))}",
            )
        )

    def __call__(self, layers):
        kinds = [self.conv, self.conv, self.maxpool]
        if layers:
            kinds += [self.upsample, self.simple, self.route, self.shortcut, self.shortcut]
            kinds += [self.own] * 2 * self.alexeyab
        return self.rng.choice(kinds)(layers)


def random_sections(rng, fork, folder):
    draw, layers = Draw(rng, fork == "alexeyab"), ()
    width, height, channels = rng.randint(9, 40), rng.randint(9, 40), rng.choice((1, 3, 3))
    sections = [f"net width={width} height={height} channels={channels}"]
    sections[0] += draw.keys(letter_box=(1,))
    while len(layers) < 10:
        section = draw(layers)
        try:
            proposed = read_cfg(write_cfg(folder, *sections, section, *HEAD)).layers[: -len(HEAD)]
        except YoloTrtError as error:
            assert any(misfit in str(error) for misfit in MISFITS), error
            continue
        if np.prod(proposed[-1].shape) < 50_000 and np.prod(proposed[-1].shape[1:]) < 2_000:
            sections, layers = [*sections, section], proposed
    # AlexeyAB's Darknet has no workspace for a blur unless a convolution needs as much.
    stride = math.ceil(math.sqrt(2_000 / math.prod(layers[-1].shape[1:])))
    return [*sections, *HEAD, "route layers=-2", f"upsample stride={stride}", "conv size=3 pad=1"]


@pytest.mark.parametrize("fork", ["pjreddie", "alexeyab"])
@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 300), marks=pytest.mark.slow)], ids=str
)
def test_random_networks_match_darknet(seeds, fork, tmp_path):
    for seed in seeds:
        rng = random.Random(seed)
        sections = random_sections(rng, fork, tmp_path)
        print(f"seed {seed}:", " | ".join(sections))
        model = write_model(tmp_path, *sections, fork=fork, seed=seed)
        size = (rng.randint(30, 90), rng.randint(30, 90), 3)
        picture = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
        assert_matches_darknet(model, picture, conf=0.3, iou=1)
