from libc.stdint cimport int64_t

from interop.device cimport Device
from interop.layout cimport Description


cdef class Constraints:
    cdef tuple dtypes, shape
    cdef int ndim
    cdef str order
    cdef Device device
    cdef bint writable
    cdef int64_t align

    cpdef check(self, Description memory)
