"""What users have without yolotrt: a plain ONNX export's engine, and the usual code round it."""

from __future__ import annotations

from contextlib import ExitStack

import cv2
import numpy as np
from cuda.bindings import driver

from yolotrt import Detections
from yolotrt.darknet.model import Model
from yolotrt.export import export_onnx
from yolotrt.runtimes import cache
from yolotrt.runtimes.gpu.driver import Context, capture, check, new_stream
from yolotrt.runtimes.gpu.memory import DeviceMemory, HostMemory
from yolotrt.runtimes.gpu.tensorrt import build, versions
from yolotrt.runtimes.gpu.tensorrt.build_process import Job
from yolotrt.runtimes.gpu.tensorrt.engine import TensorRtEngine
from yolotrt.vision.postprocess import Postprocessor


def plain_plan(model: Model, precision: str, batch: int) -> bytes:
    shapes = {"size": (model.spec.width, model.spec.height), "batch": batch}
    label = f"plain {model.spec}, {precision}, batch {batch}"

    def make() -> dict[str, bytes]:
        job = Job(
            export_onnx(model, batch=batch, precision=precision).SerializeToString(), precision
        )
        return {"plan": build.build_plan(job, label, len(model.network.layers), shapes)}

    key = {"kind": "plain", "label": label, "weights": model.weights_sha256, **versions.platform(0)}
    return cache.cached({**key, "level": versions.optimization_level()}, label, make)["plan"]


class Plain(ExitStack):
    """The plain engine, replayed as a CUDA graph, which is its best case. One thread at a time."""

    def __init__(self, model: Model, precision: str, batch: int = 1) -> None:
        super().__init__()
        plan, context = plain_plan(model, precision, batch), Context(0)
        self.callback(context.close)
        with context:
            engine, stream = TensorRtEngine(context, plan, {}), new_stream(context)
            self._gpu = {
                n: DeviceMemory(context, b.nbytes).address for n, b in engine.bindings.items()
            }
            self._graph = capture(context, stream, engine.bind(self._gpu, stream))
            self._host = {
                name: HostMemory(context, b.nbytes).bytes.view(np.float32).reshape(b.shape)
                for name, b in engine.bindings.items()
            }
        self._context, self._stream = context, stream
        self._spec, self._postprocess = model.spec, Postprocessor(model.spec)

    def fill(self, pictures: list[np.ndarray]) -> None:
        """Resize on the host, into pinned floats, and upload them."""
        for slot, tensor in enumerate(host := self._host["input"]):
            resized = cv2.resize(
                pictures[slot % len(pictures)], (self._spec.width, self._spec.height)
            )
            np.multiply(resized.transpose(2, 0, 1)[::-1], np.float32(1 / 255), out=tensor)
        with self._context:
            check(driver.cuMemcpyHtoDAsync(self._gpu["input"], host, host.nbytes, self._stream))

    def bare(self, _: object = None) -> None:
        """The engine alone, with no copy before or after."""
        with self._context:
            check(driver.cuGraphLaunch(self._graph, self._stream))
            check(driver.cuStreamSynchronize(self._stream))

    def conventional(self, picture: np.ndarray, conf: float = 0.5) -> Detections:
        """It is given yolotrt's own vectorised decoding and NMS."""
        self.fill([picture])
        heads = {name: array for name, array in self._host.items() if name != "input"}
        with self._context:
            check(driver.cuGraphLaunch(self._graph, self._stream))
            for name, head in heads.items():
                check(driver.cuMemcpyDtoHAsync(head, self._gpu[name], head.nbytes, self._stream))
            check(driver.cuStreamSynchronize(self._stream))
        outputs = [heads[f"layer{head.layer}"][0] for head in self._spec.heads]
        return self._postprocess.from_heads(outputs, picture.shape[1::-1], conf, 0.45)
