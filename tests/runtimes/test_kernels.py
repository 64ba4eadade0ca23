"""NVRTC compiles every kernel, which needs no GPU. With --slow, for every architecture."""

import json

import numpy as np
import onnx
import pytest

from tests.support import ROOT
from yolotrt import YoloTrtError
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes import cache
from yolotrt.runtimes.gpu import compiler, kernels, machine, requirements
from yolotrt.runtimes.gpu.preprocessing import Preprocessing
from yolotrt.runtimes.gpu.tensorrt import planning

WIDE_STEM = """
[net]
width=64
height=64
channels=3
[convolutional]
filters=64
size=3
stride=2
pad=1
activation=leaky
[convolutional]
filters=6
size=1
activation=linear
[yolo]
classes=1
anchors=10,10
"""
CFGS = {"wide stem": WIDE_STEM, "darknet-53": (ROOT / "tests/goldens/front.cfg").read_text("utf-8")}
OTHERS = [(6, 1), (7, 0), (7, 5), (8, 0), (8, 7), (8, 9), (9, 0), (12, 0)]
CAPABILITIES = [(8, 6), *(pytest.param(one, marks=pytest.mark.slow) for one in OTHERS)]


def need_nvrtc(capability):
    if not compiler.find_nvrtc(capability):
        pytest.skip(f"needs an NVRTC for {capability}")


def kernel_source(model, precision, capability, fused):
    """With the types and layouts that the engine's graph declares."""
    job, parts = planning.prepare(model, precision, 2, machine.Gpu("", capability, 0), fused=fused)
    graph, details = onnx.load_from_string(job.graph).graph, json.loads(parts[kernels.DETAILS])
    source, *heads = (
        kernels.Binding(
            tensor.name,
            np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)),
            tuple(side.dim_value for side in tensor.type.tensor_type.shape.dim),
            tensor.name in details["layouts"],
        )
        for tensor in (*graph.input, *graph.output)
    )
    before = Preprocessing(*details["preprocessing"])
    after = kernels.Postprocessing(*details["postprocessing"])
    return kernels.source(model.spec, before, after, source, heads)


@pytest.mark.parametrize("capability", CAPABILITIES, ids="sm_{0[0]}{0[1]}".format)
@pytest.mark.parametrize(
    ("name", "precision", "fused"),
    [
        ("wide stem", "fp16", True),
        ("wide stem", "fp16", False),
        ("darknet-53", "fp32", True),
        ("darknet-53", "fp16", True),
        pytest.param("darknet-53", "int8", True, marks=pytest.mark.slow),
    ],
)
def test_the_kernels_around_an_engine_compile(name, precision, fused, capability, tmp_path):
    need_nvrtc(capability)
    (cfg := tmp_path / "model.cfg").write_text(CFGS[name])
    write_weights(read_cfg(cfg), cfg.with_suffix(".weights"))
    scales = Scales(dict.fromkeys(range(20), 8.0)) if precision == "int8" else None
    text = kernel_source(load_model(cfg), Precision(precision, scales), capability, fused)
    assert compiler.machine_code(text, capability).startswith(b"\x7fELF")


@pytest.mark.parametrize("capability", CAPABILITIES, ids="sm_{0[0]}{0[1]}".format)
def test_the_cuda_runtimes_kernels_compile(capability):
    if capability < requirements.CUDA_RUNTIME_CAPABILITY:
        pytest.skip("the cuda runtime does not run on it")
    need_nvrtc(capability)
    from yolotrt.runtimes.gpu.cuda.runtime import source

    assert compiler.machine_code(source(["leaky", "mish"]), capability).startswith(b"\x7fELF")


def test_another_nvrtc_compiles_again(monkeypatch, tmp_path):
    need_nvrtc((8, 6))
    monkeypatch.setenv("YOLOTRT_CACHE", str(tmp_path))
    for version in [(12, 0), (12, 0), (12, 1)]:
        monkeypatch.setattr(compiler.find_nvrtc((8, 6)), "version", version)
        compiler.machine_code("__global__ void nothing() {}", (8, 6))
    assert len(cache.entries()) == 2


def test_a_cuda_12_driver_gets_nvrtc_12_even_with_13_loaded(monkeypatch):
    if {nvrtc.version[0] for nvrtc in compiler.installed_compilers()} != {12, 13}:
        pytest.skip("needs both NVRTC 12 and 13")
    monkeypatch.setattr(machine, "driver_version", lambda: (12, 4))
    nvrtc = compiler.find_nvrtc.__wrapped__((8, 6))
    assert nvrtc.version[0] == 12
    assert nvrtc.compile("__global__ void nothing() {}", "sm_86").startswith(b"\x7fELF")


def test_a_compiler_error_is_one_line_in_its_own_words():
    need_nvrtc((8, 6))
    with pytest.raises(YoloTrtError, match=r'^NVRTC cannot compile for sm_86: .*"junk".*$'):
        compiler.machine_code("int x = junk;", (8, 6))
