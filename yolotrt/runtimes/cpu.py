"""ONNX Runtime on the CPU. It imitates FP16 and INT8, for their rounding and not for speed."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array
from yolotrt.darknet.precision import Precision
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import Compiler, NetworkInput, Parts, Runtime, Trace, closed_error
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.pictures import read_picture
from yolotrt.vision.postprocess import Candidates, find_candidates

_GRAPH = "model.onnx"
_SESSIONS: weakref.WeakSet[Any] = weakref.WeakSet()


def _keep_sessions_for_ever() -> None:
    """A forked child has none of a session's threads, so freeing it there would wait for ever."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_sessions_for_ever)


def thread_limit() -> int:
    """The threads that $OMP_NUM_THREADS or the CPU affinity allows, or 0 for every core."""
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(threads)
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < (os.cpu_count() or 1):
        return len(os.sched_getaffinity(0))
    return 0


def open_session(graph: bytes | str) -> Any:
    """An `InferenceSession` on the CPU, for a serialised graph or the path of one."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = thread_limit()
    # Its own INT8 kernels round differently from TensorRT's.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    _SESSIONS.add(session)
    return session


class Session:
    """An ONNX graph of one input, run on one picture's tensor."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        self._input = self._session.get_inputs()[0].name

    def __call__(self, tensor: Array) -> list[Array]:
        try:
            return [output[0] for output in self._session.run(None, {self._input: tensor[None]})]
        except Exception as error:
            if "alloc" not in str(error):
                raise
            raise YoloTrtError("out of memory while running the model; lower --size") from error


def _export(model: Model, precision: Precision, outputs: Sequence[int] | None = None) -> bytes:
    from yolotrt.export import export_onnx

    graph = export_onnx(model, precision=precision.name, scales=precision.scales, outputs=outputs)
    return bytes(graph.SerializeToString())


class _Staged(NamedTuple):
    tensor: Array
    size: tuple[int, int]

    @property
    def nbytes(self) -> int:
        return self.tensor.nbytes


class CpuRuntime(Runtime):
    name = "cpu"
    stage_names = ("letterbox", "network")

    @staticmethod
    def target(device: int) -> dict[str, str]:
        return {}

    @staticmethod
    def compile(model: Model, precision: Precision, device: int, batch: int) -> Parts:
        return {_GRAPH: _export(model, precision)}

    @staticmethod
    def trace(model: Model, precision: Precision, device: int, picture: Any) -> Trace:
        is_tensor = getattr(picture, "dtype", None) == np.float32
        tensor = picture if is_tensor else network_input(picture, model.spec)
        outputs = Session(_export(model, precision, range(len(model.network.layers))))(tensor)
        return Trace(tensor, {i: np.asarray(x, np.float32) for i, x in enumerate(outputs)}, "cpu")

    def __init__(self, spec: Spec, parts: Parts, device: int, more: Compiler | None) -> None:
        self.spec = spec
        self._session: Session | None = Session(parts[_GRAPH])

    def stage(self, picture: Any) -> _Staged:
        if isinstance(picture, NetworkInput):
            return _Staged(picture.tensor, (self.spec.width, self.spec.height))
        if hasattr(picture, "__cuda_array_interface__"):
            raise YoloTrtError("a picture on the GPU needs runtime='tensorrt', and this is 'cpu'")
        pixels = read_picture(picture, grey=self.spec.channels == 1)
        return _Staged(network_input(pixels, self.spec), (pixels.shape[1], pixels.shape[0]))

    def run(self, staged: Sequence[Any], logit_threshold: float, batch: int) -> Candidates:
        ((tensor, size),) = staged
        session = self._session
        if session is None:
            raise closed_error()
        return find_candidates(self.spec, session(tensor), size, logit_threshold)

    def close(self) -> None:
        self._session = None
