"""Context managers that put work on one stream."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from interop.errors import UnsupportedError
from interop.handoffs.to_framework import destination_of
from interop.protocols.cuda_stream import Stream, as_stream
from interop.protocols.dlpack_exchange_export import thread_state
from interop.transfer.loans import Loan, lend
from interop.viewing.read import ready_on, view_on
from interop.viewing.views import View

FRAMEWORKS_WITH_CURRENT_STREAM = ("torch", "cupy")


@contextmanager
def use_stream(stream: object) -> Iterator[Stream]:
    """Make a stream current, in this thread, in every framework that is loaded and has a current stream.

    It orders nothing: as with the frameworks' own contexts, earlier work stays on the earlier stream.
    """
    current = as_stream(stream)
    with ExitStack() as stack:
        for framework in FRAMEWORKS_WITH_CURRENT_STREAM:
            if sys.modules.get(framework) and (context := destination_of(framework).use_stream(current)):
                stack.enter_context(context)
        stack.callback(setattr, thread_state, "work_stream", getattr(thread_state, "work_stream", None))
        thread_state.work_stream = current
        yield current


def lend_view(source: View, stream: Stream | None) -> tuple[View, Loan | None]:
    """The view as ready on the stream, and the loan that orders its return. Host memory needs none."""
    if stream is None or source.device.kind == "cpu":
        return source, None
    if not source.device.kind.startswith("cuda"):
        raise UnsupportedError(f"a CUDA stream cannot wait for data on {source.device}; pass no stream")
    loan = lend(source, stream)
    return ready_on(source, stream), loan


@contextmanager
def borrow(obj: object, *, stream: object = None) -> Iterator[View]:
    """Use an array on a stream: it waits for the producer, and on exit the producer waits for it.

    If the producer's stream cannot be learnt and the memory is writable, the host waits instead.
    """
    wanted = None if stream is None else as_stream(stream)
    view, loan = lend_view(view_on(obj, wanted), wanted)
    try:
        yield view
    finally:
        if loan is not None:
            loan.give_back(must_order=True)
