from interop.driver.api cimport Handle

cdef struct Placement:
    int device_type  # a DLPack device type; CPU for memory that CUDA does not know
    int device
    Handle range_start
    size_t range_size

cdef bint is_plain_device_memory(Handle ptr) except -1
cdef Placement locate(Handle ptr) except *
cdef bint is_all_of_one_kind(Handle first, Handle last) except -1
