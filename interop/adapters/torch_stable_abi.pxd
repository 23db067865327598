from libc.stdint cimport int64_t, uintptr_t


cdef bint is_grad_enabled() except -1
cdef bint surely_has_memory(object tensor, uintptr_t ptr, int64_t itemsize, int64_t nbytes) noexcept
