"""`doctor` and `--runtime auto` on pretended machines, behind a stand-in for the driver."""

import sys
from types import SimpleNamespace

import pytest

from yolotrt import YoloTrtError, runtimes
from yolotrt.cli import doctor
from yolotrt.cli.main import main
from yolotrt.darknet.model import load_model
from yolotrt.runtimes.gpu import compiler, machine

NVRTC_CAPABILITIES = {
    (12, 4): [(5, 2), (6, 1), (7, 0), (7, 2), (7, 5), (8, 6), (8, 7), (9, 0)],
    (12, 9): [(5, 2), (6, 1), (7, 0), (7, 2), (7, 5), (8, 6), (8, 7), (9, 0), (12, 0)],
    (13, 0): [(7, 5), (8, 6), (8, 7), (9, 0), (11, 0), (12, 0)],
}
CU13 = ["tensorrt-cu13", "tensorrt-cu13-bindings", "tensorrt-cu13-libs"]
CU12 = [name.replace("13", "12") for name in CU13]
# What each extra installs.
GPU = {"tensorrt": "11.4.0", "bindings": "13.0.1", "nvrtc": [(13, 0)], "wheels": CU13}
GPU_CU12 = {"tensorrt": "10.16.1", "bindings": "12.9.4", "nvrtc": [(12, 9)], "wheels": CU12}
CUDA = {"bindings": "13.0.1", "nvrtc": [(13, 0)]}
CUDA_CU12 = {"bindings": "12.9.4", "nvrtc": [(12, 9)]}
RTX = {**CUDA, "rtx": "1.7.1", "wheels": ["tensorrt-rtx-cu13-libs"]}


class Driver:
    """The library's calls, which write through pointers and give 0 for success."""

    def __init__(self, cuda, capabilities):
        self._version, self._capabilities = cuda[0] * 1000 + cuda[1] * 10, capabilities

    def cuInit(self, flags):
        return 0 if self._capabilities else 100

    def cuDriverGetVersion(self, version):
        version[0] = self._version

    def cuDeviceGetCount(self, count):
        count[0] = len(self._capabilities)

    def cuDeviceGet(self, device, number):
        device[0] = number

    def cuDeviceGetName(self, name, length, device):
        name.value = b"Some GPU"

    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = self._capabilities[device.value][attribute - 75]

    def cuDeviceTotalMem_v2(self, size, device):
        size[0] = 8 << 30


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    def set_up(cuda, *gpus, nvrtc=(), wheels=(), release=None, python=(3, 11), **modules):
        names = {"bindings": "cuda.bindings", "rtx": "tensorrt_rtx"}
        versions = {names.get(name, name): version for name, version in modules.items()}

        def module_version(module):
            if module not in versions:
                raise ImportError(module)
            return versions[module]

        compilers = [SimpleNamespace(version=v, capabilities=NVRTC_CAPABILITIES[v]) for v in nvrtc]
        if release:
            (tmp_path / "release").write_text(f"# R{release} (release), REVISION: 4.1")
        monkeypatch.setattr(machine, "TEGRA_RELEASE", tmp_path / "release")
        monkeypatch.setattr(machine, "_driver", lambda: cuda and Driver(cuda, gpus))
        monkeypatch.setattr(machine, "installed", versions.__contains__)
        monkeypatch.setattr(machine, "module_version", module_version)
        monkeypatch.setattr(machine, "installed_distributions", lambda: set(wheels))
        monkeypatch.setattr(compiler, "installed_compilers", lambda: iter(compilers))
        system = SimpleNamespace(version_info=python, platform="linux")
        monkeypatch.setattr("yolotrt.runtimes.gpu.requirements.sys", system)
        for name in ("_libraries", "_onnx_runtime"):
            monkeypatch.setattr(doctor, name, str)
        for name in runtimes.GPU_RUNTIMES:  # so that choosing one imports no CUDA
            module, attribute = runtimes._CLASSES[name]
            stand_in = SimpleNamespace(**{attribute: SimpleNamespace(name=name)})
            monkeypatch.setitem(sys.modules, f"yolotrt.runtimes.{module}", stand_in)
        forget()

    def forget():
        machine.find_gpus.cache_clear()
        compiler.find_nvrtc.cache_clear()

    yield set_up
    forget()


