"""Markers: points in a stream's work that any thread can ask about later, even once the stream is gone."""

cimport cython

from interop.driver.api cimport (
    CONTEXT_IS_DESTROYED, INVALID_CONTEXT, api, check, context_id, current_context, in_context, on_stream,
)
from interop.driver.streams cimport finished, new_event

cdef dict idle_events = {}  # by context id


@cython.final
cdef class Marker:
    """The work that was queued on a stream at one moment. Made by `mark`."""

    def __init__(self):
        raise TypeError("call mark() to make a Marker")

    def __dealloc__(self):
        if self.event:
            idle_events[self.context_key].append(self.event)

    cdef bint has_context(self) except -1:
        """The driver crashes on an event of a destroyed context, but it does check a context's handle."""
        cdef uint64_t key = 0
        with nogil:
            code = api.cuCtxGetId(self.context, &key)
        if code in (CONTEXT_IS_DESTROYED, INVALID_CONTEXT):
            return False
        check(code, "cuCtxGetId")
        return key == self.context_key

    cpdef bint is_done(self) except -1:
        """Whether the work has finished, or has gone with its context."""
        if not self.has_context():
            return True
        with in_context(self.context):
            with nogil:
                code = api.cuEventQuery(self.event)
        return finished(code, "cuEventQuery")

    cpdef wait(self):
        """Block the host until `is_done`."""
        if self.has_context():
            with in_context(self.context):
                with nogil:
                    code = api.cuEventSynchronize(self.event)
            check(code, "cuEventSynchronize")

    cdef Scope scope_for_freeing(self):
        """A library that frees memory expects some context, and must not void another thread's capture."""
        return in_context(self.context if current_context() == 0 and self.has_context() else 0)


cdef bint is_busy(Handle stream) except -1:
    """For use inside `on_stream`, with a stream that is not being captured."""
    with nogil:
        code = api.cuStreamQuery(stream)
    return not finished(code, "cuStreamQuery")


cdef Marker mark_here(Handle stream, HostFunction then):
    """For use inside `on_stream`. The stream calls `then`, unless it is NULL, once the marker is done."""
    cdef Marker marker = Marker.__new__(Marker)
    marker.context, marker.context_key = current_context(), context_id()
    try:
        marker.event = idle_events.setdefault(marker.context_key, []).pop()
    except IndexError:
        marker.event = new_event()
    with nogil:
        code = api.cuEventRecord(marker.event, stream)
    check(code, "cuEventRecord")
    if then != NULL:
        with nogil:
            api.cuLaunchHostFunc(stream, then, NULL)  # the marker is sound without it
    return marker


def mark(Handle stream, int device):
    """Mark the work queued so far on a stream that is not being captured."""
    with on_stream(stream, device):
        return mark_here(stream, NULL)
