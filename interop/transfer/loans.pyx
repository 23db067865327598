"""Ordered release: memory goes back to its producer only behind the consumer's work on it.

A caching allocator hands a freed block straight to the next user of the producer's stream. So when a
loan ends, that stream is made to wait for the consumer's before the owner is let go. Where the wait
would void a graph capture, or the producer's stream is unknown, the owner is parked instead.
"""

cimport cython

from interop.driver.api cimport is_open
from interop.driver.streams cimport explicit, order_if_legal
from interop.memory.description cimport NO_STREAM, PRODUCER_STREAM, is_readonly
from interop.protocols.cuda_stream cimport make_ready_on

import atexit

from interop.driver import streams
from interop.errors import DriverError

parked = []  # of (memory, stream, capture tag, event or None)
cdef bint exiting = False


@atexit.register
def _stop_ordering():
    """At exit, libraries destroy their streams under our references, and nothing is allocated again."""
    global exiting
    exiting = True


cdef inline bint is_ready_on(Description memory, Stream stream) noexcept:
    return memory.readiness != NO_STREAM and explicit(memory.stream_value) == explicit(stream.handle)


cdef bint is_producers(Description memory, Stream stream) except -1:
    """Whether the producer works on this very stream, so that neither use nor release needs ordering."""
    return memory.readiness == PRODUCER_STREAM and is_ready_on(memory, stream)


@cython.final
@cython.no_gc  # the collector must not finalize the streams before `__dealloc__` has used them
cdef class Loan:
    """Memory in use on a stream. The loan ends when this object dies, or by `give_back`."""

    def __dealloc__(self):
        if self.memory is not None:
            settle_or_park(self.memory, self.stream, self.capture, None)

    def give_back(self, bint must_order=False):
        """End the loan now. With `must_order`, the producer is sure to see what was written."""
        memory, self.memory = self.memory, None
        if memory is None:
            return
        try:
            if must_order:
                order_return(memory, self.stream)
        finally:
            if not (must_order and memory.readiness == PRODUCER_STREAM):
                settle_or_park(memory, self.stream, self.capture, None)


cdef int order_return(Description memory, Stream stream) except -1:
    if memory.readiness != NO_STREAM and not is_ready_on(memory, stream):
        streams.order(stream.handle, memory.stream_value, memory.device.index)
    elif memory.readiness != PRODUCER_STREAM and not is_readonly(memory):
        # With no stream of the producer's to hold back, only the host can be held.
        streams.synchronize(stream.handle, memory.device.index)
    return 0


@cython.nonecheck(True)
cpdef Loan lend(Description memory, Stream stream):
    """Make the stream wait for the data, and start a loan."""
    if parked:  # so that a program which only exports copies does not pile up owners
        release_parked(False)
    cdef Loan loan = Loan.__new__(Loan)
    if memory.layout.size and not is_producers(memory, stream):
        loan.capture = make_ready_on(memory, stream.handle)
        loan.memory, loan.stream = memory, stream
    return loan


cdef tuple settle(Description memory, Stream stream, int64_t capture, event):
    """Order a release. Returns None once the owner may go, else the entry to park."""
    if event is not None:
        return None if event.is_done() else (memory, None, capture, event)
    if memory.readiness != NO_STREAM and not is_ready_on(memory, stream):
        if not order_if_legal(stream.handle, memory.stream_value, memory.layout.device.device_id, capture):
            return (memory, stream, capture, None)
    if memory.readiness == PRODUCER_STREAM:
        return None
    device = memory.device.index
    if streams.is_capturing(stream.handle, device):
        return (memory, stream, capture, None)
    if streams.is_idle(stream.handle, device):
        return None
    own_device = streams.stream_device(stream.handle)
    event = streams.Event(device if own_device is None else own_device)
    event.record(stream.handle)
    return (memory, None, capture, event)


cdef bint settle_or_park(Description memory, Stream stream, int64_t capture, event) except -1:
    if exiting or not is_open():
        return True
    try:
        entry = settle(memory, stream, capture, event)
    except DriverError:  # the context is lost, and the pending work with it
        return True
    if entry is not None:
        parked.append(entry)
    return entry is None


cpdef Py_ssize_t release_parked(bint thorough=True) except -1:
    """Let go of the parked owners that are now safe to release. Returns how many stay parked.

    Every view and loan does this, but stops at the first owner that must stay.
    """
    for _ in range(len(parked)):
        try:
            memory, stream, capture, event = parked.pop(0)
        except IndexError:  # another thread, or a release below, got there first
            break
        if not settle_or_park(memory, stream, capture, event) and not thorough:
            break
    return len(parked)
