"""What a runtime provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array
from yolotrt.darknet.precision import Precision
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.vision.postprocess import Candidates

WIDEST = 32

Parts = Mapping[str, bytes]
"""A compiled model, as named files."""
Compiler = Callable[[int], Parts]
"""Gives the parts for a batch size."""


class Trace(NamedTuple):
    """The network's input and every layer's output, as float32 (C, H, W)."""

    input: Array
    layers: dict[int, Array]
    runtime: str


class NetworkInput(NamedTuple):
    """A float32 (C, H, W) tensor, which a runtime takes as it is, in place of a picture."""

    tensor: Array


class Staged(Protocol):
    """A picture that is ready for `Runtime.run`."""

    @property
    def nbytes(self) -> int: ...


class RuntimeFailure(YoloTrtError):
    """The runtime cannot go on, as when the GPU's memory runs out. No picture is to blame."""


def closed_error() -> YoloTrtError:
    return RuntimeFailure("the Detector is closed; make a new one")


class Runtime(ABC):
    """Runs one model on pictures, from any number of threads."""

    name: ClassVar[str]
    stage_names: ClassVar[tuple[str, str]]
    """What `stage` and `run` spend their time on."""
    spec: Spec
    gpu: int | None = None
    """The number of the GPU that it runs on."""
    gpu_memory = 0
    """All the bytes of that GPU."""

    @staticmethod
    @abstractmethod
    def target(device: int) -> dict[str, str]:
        """What compiled parts depend on, beside the model."""

    @staticmethod
    @abstractmethod
    def compile(model: Model, precision: Precision, device: int, batch: int) -> Parts: ...

    @staticmethod
    @abstractmethod
    def trace(model: Model, precision: Precision, device: int, picture: Any) -> Trace:
        """`picture` may also be a float32 network input."""

    @abstractmethod
    def __init__(self, spec: Spec, parts: Parts, device: int, more: Compiler | None) -> None:
        """`parts` include those for a batch of 1."""

    @abstractmethod
    def stage(self, picture: Any) -> Staged:
        """Decode a picture, and copy it to where `run` needs it."""

    @abstractmethod
    def run(self, staged: Sequence[Any], logit_threshold: float, batch: int) -> Candidates:
        """Run at most `batch` staged pictures, `batch` being 1 or a result of `prepare`."""

    def run_one(self, picture: Any, logit_threshold: float) -> Candidates:
        return self.run([self.stage(picture)], logit_threshold, 1)

    def adopt_thread(self) -> None:  # noqa: B027
        """Take note that the calling thread works for this runtime alone."""

    def widest_batch(self, most: int = WIDEST) -> int:
        """The batch size for long jobs. It depends on the model and the hardware alone.

        A built file has its own, which may be more than `most`.
        """
        return 1

    def prepare(self, batch: int) -> int:
        """Get ready for batches of this size. Gives the size to use, which is 1 on the CPU."""
        return 1

    def prepare_for_video(self, batch: int) -> None:  # noqa: B027
        """Do now what cannot be done beside the GPU's decoders, for a result of `prepare`."""

    def depth(self, batch: int) -> int:
        """How many runs are worth having under way at once."""
        return 1

    def memory(self) -> dict[str, int]:
        """Bytes in use on each device other than the host."""
        return {}

    @abstractmethod
    def close(self) -> None: ...
