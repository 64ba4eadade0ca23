"""Compiles CUDA source with NVRTC, through the cache."""

from __future__ import annotations

import hashlib
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.gpu.machine import install_command


def machine_code(text: str, capability: tuple[int, int]) -> bytes:
    # Hopper's warp-group instructions exist only in its "a" architecture.
    architecture = "sm_90a" if capability == (9, 0) else "sm_{}{}".format(*capability)
    digest = hashlib.sha256(text.encode()).hexdigest()
    key = {"kind": "kernels", "source": digest, "architecture": architecture}
    key["NVRTC"] = compiler_version()
    label = f"kernels for {architecture}"
    return cache.cached(key, label, lambda: {"cubin": _compile(text, architecture)})["cubin"]


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise YoloTrtError(f"NVRTC is not installed; run: {install_command()}") from error
    return nvrtc


def compiler_version() -> str:
    return "{1}.{2}".format(*_nvrtc().nvrtcVersion())


def _compile(text: str, architecture: str) -> bytes:
    nvrtc = _nvrtc()
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernels.cu", 0, [], [])
    try:
        options = [f"--gpu-architecture={architecture}".encode(), b"--std=c++17"]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        kind = "ProgramLog" if int(failed) else "CUBIN"
        result = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(program, result)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if int(failed):
        reason = " ".join(result.decode(errors="replace").rstrip("\0").split())
        raise YoloTrtError(f"NVRTC cannot compile for {architecture}: {reason}")
    return bytes(result)
