"""Maps, fences and recycles the blocks."""

from __future__ import annotations

import ctypes
import mmap
import sys
import weakref
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SPOILED = 0xDD

_FENCE = 1 << 20  # address space only. Strides taken in the wrong unit still land in it
_LARGEST_FENCED = 1 << 20
_MOST_FENCED = 4096  # a process may have only so many mappings
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)

_spare: defaultdict[int, list[mmap.mmap]] = defaultdict(list)
_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def allocate(size: int, fill: int) -> NDArray[np.uint8]:
    """At least `size` bytes of `fill`. They come from the heap where no fence can be had."""
    size = max(1 << (size - 1).bit_length(), mmap.PAGESIZE) if size <= _LARGEST_FENCED else size
    region = _spare[size].pop() if _spare.get(size) else _map_with_fences(size)
    if region is None:
        return np.full(size, fill, np.uint8)
    block = np.frombuffer(region, np.uint8, size, _FENCE)
    block.fill(fill)
    weakref.finalize(block, _recycle, region, block.ctypes.data, size).atexit = False
    return block


def reserve(size: int) -> NDArray[np.uint8]:
    """`size` zero bytes that cost memory only where they are written. Raises OSError if refused."""
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE), np.uint8)


def _recycle(region: mmap.mmap, address: int, size: int) -> None:
    ctypes.memset(address, SPOILED, size)
    _spare[size].append(region)


def _map_with_fences(size: int) -> mmap.mmap | None:
    if size > _LARGEST_FENCED or len(_mapped) >= _MOST_FENCED or not hasattr(mmap, "MAP_PRIVATE"):
        return None
    try:
        region = mmap.mmap(-1, size + 2 * _FENCE, mmap.MAP_PRIVATE)
    except OSError:
        return None
    start = np.frombuffer(region, np.uint8).ctypes.data
    if any(_mprotect()(fence, _FENCE, 0) for fence in (start, start + _FENCE + size)):
        return None
    _mapped.add(region)
    return region


@cache
def _mprotect() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(("mprotect", ctypes.CDLL(None)))
