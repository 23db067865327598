"""A parallel map for actions that wait on worker processes. Ctrl-C does not wait for them to finish."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(
    action: Callable[[T], R], items: Sequence[T], *, jobs: int | None, abandon: Callable[[], None]
) -> list[R]:
    """`action` of each item, in order, on up to `jobs` threads (by default one for each core).

    After an error or Ctrl-C, `abandon` is called. It must make the actions still running end at once.
    """
    threads = min(jobs or os.cpu_count() or 1, len(items))
    if threads <= 1:
        return [action(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(action, item) for item in items]
            for future in as_completed(futures):
                future.result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            abandon()
            raise
    return [future.result() for future in futures]
