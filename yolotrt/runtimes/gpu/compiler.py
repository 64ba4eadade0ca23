"""Compiles CUDA source with NVRTC, through the cache.

NVRTC is called through ctypes because cuda-bindings always takes the newest one that it finds,
such as PyTorch's, and a CUDA 12 driver cannot load what NVRTC 13 compiles.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.gpu import machine


class Nvrtc:
    def __init__(self, path: str) -> None:
        self._library = library = ctypes.CDLL(path)
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        library.nvrtcGetSupportedArchs(architectures := (ctypes.c_int * count.value)())
        self.version = major.value, minor.value
        self.capabilities = [divmod(number, 10) for number in architectures]

    def compile(self, text: str, architecture: str) -> bytes:
        library, program, size = self._library, ctypes.c_void_p(), ctypes.c_size_t()
        source = (text.encode(), b"kernels.cu")
        library.nvrtcCreateProgram(ctypes.byref(program), *source, 0, None, None)
        try:
            options = (f"--gpu-architecture={architecture}".encode(), b"--std=c++17")
            failed = library.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options))
            kind = "ProgramLog" if failed else "CUBIN"
            library[f"nvrtcGet{kind}Size"](program, ctypes.byref(size))
            library[f"nvrtcGet{kind}"](program, result := ctypes.create_string_buffer(size.value))
        finally:
            library.nvrtcDestroyProgram(ctypes.byref(program))
        if failed:
            reason = " ".join(result.value.decode(errors="replace").split())
            raise YoloTrtError(f"NVRTC cannot compile for {architecture}: {reason}")
        return result.raw


def machine_code(text: str, capability: tuple[int, int]) -> bytes:
    """The cubin of this source for such a GPU."""
    # Hopper's warp-group instructions exist only in its "a" architecture.
    architecture = "sm_90a" if capability == (9, 0) else "sm_{}{}".format(*capability)
    if (nvrtc := find_nvrtc(capability)) is None:
        raise YoloTrtError(f"no NVRTC here compiles for {architecture}; run `yolotrt doctor`")
    digest = hashlib.sha256(text.encode()).hexdigest()
    key = {"kind": "kernels", "source": digest, "architecture": architecture}
    return cache.cached(
        {**key, "NVRTC": nvrtc.version},
        f"kernels for {architecture}",
        lambda: {"cubin": nvrtc.compile(text, architecture)},
    )["cubin"]


@functools.cache
def find_nvrtc(capability: tuple[int, int]) -> Nvrtc | None:
    """The first that compiles for such a GPU, and whose code this machine's driver loads."""
    driver = machine.driver_version()
    for nvrtc in installed_compilers():
        if capability in nvrtc.capabilities and (not driver or nvrtc.version[0] <= driver[0]):
            return nvrtc
    return None


def installed_compilers() -> Iterator[Nvrtc]:
    """The one that NVIDIA's own search finds, then CUDA 12's from pip or the system."""
    with suppress(ImportError, OSError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        yield Nvrtc(load_nvidia_dynamic_lib("nvrtc").abs_path)
    name, builtins_name = "libnvrtc.so.12", "libnvrtc-builtins.so.12.*"
    if sys.platform == "win32":
        name, builtins_name = "nvrtc64_120_0.dll", "nvrtc-builtins64_12*.dll"
    for folder in sys.path:
        for path in Path(folder).absolute().glob(f"nvidia/cuda_nvrtc/*/{name}"):
            with suppress(OSError):
                # NVRTC loads its built-ins by name alone, which works once they are in memory.
                for builtins in path.parent.glob(builtins_name):
                    ctypes.CDLL(str(builtins))
                yield Nvrtc(str(path))
    with suppress(OSError):
        yield Nvrtc(name)
