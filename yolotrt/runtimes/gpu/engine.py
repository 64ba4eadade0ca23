"""What runs the layers between our preprocessing and postprocessing kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from yolotrt.runtimes.gpu.kernels import Binding


class Engine(Protocol):
    """A network for one batch size, loaded into a context, which owns what it allocates."""

    @property
    def bindings(self) -> Mapping[str, Binding]:
        """Its input and outputs, by name."""

    def bind(self, addresses: Mapping[str, int], stream: Any) -> Callable[[], None]:
        """A new execution context on these buffers, as the function that enqueues one run.

        That function is called once while the stream is captured as a CUDA graph.
        """
