"""Where the tests find their data, and how they run the command line."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DOG = ROOT / "samples" / "dog.jpg"
DATA = Path(os.environ.get("DARKNET_TEST_DATA", ROOT.parent / "shared" / "darknet"))
PHOTOGRAPHS = ("dog", "eagle", "giraffe", "horses", "kite", "person", "scream")
RESIDUAL = ROOT / "yolotrt" / "regression" / "selftest" / "residual.json"
GENERAL_RUNTIMES = pytest.mark.parametrize(
    "runtime", ["cpu", pytest.param("tensorrt", marks=pytest.mark.gpu)]
)
"""For tests of the layers and precisions that the cuda runtime refuses."""


def _first(what, *places):
    for place in places:
        if place.exists():
            return place
    pytest.skip(f"needs {what}")


def reference(name):
    """A file of the optional reference data (AlexeyAB's stock cfgs, recorded detections)."""
    return _first(f"{name} in $DARKNET_TEST_DATA", DATA / name)


def debian(name):
    """A cfg, names file or picture of Debian's darknet package."""
    package, copy = Path("/usr/share/darknet"), DATA / "debian"
    folders = (ROOT / "samples", package / "cfg", package / "data", copy / "cfg", copy)
    return _first(f"{name} from Debian's darknet package", *(folder / name for folder in folders))


def libdarknet(fork):
    """A real Darknet: Debian's for `pjreddie`, the one in $ALEXEYAB_LIBDARKNET for `alexeyab`."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    if fork == "pjreddie":
        return _first("Debian's darknet package", Path("/usr/lib/darknet/libdarknet.so"))
    given = os.environ.get("ALEXEYAB_LIBDARKNET")
    return _first("AlexeyAB's Darknet in $ALEXEYAB_LIBDARKNET", *([Path(given)] if given else []))


def yolotrt(*arguments, env=(), text=True, **options):
    """Run the command line as a user does."""
    return subprocess.run(
        [sys.executable, "-m", "yolotrt", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]), **dict(env)},
        capture_output=True,
        text=text,
        check=False,
        **options,
    )


def golden_cases(path=RESIDUAL):
    """Each picture of a golden file as pixels, with the detections that Darknet gave for it."""
    from yolotrt.regression.golden import read_golden
    from yolotrt.vision.pictures import read_picture

    return [(read_picture(p.path), p.detections) for p in read_golden(path).pictures]


def assert_same(expected, found, conf=0.1, **tolerance):
    """Paired one to one within the parity tolerances, or within those given."""
    from yolotrt.regression.golden import Tolerance
    from yolotrt.regression.matching import Selection, match

    result = match(expected, found, Tolerance(**tolerance), Selection(conf, 0.45))
    assert (found.width, found.height) == (expected.width, expected.height)
    assert result.matched, "nothing to compare"
    assert result.passed, "\n".join(map(str, result.differences))
