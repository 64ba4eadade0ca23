"""Writes the cfgs and weights that tests make up."""

import struct

import numpy as np

from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg

NET = "net width=32 height=24 channels=3"
HEAD = ("conv filters=7 size=1 activation=tanh", "yolo classes=2 anchors=6,8")


def write_cfg(folder, *sections):
    """Each section is one string, such as "conv filters=8 size=3"."""
    path = folder / "model.cfg"
    lines = (f"[{name}]\n" + "\n".join(keys) for name, *keys in map(str.split, sections))
    path.write_text("\n".join(lines) + "\n")
    return path


def random_values(network, fork="alexeyab", seed=0):
    """Plain random weights of either sign, for shallow networks."""
    rng, parts = np.random.default_rng(seed), [[]]
    for layer in network.layers:
        for name, shape in layer.arrays(fork).items():
            values = rng.uniform(0.3, 2, shape) if name == "variance" else rng.normal(size=shape)
            parts.append(values.ravel() / np.sqrt(values[0].size if name == "kernel" else 1))
    return np.concatenate(parts).astype("<f4")


def header(major=0, minor=2, revision=0):
    return struct.pack("<3iQ" if 10 * major + minor >= 2 else "<3iI", major, minor, revision, 64)


def write_model(folder, *sections, fork="pjreddie", seed=0):
    cfg = write_cfg(folder, *sections)
    values = random_values(read_cfg(cfg), fork, seed)
    cfg.with_suffix(".weights").write_bytes(header() + values.tobytes())
    return load_model(cfg, darknet=fork)
