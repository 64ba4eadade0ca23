"""A GPU runtime that trusts no engine until it has passed the self-check."""

from __future__ import annotations

import threading

from yolotrt.darknet.spec import Spec
from yolotrt.runtimes.base import Compiler, Parts
from yolotrt.runtimes.gpu.runtime import GpuRuntime
from yolotrt.runtimes.gpu.selfcheck import check_once


class CheckedRuntime(GpuRuntime):
    """Checks each batch size as it is loaded, if the parts include a `REFERENCE`."""

    def __init__(self, spec: Spec, parts: Parts, device: int, more: Compiler | None) -> None:
        self._unchecked = {int(name[:-5]): parts for name in parts if name.endswith(".plan")}
        self._checking = threading.Lock()

        def noting(batch: int) -> Parts:
            assert more
            return self._unchecked.setdefault(batch, more(batch))

        super().__init__(spec, parts, device, more and noting)

    def prepare(self, batch: int) -> int:
        super().prepare(batch)
        with self._checking:
            if parts := self._unchecked.get(batch):
                check_once(self, {n.removeprefix(f"{batch}/"): d for n, d in parts.items()}, batch)
                del self._unchecked[batch]
        return batch
