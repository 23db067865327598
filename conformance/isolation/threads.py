"""Threads that each wait on a worker process, and that Ctrl-C does not have to wait for."""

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
    """`action` of each item, in order. After an error or an interrupt, `abandon` must end the others."""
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
