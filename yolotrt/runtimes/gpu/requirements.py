"""What each GPU runtime needs of a machine. `doctor` and `--runtime auto` both ask here."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from yolotrt.runtimes.gpu import compiler, machine
from yolotrt.runtimes.gpu.machine import Gpu, release


class Generation(NamedTuple):
    """GPUs from a compute capability up, and the software that runs them."""

    capability: tuple[int, int]
    newest_cuda: int
    first_tensorrt: tuple[int, int]
    last_tensorrt: tuple[int, int] | None = None
    last_wheel: str = ""
    """The newest TensorRT on PyPI for it, if later ones left it out."""
    last_python: tuple[int, int] | None = None
    """That this wheel is made for."""


GENERATIONS = (
    Generation((10, 0), 13, (10, 8)),  # Blackwell
    Generation((7, 5), 13, (8, 6)),  # Turing to Hopper
    Generation((7, 0), 12, (8, 6), (10, 4), "tensorrt-cu12==10.4.0", (3, 12)),  # Volta
    Generation((6, 0), 12, (8, 6), (8, 6), "tensorrt==8.6.1.post1", (3, 11)),  # Pascal
)
RTX_CAPABILITIES = ((7, 5), (8, 0), (8, 6), (8, 9), (12, 0), (12, 1))
CUDA_RUNTIME_CAPABILITY = (8, 0)

_WHEELS = {
    12: {"bindings": "cuda-bindings==12.9.*", "NVRTC": "nvidia-cuda-nvrtc-cu12==12.9.*"},
    13: {"bindings": "cuda-bindings==13.*", "NVRTC": "nvidia-cuda-nvrtc==13.*"},
}
_JETPACK_6 = 36
"""Its release of Jetson Linux."""


class Fault(NamedTuple):
    """With nothing to install, the text itself says what can be done."""

    text: str
    install: str = ""
    uninstall: Sequence[str] = ()


class Setup(NamedTuple):
    gpu: Gpu
    generation: Generation
    driver: int
    """The newest major version of CUDA that the driver runs."""

    @property
    def cuda(self) -> int:
        """The major version to install."""
        return min(self.driver, self.generation.newest_cuda)


def _bindings(setup: Setup) -> Fault | None:
    wheel = _WHEELS[setup.cuda]["bindings"]
    try:
        version = machine.module_version("cuda.bindings")
    except ImportError:
        return Fault("cuda-bindings is not installed", wheel)
    if release(version)[0] > setup.driver:
        return Fault(f"cuda-bindings {version} is too new for a CUDA {setup.driver} driver", wheel)
    return None


def _nvrtc(setup: Setup) -> Fault | None:
    if compiler.find_nvrtc(setup.gpu.capability):
        return None
    text = "NVRTC is not installed"
    if other := next(compiler.installed_compilers(), None):
        text = "NVRTC {}.{} ".format(*other.version)
        if other.version[0] > setup.driver:
            text += f"is too new for a CUDA {setup.driver} driver"
        else:
            text += "does not compile for this GPU"
    return Fault(text, _WHEELS[setup.cuda]["NVRTC"])


def _tensorrt(setup: Setup) -> Fault | None:
    if (text := _why_tensorrt_fails(setup)) is None:
        return None
    generation = setup.generation
    if setup.gpu.is_jetson:
        return Fault(
            f"{text}; on a Jetson it comes from JetPack (sudo apt install nvidia-jetpack), not from"
            " pip, so use the system's Python and `python3 -m venv --system-site-packages`"
        )
    if generation.last_python and sys.version_info[:2] > generation.last_python:
        return Fault(
            "{}; this GPU needs {}, and so Python {}.{} or earlier".format(
                text, generation.last_wheel, *generation.last_python
            )
        )
    if generation.last_tensorrt == (8, 6) and sys.platform == "win32":
        return Fault(f"{text}; this GPU needs TensorRT 8.6, from NVIDIA's zip file for Windows")
    # Wheels for different CUDAs share their folders, so pip cannot put one over another.
    names = machine.installed_distributions()
    ours = [n for n in names if n.startswith("tensorrt") and "rtx" not in n and "lean" not in n]
    return Fault(text, generation.last_wheel or f"tensorrt-cu{setup.cuda}", sorted(ours))


def _why_tensorrt_fails(setup: Setup) -> str | None:
    if (package := machine.tensorrt_package()) is None:
        return "TensorRT is not installed"
    name = "TensorRT-RTX" if package == "tensorrt_rtx" else "TensorRT"
    if setup.driver < 13 and f"{name.lower()}-cu13-libs" in machine.installed_distributions():
        return f"{name} is built for CUDA 13, and the driver is for CUDA {setup.driver}"
    if package == "tensorrt_rtx" and setup.gpu.capability not in RTX_CAPABILITIES:
        return "TensorRT-RTX does not support this GPU"
    try:
        version = machine.module_version(package)
    except (ImportError, OSError, AttributeError) as error:
        return f"{name} does not load ({error})"
    first, last = setup.generation.first_tensorrt, setup.generation.last_tensorrt
    if package == "tensorrt" and release(version) < first:
        return "TensorRT {} is too old: this GPU needs {}.{} or later".format(version, *first)
    if package == "tensorrt" and last and release(version) > last:
        return "TensorRT {} has dropped this GPU: {}.{} was the last".format(version, *last)
    return None


def _tensor_cores(setup: Setup) -> Fault | None:
    if setup.gpu.capability >= CUDA_RUNTIME_CAPABILITY:
        return None
    return Fault("it needs compute capability {}.{} or later".format(*CUDA_RUNTIME_CAPABILITY))


NEEDS: dict[str, tuple[Callable[[Setup], Fault | None], ...]] = {
    "tensorrt": (_tensorrt, _bindings, _nvrtc),
    "cuda": (_tensor_cores, _bindings, _nvrtc),
}
"""By runtime, in the order in which `auto` tries them."""


def why_not(runtime: str, device: int = 0) -> str | None:
    """Why a GPU runtime cannot run on this GPU, with the remedy; None if it can."""
    gpus, driver = machine.find_gpus(), machine.driver_version()
    if not (gpus and driver):
        cause = "the driver sees none" if driver else "no NVIDIA driver is installed"
        name = "TensorRT" if runtime == "tensorrt" else f"--runtime {runtime}"
        return f"{name} needs an NVIDIA GPU, and {cause}; use --runtime cpu"
    if device >= len(gpus):
        return f"there is no GPU {device}; the devices here are 0 to {len(gpus) - 1}"
    gpu = gpus[device]
    return (reason := _why_not_on(runtime, gpu, driver)) and f"on {gpu}, {reason}"


def _why_not_on(runtime: str, gpu: Gpu, driver: tuple[int, int]) -> str | None:
    if gpu.is_jetson and gpu.capability < (8, 7):
        return "JetPack ends before 6, the first whose CUDA and TensorRT will do; use --runtime cpu"
    if gpu.is_jetson and (driver < (12, 0) or (machine.jetson_linux_release() or 99) < _JETPACK_6):
        return "JetPack 5 cannot work, as its TensorRT is 8.5, for Python 3.8; flash JetPack 6 or 7"
    generation = next((one for one in GENERATIONS if gpu.capability >= one.capability), None)
    if generation is None:
        return "no TensorRT from 8.6 on can run; use --runtime cpu"
    if driver < (12, 0):
        return "the driver is for CUDA {}.{}; update it to one for CUDA 12 or later".format(*driver)
    setup = Setup(gpu, generation, driver[0])
    faults = [fault for need in NEEDS[runtime] if (fault := need(setup))]
    if runtime == "cuda" and faults and not faults[0].install:
        return faults[0].text  # no installation would help
    text = "; ".join(fault.text for fault in faults)
    commands = []
    if removed := [name for fault in faults for name in fault.uninstall]:
        commands.append(f"pip uninstall -y {' '.join(removed)}")
    if added := [f'"{f.install}"' if "*" in f.install else f.install for f in faults if f.install]:
        commands.append(f"pip install {' '.join(added)}")
    return f"{text}; run: {', then: '.join(commands)}" if commands else text or None
