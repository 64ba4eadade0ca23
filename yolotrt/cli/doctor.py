"""`doctor`: what this machine has, and what to install."""

from __future__ import annotations

import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from yolotrt import __version__
from yolotrt.darknet.catalog import BUILT_IN, find_weights
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import GPU_RUNTIMES, cache, why_not
from yolotrt.runtimes.child import call_in_child
from yolotrt.runtimes.gpu import compiler, machine

_LIBRARIES = {"NumPy": "numpy", "PyAV": "av", "Pillow": "PIL", "ONNX": "onnx"}


def add_arguments(parser: ArgumentParser) -> None:
    """It has no options."""


def _show(what: str, text: str) -> None:
    print(f"{what + ':':15}{text}")


def _report(what: str, find: Callable[[], str]) -> bool:
    try:
        _show(what, find())
    except (YoloTrtError, ImportError, OSError, AttributeError) as error:
        _show(what, str(error))
        return False
    return True


def _libraries() -> str:
    return ", ".join(f"{name} {machine.module_version(m)}" for name, m in _LIBRARIES.items())


def _onnx_runtime() -> str:
    """It is loaded in a child, since it aborts on some machines whose GPU works."""
    try:
        return call_in_child(machine.module_version, "onnxruntime")
    except YoloTrtError as error:
        raise YoloTrtError(f"does not load, so --runtime cpu cannot work: {error}") from error


def _version(module: str | None) -> str:
    return machine.module_version(module) if module and machine.installed(module) else "none"


def _compilers() -> str:
    versions = ("{}.{}".format(*nvrtc.version) for nvrtc in compiler.installed_compilers())
    return ", ".join(dict.fromkeys(versions)) or "none"


def run(args: Namespace) -> int:
    """Fails if detection would, or if a GPU or an installed TensorRT would go unused."""
    driver, gpus = machine.driver_version(), machine.find_gpus()
    package = machine.tensorrt_package()
    _show("yolotrt", f"{__version__} on Python {platform.python_version()}, {platform.system()}")
    fine = _report("Libraries", _libraries)
    has_cpu = _report("ONNX Runtime", _onnx_runtime)
    _show("Driver", "supports CUDA {}.{}".format(*driver) if driver else "none")
    for number, gpu in enumerate(gpus):
        _show(f"GPU {number}", f"{gpu}, {gpu.memory / 2**30:.0f} GiB")
    if not gpus:
        _show("GPU", "none")
    _report("TensorRT-RTX" if package == "tensorrt_rtx" else "TensorRT", lambda: _version(package))
    if gpus:
        _report("cuda-bindings", lambda: _version("cuda.bindings"))
        _report("NVRTC", _compilers)
    fine &= _report("Cache", lambda: cache.summary(cache.entries()))
    _show("Weights", ", ".join(filter(find_weights, BUILT_IN)) or "none yet")

    reasons = {runtime: why_not(runtime) for runtime in GPU_RUNTIMES} if gpus else {}
    chosen = next((runtime for runtime, reason in reasons.items() if not reason), "cpu")
    _show("Runtime", chosen)
    for runtime, reason in reasons.items():
        if reason:
            _show(f"Not {runtime}", reason)
    if not gpus:
        return 0 if fine and has_cpu else 1
    return 0 if fine and chosen != "cpu" and not (package and reasons["tensorrt"]) else 1
