"""The calls that running an engine makes exist in each TensorRT whose bindings are importable."""

import ast
import inspect

import pytest

from tests.support import ROOT

SOURCE = ROOT / "yolotrt" / "runtimes" / "gpu" / "tensorrt" / "engine.py"
OWNERS = {
    "self._runtime": "Runtime",
    "self.engine": "ICudaEngine",
    "self.execution": "IExecutionContext",
}
SIGNATURES = {
    "Runtime.deserialize_cuda_engine": "uffer",
    "ICudaEngine.get_tensor_name": "index: ",
    "ICudaEngine.get_tensor_shape": "name: str)",
    "ICudaEngine.get_tensor_dtype": "name: str)",
    "IExecutionContext.set_tensor_address": "name: str, memory: ",
    "IExecutionContext.execute_async_v3": "stream_handle: ",
}


@pytest.fixture(params=["tensorrt", "tensorrt_rtx", "tensorrt_lean_bindings"])
def trt(request):
    if request.param == "tensorrt_lean_bindings":
        pytest.importorskip("tensorrt_lean_libs")
    return pytest.importorskip(request.param)


def test_every_name_used_exists(trt):
    used = {
        (OWNERS[ast.unparse(node.value)], node.attr)
        for node in ast.walk(ast.parse(SOURCE.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in OWNERS
    }
    assert {tuple(name.split(".")) for name in SIGNATURES} < used
    missing = {name for owner, name in used if not hasattr(getattr(trt, owner), name)}
    assert missing <= (set() if trt.__name__ == "tensorrt_rtx" else {"create_runtime_config"})


def test_the_calls_take_our_arguments(trt):
    for name, arguments in SIGNATURES.items():
        owner, method = name.split(".")
        assert arguments in inspect.getdoc(getattr(getattr(trt, owner), method)), name


def test_types_have_the_names_that_we_look_up(trt):
    assert {"FLOAT", "HALF", "INT8"} <= set(trt.DataType.__members__)
