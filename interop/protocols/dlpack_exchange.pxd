from interop.memory.abi cimport DLPackExchangeAPI
from interop.memory.description cimport Description


cdef class Table:
    cdef DLPackExchangeAPI* api
    cdef object capsule

    cdef int fill(self, Description memory, object obj, bint lend) except -1
    cpdef size_t current_stream(self, int device) except? 0
    cpdef object build(self, Description memory)


cpdef Table table_of(object cls)
