"""A GPU runtime that trusts no engine until it has passed the self-check."""

from __future__ import annotations

import json
import threading

from yolotrt.darknet.spec import Spec
from yolotrt.runtimes.base import Compiler, Parts
from yolotrt.runtimes.gpu.kernels import DETAILS
from yolotrt.runtimes.gpu.runtime import GpuRuntime
from yolotrt.runtimes.gpu.selfcheck import REFERENCE, check_once


class CheckedRuntime(GpuRuntime):
    """Checks each batch size as it is loaded, if the parts include a `REFERENCE`."""

    def __init__(self, spec: Spec, parts: Parts, device: int, more: Compiler | None) -> None:
        self._reference = parts.get(REFERENCE)
        self._identities: dict[int, str] = {}
        self._passed: set[int] = set()
        self._checking = threading.Lock()
        self._first_identity = _identity(parts)

        def noting_identity(batch: int) -> Parts:
            assert more
            self._identities[batch] = _identity(compiled := more(batch))
            return compiled

        super().__init__(spec, parts, device, more and noting_identity)

    def prepare(self, batch: int) -> int:
        super().prepare(batch)
        with self._checking:
            if self._reference and batch not in self._passed:
                identity = self._identities.get(batch, self._first_identity)
                check_once(self, self._reference, batch, identity)
                self._passed.add(batch)
        return batch


def _identity(parts: Parts) -> str:
    return str(json.loads(parts[DETAILS]).get("identity", ""))