ALL_CU12 = 'tensorrt-cu12 "cuda-bindings==12.9.*" "nvidia-cuda-nvrtc-cu12==12.9.*"'
NVRTC_12 = '"nvidia-cuda-nvrtc-cu12==12.9.*"'
MACHINES = {
    # the driver's CUDA, the GPU, what is installed; the runtime, doctor's status and advice
    "gpu": ((13, 0), (9, 0), GPU, "tensorrt", 0, ""),
    "gpu-cu12": ((12, 4), (8, 6), GPU_CU12, "tensorrt", 0, ""),
    "gpu-cu12 on a later driver": ((13, 0), (8, 6), GPU_CU12, "tensorrt", 0, ""),
    "nothing": ((13, 0), (8, 6), {}, "cpu", 1, 'pip install tensorrt-cu13 "cuda-bindings==13.*"'),
    "nothing on CUDA 12": ((12, 4), (8, 6), {}, "cpu", 1, f"run: pip install {ALL_CU12}"),
    "gpu on CUDA 12": (
        *((12, 4), (8, 6), GPU, "cpu", 1),
        f"run: pip uninstall -y {' '.join(CU13)}, then: pip install {ALL_CU12}",
    ),
    "only NVRTC 13 on CUDA 12": (
        *((12, 4), (8, 6), {**GPU_CU12, "nvrtc": [(13, 0)]}, "cpu", 1),
        f"NVRTC 13.0 is too new for a CUDA 12 driver; run: pip install {NVRTC_12}",
    ),
    "both NVRTCs": ((12, 4), (8, 6), {**GPU_CU12, "nvrtc": [(13, 0), (12, 9)]}, "tensorrt", 0, ""),
    "CUDA 11": ((11, 8), (8, 6), GPU_CU12, "cpu", 1, "update it to one for CUDA 12"),
    "Maxwell": ((12, 4), (5, 2), GPU_CU12, "cpu", 1, "no TensorRT from 8.6 on"),
    "Pascal": ((13, 0), (6, 1), GPU, "cpu", 1, f"pip install tensorrt==8.6.1.post1 {NVRTC_12}"),
    "Pascal, mended": ((13, 0), (6, 1), {**CUDA_CU12, "tensorrt": "8.6.1"}, "tensorrt", 0, ""),
    "Pascal, new Python": ((12, 4), (6, 1), {"python": (3, 12)}, "cpu", 1, "3.11 or earlier"),
    "Volta": ((12, 4), (7, 0), GPU_CU12, "cpu", 1, "then: pip install tensorrt-cu12==10.4.0"),
    "Volta, mended": ((12, 4), (7, 0), {**GPU_CU12, "tensorrt": "10.4.0"}, "tensorrt", 0, ""),
    "Turing without TensorRT": ((13, 0), (7, 5), CUDA, "cpu", 1, "compute capability 8.0 or later"),
    "Blackwell, old NVRTC": (
        (12, 8),
        (12, 0),
        {**GPU_CU12, "nvrtc": [(12, 4)]},
        "cpu",
        1,
        NVRTC_12,
    ),
    "Blackwell, old TensorRT": (
        *((12, 8), (12, 0), {**GPU_CU12, "tensorrt": "10.3.0"}, "cuda", 1),
        "needs 10.8 or later",
    ),
    "cuda": ((13, 0), (8, 6), CUDA, "cuda", 0, "run: pip install tensorrt-cu13"),
    "rtx": ((13, 0), (7, 5), RTX, "tensorrt", 0, ""),
    "rtx on Hopper": ((13, 0), (9, 0), RTX, "cuda", 1, "this GPU; run: pip install tensorrt-cu13"),
    "rtx on CUDA 12": ((12, 4), (8, 6), RTX, "cpu", 1, f"run: pip install {ALL_CU12}"),
    "Xavier": ((11, 4), (7, 2), {"release": 35}, "cpu", 1, "JetPack ends before 6"),
    "JetPack 5": ((11, 4), (8, 7), {}, "cpu", 1, "JetPack 5 cannot work"),
    "JetPack 5 with CUDA 12": ((12, 2), (8, 7), {"release": 35}, "cpu", 1, "JetPack 5 cannot"),
    "JetPack 6, plain venv": ((12, 6), (8, 7), {"release": 36}, "cpu", 1, "--system-site-packages"),
    "JetPack 6": ((12, 6), (8, 7), {**CUDA_CU12, "tensorrt": "10.3.0"}, "tensorrt", 0, ""),
    "JetPack 7": ((13, 0), (11, 0), {**CUDA, "tensorrt": "10.13.3"}, "tensorrt", 0, ""),
}


