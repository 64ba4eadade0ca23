"""Makes this machine seem to have a GPU and TensorRT."""

import functools
import importlib
import platform
import shutil
import sys

import pytest

MODULES = ["gpu.tensorrt.runtime", "gpu.tensorrt.planning", "gpu.cuda.runtime"]


def replace_everywhere(monkeypatch, original, replacement):
    """Also where a module has imported it by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("yolotrt"):
            for attribute, value in list(vars(module).items()):
                if value is original:
                    monkeypatch.setattr(module, attribute, replacement)


def install(monkeypatch, cache, capability=(7, 5)):
    """Gives the `Driver`. From capability 8.0, kernels use the slowly imitated tensor cores."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        pytest.skip("the stand-in GPU needs g++ on x86-64 Linux")
    pytest.importorskip("cuda.bindings.driver")
    for name in MODULES:
        importlib.import_module(f"yolotrt.runtimes.{name}")
    from tests.standin import driver, kernels, tensorrt
    from yolotrt.media import nvdec
    from yolotrt.runtimes import child
    from yolotrt.runtimes.gpu import compiler, launching, machine, requirements
    from yolotrt.runtimes.gpu.tensorrt import build_process, versions

    stand_in, gpu = driver.Driver(), machine.Gpu("stand-in", capability, driver.TOTAL_MEMORY)
    stand_in.install(monkeypatch)
    library = tensorrt.library(stand_in)
    for original, replacement in [
        (machine.find_gpus, lambda: (gpu,)),
        (requirements.why_not, lambda runtime, device=0: None),
        (compiler.machine_code, kernels.machine_code),
        (nvdec.open_codec, lambda name, gpu: None),
        (versions.library, lambda: library),
        (versions.logger, functools.cache(versions.logger.__wrapped__)),
        (build_process.build, tensorrt.build),
        (child.call_in_child, lambda function, *arguments: function(*arguments)),
    ]:
        replace_everywhere(monkeypatch, original, replacement)
    monkeypatch.setattr(launching, "GATHERING_BLOCKS", 3)
    monkeypatch.setenv("YOLOTRT_CACHE", str(cache))
    return stand_in
