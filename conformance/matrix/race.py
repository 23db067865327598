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
    """Queues a write to device memory, and holds it back behind a stream gate during the block.

    ptr: the device address to write to.
    values: a NumPy array of at most 256 bytes, which must differ from what is there now.
    stream: the stream to write on: anything that `interop.as_stream` takes.

    A read inside the block that is properly ordered waits until the gate opens by itself, and sees `values`.
    One that is not sees the old values. Raises `Inconclusive` if even a read with no ordering fails to see
    the old values, since then no race could show.

    Example::

        with pending_write(x.data_ptr(), np.ones(4, "float32"), torch.cuda.current_stream()):
            seen = cupy.asarray(x).tolist()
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
