"""Pinned host memory through which copies pass, a block at a time.

A copy from pageable memory would block the host until its stream has drained, and a buffer on the device
would compete with the frameworks' pools. Blocks are never freed, since that waits for the whole device.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from interop import driver
from interop.driver.api import context_key
from interop.driver.markers import Marker, mark

BLOCK_BYTES = 4 << 20
SMALL_BLOCK_BYTES = 64 << 10
MOST_BLOCKS = {BLOCK_BYTES: 16, SMALL_BLOCK_BYTES: 256}


class _Pool:
    def __init__(self) -> None:
        self.blocks: list[driver.Memory] = []
        self.returned: list[tuple[driver.Memory, Marker]] = []  # the oldest first
        self.lock = threading.Lock()

    def take(self, nbytes: int, device: int) -> driver.Memory:
        with self.lock:
            may_grow = len(self.blocks) < MOST_BLOCKS[nbytes] or not self.returned
            candidates = self.returned[:1] if may_grow else self.returned
            index = next((i for i, (_, last_use) in enumerate(candidates) if last_use.is_done()), None)
            if index is None and may_grow:
                self.blocks.append(driver.Memory(nbytes, "cuda_host", device))
                return self.blocks[-1]
            block, last_use = self.returned.pop(index or 0)
        if index is None:
            last_use.wait()
        return block


# By context id and size. A context takes its pinned memory along when it is destroyed.
_pools: defaultdict[tuple[int, int], _Pool] = defaultdict(_Pool)


@contextmanager
def staging_block(nbytes: int, stream: int, device: int) -> Iterator[int]:
    """The address of up to `BLOCK_BYTES`, which stay reserved for the work that the block queues on `stream`.

    If all blocks are in use, the host waits for the oldest.
    """
    size = SMALL_BLOCK_BYTES if nbytes <= SMALL_BLOCK_BYTES else BLOCK_BYTES
    pool = _pools[context_key(device), size]
    block = pool.take(size, device)
    try:
        yield block.ptr
    finally:
        last_use = mark(stream, device)
        with pool.lock:
            pool.returned.append((block, last_use))
