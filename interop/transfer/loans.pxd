from libc.stdint cimport int64_t

from interop.memory.description cimport Description
from interop.protocols.cuda_stream cimport Stream

cdef list parked


cdef class Loan:
    cdef Description memory
    cdef Stream stream
    cdef int64_t capture


cdef bint is_producers(Description memory, Stream stream) except -1
cpdef Loan lend(Description memory, Stream stream)
cpdef Py_ssize_t release_parked(bint thorough=*) except -1
