import struct
from types import SimpleNamespace

import numpy as np
import pytest

from yolotrt.cli.main import main
from yolotrt.media import GpuDecoders

TOY_CFG = """
[net]
width=32
height=32
channels=3

[maxpool]
size=16
stride=16
padding=0

[convolutional]
filters=7
size=1
stride=1
activation=linear

[yolo]
mask=0
anchors=14,14
classes=2
num=1
"""


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A network that finds the red and the blue quarters of a picture. Brighter scores higher."""
    cfg = tmp_path_factory.mktemp("toy") / "toy.cfg"
    cfg.write_text(TOY_CFG)
    cfg.with_suffix(".names").write_text("red\nblue\n")
    bias = np.array([0, 0, 0, 0, -3, -6, -6], "<f4")
    kernel = np.zeros((7, 3), "<f4")
    kernel[4:] = [[7, 0, 7], [14, 0, 0], [0, 0, 14]]
    header = struct.pack("<iiiq", 0, 2, 5, 0)
    cfg.with_suffix(".weights").write_bytes(header + bias.tobytes() + kernel.tobytes())
    return cfg


@pytest.fixture(scope="session")
def detector(toy):
    from yolotrt import Detector

    with Detector(toy, runtime="cpu") as detector:
        yield detector


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def detect(toy, capfdbinary):
    """Run `detect` in this process, with the toy network unless another is named."""

    def run(*arguments):
        capfdbinary.readouterr()
        status = main(["detect", "--model", str(toy), "--runtime", "cpu", *map(str, arguments)])
        out, err = (text.decode(errors="surrogateescape") for text in capfdbinary.readouterr())
        errors = [line for line in err.splitlines() if line.startswith("yolotrt: ")]
        return SimpleNamespace(status=status, out=out, err=err, errors=errors)

    return run


@pytest.fixture(params=["software", pytest.param("nvdec", marks=pytest.mark.gpu("cuda"))])
def any_decoder(request, monkeypatch):
    """Runs a test of `footage.read` on the CPU, and on a GPU if there is one."""
    monkeypatch.setattr(
        "tests.apps.footage.GPU",
        GpuDecoders(0, lambda: 7, 1 << 30) if request.param == "nvdec" else None,
    )
