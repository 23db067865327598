"""The start of a `borrow` block or of a call: a view that reports its uses to the block's Borrowing."""

from interop.memory.abi cimport kDLCPU
from interop.memory.description cimport NO_STREAM
from interop.protocols.cuda_stream cimport Stream
from interop.transfer.loans cimport Borrowing, begin_borrowing
from interop.viewing.pinned cimport is_pinned, on_pinned_stream, wait_for_pinned
from interop.viewing.read cimport ready_on, refuse_other_accelerator
from interop.viewing.views cimport View, derive

from interop import driver


def borrowed_view(View source not None, Stream stream):
    """The view as ready on the stream, or on the host for None, and the Borrowing that the caller ends."""
    if stream is None:
        wait_for_pinned(source)
    else:
        source = on_pinned_stream(source)
        if source.layout.device.device_type != kDLCPU:
            refuse_other_accelerator(source)
        elif source.readiness == NO_STREAM:
            if driver.available() and is_pinned(source):
                source = derive(source)
                source.pinned_for = driver.current_device() or 0
            else:  # no stream can touch pageable memory
                stream = None
    cdef Borrowing borrowing = begin_borrowing(source, stream)
    cdef View view = derive(source) if stream is None else ready_on(source, stream)
    view.borrowing = borrowing
    return view, borrowing
