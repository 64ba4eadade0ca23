"""What this machine has. It asks the driver directly, so it works before anything is installed."""

from __future__ import annotations

import ctypes
import importlib.util
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("tensorrt", "tensorrt_rtx")
"""In order of preference."""
TEGRA_RELEASE = Path("/etc/nv_tegra_release")

_MAJOR, _MINOR = 75, 76  # the driver's attribute numbers for compute capability
_JETSONS = ((5, 3), (6, 2), (7, 2), (8, 7), (11, 0))


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    memory: int

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability[0]}.{self.capability[1]})"

    @property
    def is_jetson(self) -> bool:
        return self.capability in _JETSONS


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.pointer(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


@cache
def find_gpus() -> tuple[Gpu, ...]:
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)):
        return ()
    gpus = []
    for number in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        driver.cuDeviceGet(ctypes.pointer(device), number)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceGetAttribute(ctypes.pointer(major), _MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.pointer(minor), _MINOR, device)
        driver.cuDeviceTotalMem_v2(ctypes.pointer(memory), device)
        gpus.append(Gpu(name.value.decode(), (major.value, minor.value), memory.value))
    return tuple(gpus)


def jetson_linux_release() -> int | None:
    """Such as 35 for JetPack 5, and 36 for JetPack 6. A container may not have the file."""
    with suppress(OSError):
        if match := re.match(rb"# R(\d+)", TEGRA_RELEASE.read_bytes()):
            return int(match[1])
    return None


def installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # its parent package is missing
        return False


def installed_distributions() -> set[str]:
    """Their names, as pip writes them."""
    from importlib.metadata import distributions

    return {str(one.name).lower().replace("_", "-") for one in distributions()}


def tensorrt_package() -> str | None:
    return next(filter(installed, PACKAGES), None)


def module_version(module: str) -> str:
    """Imports the module, and so raises whatever that does."""
    return str(importlib.import_module(module).__version__)


def release(version: str) -> tuple[int, ...]:
    """The major and minor numbers."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
