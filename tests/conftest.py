import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import yolotrt  # noqa: F401  (before any test imports ONNX Runtime itself)
from tests.support import RESIDUAL

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu(runtime): needs a GPU, and TensorRT unless named")
    config.addinivalue_line("markers", "slow: left out unless --slow is given")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow; run with --slow")
    if item.get_closest_marker("gpu"):
        from yolotrt.runtimes import why_not

        if reason := why_not(*item.get_closest_marker("gpu").args or ["tensorrt"]):
            pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep out of the user's cache, unless one was chosen for the run."""
    os.environ.setdefault("YOLOTRT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(
    params=[
        "cpu",
        *(pytest.param(name, marks=pytest.mark.gpu(name)) for name in ("tensorrt", "cuda")),
    ]
)
def runtime(request):
    return request.param


@pytest.fixture
def stand_in(tmp_path_factory):
    """The driver of a stand-in GPU, on which `runtime="tensorrt"` then runs."""
    from tests.standin.machine import install

    with pytest.MonkeyPatch.context() as monkeypatch:
        yield install(monkeypatch, tmp_path_factory.getbasetemp() / "stand-in-cache")


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def any_gpu(request):
    """Runs a test of `runtime="tensorrt"` on the stand-in, and on a real GPU if there is one."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")


@pytest.fixture(scope="session")
def tiny_weights():
    """The folder in which the built-in yolov3-tiny and yolov4-tiny find their official weights."""
    from tests.weights import ensure

    return ensure()


@pytest.fixture(scope="session")
def residual(tmp_path_factory):
    """A small cfg with its weights beside it, for which `tests.support.RESIDUAL` is the golden."""
    from yolotrt.darknet.network import read_cfg
    from yolotrt.regression.seeded import write_weights

    cfg = Path(shutil.copy(RESIDUAL.with_suffix(".cfg"), tmp_path_factory.mktemp("residual")))
    write_weights(read_cfg(cfg), cfg.with_suffix(".weights"), 0, "pjreddie")
    return cfg
