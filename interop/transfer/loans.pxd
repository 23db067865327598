from libc.stdint cimport int64_t

from interop.memory.description cimport Description
from interop.protocols.cuda_stream cimport Stream
from interop.transfer.parking cimport Release


cdef class StreamRelease(Release):
    cdef Stream stream
    cdef int64_t capture
    cdef bint allocator_waits, producer_waits, is_copy


cdef class Loan:
    cdef StreamRelease release  # None once the loan has ended


cdef class Borrowing:
    cdef Description memory  # None once the block has ended
    cdef Stream stream
    cdef dict loans


cdef bint is_producers(Description memory, Stream stream) except -1
cdef Loan lend_if_needed(Description memory, Stream stream, bint is_copy)
cdef int note_use(Description memory, Stream stream, int64_t capture) except -1
cdef Borrowing begin_borrowing(Description memory, Stream stream)
