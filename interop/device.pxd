from interop.abi cimport DLDevice, kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged, kDLROCMHost

cdef enum:
    NO_INDEX = -1


cdef class Device:
    cdef DLDevice raw


cdef bint is_known_device_type(int device_type) noexcept
cdef Device device_object(DLDevice raw)
cpdef Device as_device(object spec)


cdef inline bint cuda_can_address(DLDevice device) noexcept nogil:
    return device.device_type in (kDLCUDA, kDLCUDAHost, kDLCUDAManaged)


cdef inline bint host_can_address(DLDevice device) noexcept nogil:
    return device.device_type in (kDLCPU, kDLCUDAHost, kDLCUDAManaged, kDLROCMHost)
