from libc.stdint cimport int64_t

from interop.memory.description cimport Description
from interop.memory.device cimport Device


cdef class Constraints:
    cdef tuple dtypes, shape
    cdef int ndim
    cdef str order
    cdef Device device
    cdef readonly bint writable
    cdef int64_t align

    cpdef check(self, Description memory)
