from interop.memory.abi cimport (
    DLDevice, kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged, kDLOneAPI, kDLROCM, kDLROCMHost,
)

cdef enum:
    NO_INDEX = -1


cdef class Device:
    cdef DLDevice raw


cdef bint is_known_device_type(int device_type) noexcept
cdef Device device_object(DLDevice raw)
cdef object dlpack_device_type(object value)
cpdef Device as_device(object spec)


cdef inline bint cuda_can_address(DLDevice device) noexcept nogil:
    return device.device_type in (kDLCUDA, kDLCUDAHost, kDLCUDAManaged)


cdef inline bint host_can_address(DLDevice device) noexcept nogil:
    return device.device_type in (kDLCPU, kDLCUDAHost, kDLCUDAManaged, kDLROCMHost)


cdef inline bint has_addresses(DLDevice device) noexcept nogil:
    """On other devices DLPack's `data` may be an opaque handle, to which no offset can be added."""
    return host_can_address(device) or device.device_type in (kDLCUDA, kDLROCM, kDLOneAPI)


cdef inline bint is_reachable(DLDevice home, DLDevice target) noexcept nogil:
    """Whether memory at `home` can be used on `target` without a copy, going by the two labels alone."""
    if home.device_type == target.device_type:
        return home.device_id in (target.device_id, NO_INDEX)
    if target.device_type == kDLCPU:
        return host_can_address(home)
    return target.device_type == kDLCUDA and home.device_type in (kDLCUDAHost, kDLCUDAManaged)
