from libc.stdint cimport uint64_t

from interop.memory.abi cimport DLDevice, DLManagedTensorVersioned, DLTensor
from interop.memory.description cimport Description
from interop.protocols.cuda_stream cimport Stream

cdef int fill_from_tensor(Description memory, DLTensor* tensor, uint64_t flags) except -1
cdef int take_versioned(Description memory, DLManagedTensorVersioned* managed) except -1
cdef int take_capsule(Description memory, object capsule) except -1
cdef DLDevice announced_device(object obj) except *
cdef bint takes_stream(DLDevice device) noexcept
cdef int fill(Description memory, object method, DLDevice announced, Stream stream) except -1
