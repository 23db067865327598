from libc.stdint cimport uint64_t

from interop.driver.api cimport Handle, HostFunction, Scope


cdef class Marker:
    cdef Handle event, context
    cdef uint64_t context_key

    cdef bint has_context(self) except -1
    cpdef bint is_done(self) except -1
    cpdef wait(self)
    cdef Scope scope_for_freeing(self)


cdef bint is_busy(Handle stream) except -1
cdef Marker mark_here(Handle stream, HostFunction then)