@pytest.mark.parametrize("name", MACHINES)
def test_doctor_and_auto_agree_and_give_a_remedy_that_works(name, pretend, caplog, capsys):
    cuda, gpu, software, runtime, status, advice = MACHINES[name]
    pretend(cuda, gpu, **software)
    assert runtimes.choose_runtime("auto").name == runtime
    assert bool(caplog.text) == bool(status)
    assert main(["doctor"]) == status
    report = " ".join(capsys.readouterr().out.split())
    assert "Some GPU (compute capability {}.{}), 8 GiB".format(*gpu) in report
    assert f"Runtime: {runtime}" in report and advice in report
    assert not (gpu in [(7, 2), (8, 7)] and "install tensorrt" in report)
    if runtime != "tensorrt":
        with pytest.raises(YoloTrtError) as refusal:
            runtimes.choose_runtime("tensorrt")
        assert str(refusal.value) in report


@pytest.mark.parametrize(("cuda", "cause"), [(None, "no NVIDIA driver"), ((13, 0), "sees none")])
def test_no_gpu_is_quietly_the_cpu_unless_a_gpu_runtime_is_named(cuda, cause, pretend, caplog):
    pretend(cuda, **GPU)
    assert (runtimes.choose_runtime("auto").name, caplog.text) == ("cpu", "")
    assert main(["doctor"]) == 0
    for name in runtimes.GPU_RUNTIMES:
        with pytest.raises(YoloTrtError, match=f"needs an NVIDIA GPU, and .*{cause}"):
            runtimes.choose_runtime(name)


def test_auto_leaves_to_the_cpu_what_cuda_refuses(residual, pretend, caplog):
    pretend((13, 0), (8, 6), **CUDA)
    model = load_model(residual)
    assert runtimes.choose_runtime("auto", 0, model).name == "cuda"
    assert runtimes.choose_runtime("auto", 0, model, "fp16").name == "cpu"
    assert "pip install tensorrt-cu13" in caplog.text and "fp16" in caplog.text
    with pytest.raises(YoloTrtError, match="fp16"):
        runtimes.choose_runtime("cuda", 0, model, "fp16")


def test_each_gpu_is_judged_by_itself(pretend):
    pretend((13, 0), (8, 6), (6, 1), **GPU)
    assert runtimes.choose_runtime("auto", 0).name == "tensorrt"
    with pytest.raises(YoloTrtError, match="has dropped this GPU"):
        runtimes.choose_runtime("auto", 1)
    with pytest.raises(YoloTrtError, match="there is no GPU 2"):
        runtimes.choose_runtime("auto", 2)


def test_doctor_passes_here(capsys):
    assert main(["doctor"]) == 0 or machine.find_gpus()
    assert "Runtime:" in capsys.readouterr().out
