"""The TensorRT calls that run an engine. A plan here is the ONNX graph, run by ONNX Runtime."""

import ctypes
import pickle
from types import SimpleNamespace

import numpy as np
import onnxruntime

from tests.standin.driver import OutOfMemory
from yolotrt.runtimes.gpu.tensorrt.build_process import Result

_TYPES = {"tensor(float)": "FLOAT", "tensor(float16)": "HALF", "tensor(int8)": "INT8"}
_DTYPES = {"FLOAT": np.float32, "HALF": np.float16, "INT8": np.int8}
_VECTORS = {"HWC8": 8, "CHW32": 32}


def build(job, reached):
    return Result(pickle.dumps((job.graph, dict(job.layouts))), b"")


def library(driver):
    """What `import tensorrt` gives. Named `tensorrt_rtx`, it has a runtime cache too."""

    class Logger:
        INTERNAL_ERROR, ERROR, WARNING = range(3)

        def __init__(self, *_):
            pass

    def runtime(logger):
        return SimpleNamespace(deserialize_cuda_engine=lambda plan: Engine(driver, plan, logger))

    return SimpleNamespace(
        __name__="tensorrt", __version__="10.0.0", Logger=Logger, ILogger=Logger, Runtime=runtime
    )


class RuntimeCache:
    compilations = 0
    kernels = b""

    def serialize(self):
        return self.kernels

    def deserialize(self, kernels):
        self.kernels = kernels
        return True


class Engine:
    def __init__(self, driver, plan, logger):
        self._logger = logger
        graph, self.layouts = pickle.loads(plan)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        self.driver, self.session = driver, onnxruntime.InferenceSession(graph, options)
        tensors = [*self.session.get_inputs(), *self.session.get_outputs()]
        self._tensors = {tensor.name: tensor for tensor in tensors}
        self.names, self.num_io_tensors = list(self._tensors), len(tensors)

    def get_tensor_name(self, index):
        return self.names[index]

    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_dtype(self, name):
        return SimpleNamespace(name=_TYPES[self._tensors[name].type])

    def create_runtime_config(self):
        config = SimpleNamespace(create_runtime_cache=RuntimeCache)
        config.set_runtime_cache = lambda cache: setattr(config, "cache", cache)
        return config

    def create_execution_context(self, config=None):
        if config and not config.cache.kernels:
            config.cache.kernels = b"compiled"
            RuntimeCache.compilations += 1
        try:
            with self.driver.lock:  # a free runs the streams' kernels, one at a time
                self.driver.cuMemFree(self.driver.cuMemAlloc(1))
        except OutOfMemory:
            self._logger.log(
                self._logger.ERROR, "Error Code 2: OutOfMemory (no further information)"
            )
            return None
        return ExecutionContext(self)


class ExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses = engine, {}

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        self._engine.driver.enqueue(stream, self._run)
        return True

    def _memory(self, name):
        """The tensor's memory as (batch, vector, channel in the vector, height, width)."""
        engine, layout = self._engine, self._engine.layouts.get(name)
        batch, channels, height, width = engine.get_tensor_shape(name)
        channels += -channels % _VECTORS.get(layout, 1)
        inner = {None: 1, "HWC8": channels, "CHW32": 32}[layout]
        shape = (batch, channels // inner, height, width, inner)
        dtype = np.dtype(_DTYPES[engine.get_tensor_dtype(name).name])
        buffer = ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)
        memory = np.frombuffer(buffer.from_address(self._addresses[name]), dtype)
        return memory.reshape(shape).transpose(0, 1, 4, 2, 3)

    def _run(self):
        source, *outputs = self._engine.names
        tensor = self._memory(source).reshape(self._engine.get_tensor_shape(source))
        results = self._engine.session.run(None, {source: np.ascontiguousarray(tensor)})
        for name, result in zip(outputs, results, strict=True):
            memory = self._memory(name)
            padding = memory.shape[1] * memory.shape[2] - result.shape[1]
            memory[:] = np.pad(result, [(0, 0), (0, padding), (0, 0), (0, 0)]).reshape(memory.shape)
