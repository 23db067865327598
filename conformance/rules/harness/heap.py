"""Measures the C heap and Python's own, to find leaks that no weak reference can reach."""

from __future__ import annotations

import ctypes
import gc
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

_ROUNDS = (32, 128, 512, 2048)
_LEAST_BYTES = 16  # half of the smallest block that glibc hands out
_LONGEST_ROUND = 2.0  # seconds. The next round would take four times that, and near the limit of a check


class _MallocInfo(ctypes.Structure):
    _fields_ = (("counters", ctypes.c_size_t * 10),)


def bytes_in_use() -> int | None:
    """What `malloc` has handed out, or None if the C library does not tell."""
    if _mallinfo() is None:
        return None
    counters = _mallinfo()().counters
    mapped, allocated = counters[4], counters[7]
    return int(mapped + allocated)


def steady_growth(repeat: Callable[[int], object]) -> str | None:
    """Says which heap grows in step with the count that `repeat` is given, if one does.

    A cache fills up and noise does not scale, so each round is longer, and all of them must show growth.
    """
    repeat(2)
    finding = None
    for count in _ROUNDS:
        started, before = time.monotonic(), _usage()
        repeat(count)
        size, objects = ((after - earlier) / count for earlier, after in zip(before, _usage(), strict=True))
        if size < _LEAST_BYTES and objects < 0.5:
            return None
        finding = "Python objects pile up" if objects >= 0.5 else "the C heap grows with each call"
        if count > _ROUNDS[0] and time.monotonic() - started > _LONGEST_ROUND:
            break
    return finding


def _usage() -> tuple[int, int]:
    gc.collect()
    return bytes_in_use() or 0, sys.getallocatedblocks()


@cache
def _mallinfo() -> Any:
    function = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if function is not None:
        function.restype = _MallocInfo
    return function
