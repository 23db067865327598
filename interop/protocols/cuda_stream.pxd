from libc.stdint cimport int64_t, uintptr_t

from interop.memory.description cimport Description


cdef class Stream:
    cdef readonly uintptr_t handle
    cdef readonly object owner
    cdef int device  # on which a default handle resolves, where that is known
    cdef object __weakref__


cdef Stream make_stream(uintptr_t handle, object owner)
cpdef remember(Stream stream)
cdef Stream remembered(uintptr_t handle)
cpdef Stream as_stream(object obj)
cdef Stream stream_of(Description memory)
cdef void set_stream(Description memory, Stream stream, int readiness) noexcept
cdef int64_t make_ready_on(Description memory, uintptr_t stream) except -1
cdef int make_ready_on_host(Description memory) except -1

cdef object to_dlpack_argument(Stream stream)
cdef Stream from_dlpack_argument(object value)
cdef object to_interface_entry(Description memory)
cdef Stream from_interface_entry(object value)
