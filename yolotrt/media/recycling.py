"""Memory for decoded frames that is used again once nothing refers to it.

Left to itself, the allocator hands a batch of frames back to the system, and faulting those pages
in again takes longer than decoding into them.
"""

from __future__ import annotations

import math

import numpy as np

from yolotrt.vision.pictures import Pixels

_MOST_IDLE = 128
_HUGE_PAGE = 1 << 21


def _allocate(shape: tuple[int, ...]) -> Pixels:
    """Aligned, and in huge pages if it is large: NumPy asks for those from two pages up."""
    size = math.prod(shape)
    unit = _HUGE_PAGE if size > _HUGE_PAGE // 2 else 64
    memory = np.empty(size + 2 * unit, np.uint8)
    return memory[-memory.ctypes.data % unit :][:size].reshape(shape)


class _Loan:
    """The base of an array and of all its views, so it outlives them."""

    def __init__(self, memory: Pixels, idle: list[Pixels]) -> None:
        self._memory, self._idle = memory, idle
        self.__array_struct__ = memory.__array_struct__

    def __del__(self) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(self._memory)


class Recycler:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._idle: list[Pixels] = []

    def take(self) -> Pixels:
        memory = self._idle.pop() if self._idle else _allocate(self._shape)
        return np.asarray(_Loan(memory, self._idle))
