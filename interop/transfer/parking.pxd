from libc.stdint cimport int64_t, uintptr_t

from interop.driver.api cimport Handle
from interop.driver.markers cimport Marker
from interop.memory.description cimport Description

cdef dict parked


cdef class Release:
    cdef Description memory  # None once it has been let go
    cdef Marker marker  # of the last work on the memory, once that could be marked
    cdef bint has_failed
    cdef uintptr_t address
    cdef int64_t nbytes

    cdef bint prepare(self, Description memory) except -1
    cdef int mark(self, Handle stream, bint urgent) except -1


cdef int release_or_park(Release release) except -1
cdef int make_room(Description newcomer) except -1
cpdef Py_ssize_t release_parked(bint thorough=*) except -1
