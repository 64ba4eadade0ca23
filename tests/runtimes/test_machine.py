"""Choosing a runtime, on pretended machines."""

import pytest

from yolotrt import YoloTrtError, runtimes
from yolotrt.cli.main import main
from yolotrt.runtimes.gpu import machine
from yolotrt.runtimes.gpu.tensorrt import versions

GPU = machine.Gpu("Some GPU", (8, 6), 8 << 30)


@pytest.fixture
def pretend(monkeypatch):
    def set_up(gpus, modules=(), driver=(13, 0)):
        for module in (machine, runtimes):
            monkeypatch.setattr(module, "find_gpus", lambda: gpus)
        monkeypatch.setattr(machine, "installed", lambda module: module in modules)
        monkeypatch.setattr(machine, "driver_version", lambda: driver)
        versions.library.cache_clear()

    yield set_up
    versions.library.cache_clear()


def test_no_gpu_is_quietly_the_cpu_unless_tensorrt_is_named(pretend, caplog):
    pretend(())
    assert (runtimes.choose_runtime("auto").name, caplog.text) == ("cpu", "")
    with pytest.raises(YoloTrtError, match="needs an NVIDIA GPU"):
        runtimes.choose_runtime("tensorrt")


@pytest.mark.parametrize(("driver", "package"), [((13, 0), "cu13"), ((12, 4), "cu12")])
def test_a_gpu_without_tensorrt_says_what_to_install(driver, package, pretend, caplog, capsys):
    pretend((GPU,), driver=driver)
    assert runtimes.choose_runtime("auto").name == "cpu"
    assert f"pip install tensorrt-{package}" in caplog.text
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "Some GPU (compute capability 8.6), 8 GiB" in report
    assert f"pip install tensorrt-{package}" in report


def test_a_gpu_that_is_not_there_is_an_error(pretend):
    pretend((GPU,))
    with pytest.raises(YoloTrtError, match="there is no GPU 1"):
        runtimes.choose_runtime("auto", 1)


def test_rtx_is_not_tried_on_hopper(pretend):
    pretend((GPU._replace(capability=(9, 0)),), ("tensorrt_rtx", "cuda.bindings"))
    assert "TensorRT-RTX does not support" in machine.why_no_tensorrt()


def test_doctor_passes_here(capsys):
    assert main(["doctor"]) == 0 or machine.find_gpus()
    assert "Runtime:" in capsys.readouterr().out
