from libc.stdint cimport int64_t

from interop.driver.api cimport Handle

cdef enum:
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2

# A capture tag is NOT_CAPTURING, UNUSABLE, or a positive number that names one graph capture.
cdef enum:
    NOT_CAPTURING = 0
    UNUSABLE = -2


cdef class Event:
    cdef readonly Handle handle
    cdef int device


cdef inline Handle explicit(Handle stream) noexcept nogil:
    """The null stream under the name that both CUDA array protocols demand."""
    return stream if stream != 0 else <Handle>LEGACY_STREAM


cdef int64_t order_streams(Handle first, Handle then, int device) except -1
cdef bint order_if_legal(Handle first, Handle then, int device, int64_t capture) except -1
cdef int64_t capture_tag(Handle stream) except -1
cdef Handle new_event() except 0
cdef bint finished(int code, const char* call) except -1
