"""The GPU runtime's arrays, contexts and memory."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import DOG, ROOT, assert_same, golden_cases
from yolotrt import RGB, Detector, YoloTrtError

REAL = pytest.mark.parametrize(
    "any_gpu", [pytest.param("real", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture
def cuda(any_gpu):
    return pytest.importorskip("yolotrt.runtimes.gpu.driver")


@pytest.fixture
def context(cuda):
    context = cuda.Context(0)
    yield context
    context.close()


@pytest.fixture
def detect(residual, any_gpu):
    with Detector(residual, runtime="tensorrt", conf=0.1) as detector:
        yield detector


def allocate(context, size):
    from yolotrt.runtimes.gpu.memory import DeviceMemory

    return DeviceMemory(context, size)


def on_gpu(cuda, context, base, view=lambda array: array):
    """`view` of a copy of `base` on the GPU."""
    with context:
        memory = allocate(context, base.nbytes)
        cuda.check(cuda.driver.cuMemcpyHtoD(memory.address, base, base.nbytes))
    array = view(base)
    interface = {
        **array.__array_interface__,
        "data": (memory.address + array.ctypes.data - base.ctypes.data, False),
    }
    return SimpleNamespace(__cuda_array_interface__=interface)


def test_gpu_arrays_of_any_strides(detect, cuda, context):
    for picture, expected in golden_cases():
        arrays = [
            on_gpu(cuda, context, base.copy(), view)
            for base, view in [
                (picture, lambda p: p),
                (picture[::-1, ::-1, ::-1], lambda p: p[::-1, ::-1, ::-1]),
                (picture.transpose(2, 0, 1), lambda p: p.transpose(1, 2, 0)),
                (np.pad(picture, [(1, 2), (3, 4), (0, 1)]), lambda p: p[1:-2, 3:-4]),
            ]
        ]
        arrays.append(RGB(on_gpu(cuda, context, picture[:, :, ::-1].copy())))
        for found in [*map(detect, arrays), *detect.stream(arrays)]:
            assert_same(expected, found)
    with pytest.raises(YoloTrtError, match="float32, not uint8"):
        detect(on_gpu(cuda, context, np.zeros((8, 8, 3), np.float32)))


@REAL
def test_the_producers_stream_is_awaited(detect, cuda, context):
    picture, expected = golden_cases()[0]
    array, ready = on_gpu(cuda, context, picture * 0), on_gpu(cuda, context, picture)
    target, source = (a.__cuda_array_interface__["data"][0] for a in (array, ready))
    detect(array)
    with context:
        stream, large = cuda.new_stream(context), allocate(context, 1 << 28)
        for _ in range(100):  # keeps the stream busy well into the call below
            cuda.check(cuda.driver.cuMemsetD8Async(large.address, 0, large.size, stream))
        cuda.check(cuda.driver.cuMemcpyAsync(target, source, picture.nbytes, stream))
    array.__cuda_array_interface__["stream"] = int(stream)
    assert_same(expected, detect(array))


def test_no_context_is_left_current(detect, cuda):
    detect.batch([DOG] * 3), detect(DOG)
    assert int(cuda.check(cuda.driver.cuCtxGetCurrent())) == 0


def free_memory(cuda, context):
    with context:
        return cuda.driver.cuMemGetInfo()[1]


@pytest.mark.slow  # it needs the GPU to itself
@REAL
def test_close_frees_the_gpus_memory(residual, cuda, context):
    def use():
        with Detector(residual, runtime="tensorrt") as detect:
            detect.batch([np.zeros((600, 4000, 3), np.uint8)] * 20)
            return detect, free_memory(cuda, context)

    for _ in range(10):  # the driver's own pools grow at first
        use()
    before = free_memory(cuda, context)
    closed = [use() for _ in range(20)]
    assert max(during for _, during in closed) < before
    assert free_memory(cuda, context) >= before


@pytest.mark.slow  # it needs the GPU to itself
@REAL
def test_out_of_memory_is_an_error_that_the_process_outlives(detect, residual, cuda):
    picture, expected = golden_cases()[0]
    hog = cuda.Context(0)
    try:
        with hog:
            for size in (1 << 32, 1 << 28, 1 << 24, 1 << 21, 1 << 16):
                with pytest.raises(cuda.OutOfGpuMemoryError):
                    while True:
                        allocate(hog, size)
        with pytest.raises(YoloTrtError, match="out of GPU memory"):
            detect(np.zeros((100, 200_000, 3), np.uint8))
        with pytest.raises(YoloTrtError, match="out of GPU memory"):
            Detector(residual, runtime="tensorrt")
    finally:
        hog.close()
    assert_same(expected, detect(picture))
    assert_same(expected, Detector(residual, runtime="tensorrt", conf=0.1)(picture))


@pytest.mark.gpu
@pytest.mark.parametrize("context", ["autoinit", "own"])
def test_the_pycuda_sample(context, tiny_weights):
    pytest.importorskip("pycuda")
    command = [sys.executable, "-m", "samples.pycuda_app", DOG, context]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "dog: 56% at (129, 187, 369, 518)" in result.stdout
    assert "context unchanged: True" in result.stdout
