"""The end-to-end graphs on TensorRT, through its own API, as a user would call it."""

import importlib
from contextlib import ExitStack

import numpy as np
import pytest

from tests.export.conftest import after_nms, detections_in
from tests.networks.kinds import FOLDER
from tests.networks.parity import assert_same_detections
from yolotrt.export import export_onnx
from yolotrt.regression.golden import read_golden
from yolotrt.runtimes.gpu.machine import tensorrt_package
from yolotrt.vision.pictures import read_picture

GRAPHS = [
    pytest.param("sampling", False, id="letterbox"),
    pytest.param("softmax", True, id="plain-nms"),
    pytest.param("sampling", True, id="distance-nms"),
]


def build(trt, logger, graph, smallest, largest):
    builder = trt.Builder(logger)
    old = trt.__name__ == "tensorrt" and trt.__version__.startswith("8.")
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH) if old else 0
    network, config = builder.create_network(flags), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    parsed = parser.parse(graph.SerializeToString())
    assert parsed, [str(parser.get_error(number)) for number in range(parser.num_errors)]
    profile = builder.create_optimization_profile()
    profile.set_shape("picture", smallest, largest, largest)
    config.add_optimization_profile(profile)
    config.builder_optimization_level = 0
    if trt.__name__ == "tensorrt":
        config.clear_flag(trt.BuilderFlag.TF32)
    if old:  # without cuBLAS and cuDNN, as in later versions
        sources = (trt.TacticSource.EDGE_MASK_CONVOLUTIONS, trt.TacticSource.JIT_CONVOLUTIONS)
        config.set_tactic_sources(sum(1 << int(source) for source in sources))
    plan = builder.build_serialized_network(network, config)
    assert plan, "the build failed; TensorRT's log is on standard error"
    return plan


def execute(trt, engine, picture):
    from cuda.bindings import driver

    def checked(result):
        assert result[0] == driver.CUresult.CUDA_SUCCESS, result[0]
        return result[-1]

    context, batch = engine.create_execution_context(), np.ascontiguousarray(picture[None])
    assert context.set_input_shape("picture", batch.shape)
    outputs, addresses = {}, {}
    for name in {engine.get_tensor_name(n) for n in range(engine.num_io_tensors)} - {"picture"}:
        dtype = np.float32 if engine.get_tensor_dtype(name) == trt.float32 else np.int32
        outputs[name] = np.empty(tuple(context.get_tensor_shape(name)), dtype)
    with ExitStack() as stack:
        for name, array in {"picture": batch, **outputs}.items():
            addresses[name] = checked(driver.cuMemAlloc(array.nbytes))
            stack.callback(driver.cuMemFree, addresses[name])
            context.set_tensor_address(name, int(addresses[name]))
        checked(driver.cuMemcpyHtoD(addresses["picture"], batch, batch.nbytes))
        assert context.execute_async_v3(0)
        checked(driver.cuCtxSynchronize())
        for name, array in outputs.items():  # an array of one number would be taken for an address
            checked(driver.cuMemcpyDtoH(array.ctypes.data, addresses[name], array.nbytes))
    return outputs


@pytest.fixture
def cuda_context():
    from yolotrt.runtimes.gpu.driver import Context

    with Context(0) as context:
        yield
    context.close()


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "nms"), GRAPHS)
def test_the_engine_gives_darknets_detections(name, nms, models, cuda_context):
    trt = importlib.import_module(tensorrt_package())
    model, golden = models[name], read_golden(FOLDER / f"{name}.json")
    beta, logger = model.spec.nms_beta, trt.Logger(trt.Logger.WARNING)
    graph = export_onnx(model, end_to_end=True, nms=nms, conf=golden.conf if nms else None)
    plan = build(trt, logger, graph, (1, 1, 1, 3), (1, 1080, 1920, 3))
    print(f"TensorRT {trt.__version__} built {plan.nbytes:,} bytes", flush=True)
    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(plan)
    for case in golden.pictures:
        picture = read_picture(case.path)
        outputs = execute(trt, engine, picture)
        if nms:
            found = detections_in(outputs, picture, golden.names)
        else:
            found = after_nms(outputs, picture, golden.names, golden.conf, golden.iou, beta)
        print("TensorRT:", found, "\nDarknet:", case.detections, flush=True)
        assert_same_detections(found, case.detections, golden.conf, golden.iou, beta)


@pytest.mark.skipif(tensorrt_package() != "tensorrt_rtx", reason="needs TensorRT-RTX")
@pytest.mark.parametrize(("name", "nms"), [*GRAPHS, pytest.param("merging", False, id="stretch")])
def test_tensorrt_rtx_builds_it_for_a_range_of_sizes(name, nms, models):
    import tensorrt_rtx as trt

    graph = export_onnx(models[name], end_to_end=True, nms=nms)
    assert build(trt, trt.Logger(trt.Logger.ERROR), graph, (1, 1, 1, 3), (1, 2160, 3840, 3)).nbytes
