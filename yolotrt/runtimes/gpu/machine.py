"""What this machine has. It asks the driver directly, so it works before anything is installed."""

from __future__ import annotations

import ctypes
import importlib.util
from functools import cache
from typing import NamedTuple

PACKAGES = ("tensorrt", "tensorrt_rtx")
"""In order of preference."""

_MAJOR, _MINOR = 75, 76  # the driver's attribute numbers for compute capability


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    memory: int

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability[0]}.{self.capability[1]})"


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


@cache
def find_gpus() -> tuple[Gpu, ...]:
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    gpus = []
    for number in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.cuDeviceGet(ctypes.byref(device), number)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        gpus.append(Gpu(name.value.decode(), (major.value, minor.value), memory.value))
    return tuple(gpus)


def installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # its parent package is missing
        return False


def tensorrt_package() -> str | None:
    return next(filter(installed, PACKAGES), None)


def install_command() -> str:
    """What adds the missing GPU libraries, for this driver."""
    cuda = 12 if (driver_version() or (13, 0)) < (13, 0) else 13
    nvrtc = "nvidia-cuda-nvrtc-cu12" if cuda == 12 else "'nvidia-cuda-nvrtc==13.*'"
    tensorrt = "" if tensorrt_package() else f" tensorrt-cu{cuda}"
    return f"pip install{tensorrt} 'cuda-bindings=={cuda}.*' {nvrtc}"


def why_no_tensorrt(device: int = 0) -> str | None:
    """The reason that TensorRT cannot run on this GPU, with the remedy; nothing if it can."""
    gpus, package = find_gpus(), tensorrt_package()
    if not gpus:
        cause = "no NVIDIA driver is installed" if _driver() is None else "the driver sees none"
        return f"TensorRT needs an NVIDIA GPU, and {cause}; use --runtime cpu"
    if device >= len(gpus):
        return f"there is no GPU {device}; the devices here are 0 to {len(gpus) - 1}"
    gpu = gpus[device]
    if package is None or not installed("cuda.bindings"):
        missing = "cuda-bindings" if package else "TensorRT"
        return f"{gpu.name} is there, but {missing} is not installed; run: {install_command()}"
    if package == "tensorrt_rtx" and gpu.capability == (9, 0):
        return f"TensorRT-RTX does not support {gpu.name}; install TensorRT itself (the gpu extra)"
    try:
        importlib.import_module(package)
    except (ImportError, OSError) as error:
        return f"{package} is installed but does not load ({error}); install it again"
    return None
