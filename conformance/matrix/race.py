"""The pending write of the matrix's race, in a form that a short snippet can use."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import interop
from conformance import gate
from conformance.cases import Array
from interop import driver


@contextmanager
def pending_write(ptr: int, values: Array, stream: object) -> Iterator[None]:
    """Queues a copy of `values` to `ptr` on `stream`, and holds it back during the block.

    A read that is properly ordered waits until the gate opens by itself, and sees `values`. Raises
    `Inconclusive` if a read with no ordering does not see the old values, since then no race could show.
    """
    handle, content = interop.as_stream(stream).handle, values.tobytes()
    driver.synchronize(handle)
    with (
        gate.controlled(handle) as other_stream,
        gate.scratch(content) as new,
        gate.scratch(content) as seen,
        gate.Gate(handle) as held,
    ):
        driver.copy(ptr, new, len(content), handle)
        driver.copy(seen, ptr, len(content), other_stream)
        driver.synchronize(other_stream)
        if not held.is_shut or ctypes.string_at(seen, len(content)) == content:
            raise gate.Inconclusive("the control did not race")
        yield
