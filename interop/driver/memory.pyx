"""Pointer attributes, allocation and copies."""

cimport cython
from libc.stdint cimport uint64_t

from interop.driver.api cimport (
    api, check, cuda, current_context, device_argument, is_open, on_device, on_stream,
)
from interop.memory.abi cimport kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged

from interop.driver.api import current_device

cdef enum:
    ATTRIBUTE_MEMORY_TYPE = 2
    ATTRIBUTE_DEVICE_POINTER = 3
    ATTRIBUTE_BUFFER_ID = 7
    ATTRIBUTE_IS_MANAGED = 8
    ATTRIBUTE_DEVICE_ORDINAL = 9
    ATTRIBUTE_RANGE_START = 11
    ATTRIBUTE_RANGE_SIZE = 12

cdef enum:
    MEMORY_TYPE_HOST = 1
    HOST_PORTABLE_AND_MAPPED = 3
    ATTACH_GLOBAL = 1

cdef dict KINDS = {kDLCPU: "cpu", kDLCUDA: "cuda", kDLCUDAHost: "cuda_host", kDLCUDAManaged: "cuda_managed"}


cdef Placement locate(Handle ptr) except *:
    """Where a pointer lies. One driver call, which needs no context."""
    cdef Placement place = Placement(kDLCPU, 0, 0, 0)
    cdef unsigned memory_type = 0, managed = 0
    cdef int[5] wanted = [
        ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED, ATTRIBUTE_DEVICE_ORDINAL,
        ATTRIBUTE_RANGE_START, ATTRIBUTE_RANGE_SIZE,
    ]
    cdef (void*)[5] answers = [&memory_type, &managed, &place.device, &place.range_start, &place.range_size]
    check(cuda().cuPointerGetAttributes(5, wanted, answers, ptr), "cuPointerGetAttributes")
    if managed:
        place.device_type = kDLCUDAManaged
    elif memory_type:
        place.device_type = kDLCUDAHost if memory_type == MEMORY_TYPE_HOST else kDLCUDA
    return place


cdef bint is_all_of_one_kind(Handle first, Handle last) except -1:
    """Whether CUDA knows every byte from one address to another, all as the same kind of memory.

    Host memory can be registered in pieces, and with gaps.
    """
    cdef Placement place = locate(first)
    cdef int kind = place.device_type
    while kind != kDLCPU and place.device_type == kind and place.range_size:
        if last - place.range_start < place.range_size:
            return True
        place = locate(place.range_start + place.range_size)
    return False


cdef bint is_plain_device_memory(Handle ptr) except -1:
    """The usual answer of `locate`, for less."""
    cdef unsigned memory_type = 0, managed = 0
    cdef int[2] wanted = [ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED]
    cdef (void*)[2] answers = [&memory_type, &managed]
    check(cuda().cuPointerGetAttributes(2, wanted, answers, ptr), "cuPointerGetAttributes")
    return memory_type > MEMORY_TYPE_HOST and not managed


@cython.final
cdef class PointerInfo:
    """What the driver knows of an address. `base` and `size` span its whole allocation."""

    cdef readonly str kind
    cdef readonly object device
    cdef readonly Handle base
    cdef readonly size_t size
    cdef readonly Handle device_pointer
    cdef readonly uint64_t buffer_id

    def __repr__(self):
        return f"PointerInfo(kind={self.kind!r}, device={self.device}, base={self.base:#x}, size={self.size})"


def pointer_info(Handle ptr):
    """Describe any address `ptr`. The kind is "cpu" for one that CUDA does not know."""
    cdef Placement place = locate(ptr)
    cdef PointerInfo info = PointerInfo.__new__(PointerInfo)
    info.kind = KINDS[place.device_type]
    if place.device_type == kDLCPU:
        return info
    info.device, info.base, info.size = place.device, place.range_start, place.range_size
    cdef int[2] wanted = [ATTRIBUTE_DEVICE_POINTER, ATTRIBUTE_BUFFER_ID]
    cdef (void*)[2] answers = [&info.device_pointer, &info.buffer_id]
    with on_device(place.device):
        check(cuda().cuPointerGetAttributes(2, wanted, answers, ptr), "cuPointerGetAttributes")
        if place.device_type == kDLCUDA:  # the range above is reserved, and may not all be mapped
            check(cuda().cuMemGetAddressRange(&info.base, &info.size, ptr), "cuMemGetAddressRange")
    return info


@cython.final
cdef class Memory:
    """An allocation of `nbytes` on `device`, which is freed with this object.

    `kind` is "cuda", "cuda_host" or "cuda_managed". Freeing it can wait for all work on the device.
    """

    cdef readonly Handle ptr
    cdef readonly size_t nbytes
    cdef readonly str kind
    cdef readonly int device
    cdef object __weakref__

    def __cinit__(self, size_t nbytes, str kind="cuda", device=None):
        if kind not in ("cuda", "cuda_host", "cuda_managed"):
            raise ValueError(f"kind must be 'cuda', 'cuda_host' or 'cuda_managed', not {kind!r}")
        self.nbytes, self.kind = nbytes, kind
        cdef size_t size = max(nbytes, <size_t>1)  # the driver refuses zero
        with on_device(device_argument(device)):
            self.device = current_device()
            if kind == "cuda":
                with nogil:
                    code = api.cuMemAlloc(&self.ptr, size)
                check(code, "cuMemAlloc")
            elif kind == "cuda_host":
                with nogil:
                    code = api.cuMemHostAlloc(&self.ptr, size, HOST_PORTABLE_AND_MAPPED)
                check(code, "cuMemHostAlloc")
            else:
                with nogil:
                    code = api.cuMemAllocManaged(&self.ptr, size, ATTACH_GLOBAL)
                check(code, "cuMemAllocManaged")

    def __repr__(self):
        return f"Memory({self.nbytes}, {self.kind!r}, device={self.device})"

    def __dealloc__(self):
        if not (self.ptr and is_open()):
            return
        free = cuda().cuMemFreeHost if self.kind == "cuda_host" else cuda().cuMemFree
        with on_device(self.device), nogil:
            free(self.ptr)


def copy(Handle destination, Handle source, size_t nbytes, Handle stream, device=None):
    """Queue a copy of `nbytes` from the address `source` to `destination`, in any direction, on `stream`.

    With pageable host memory, the call can wait for the stream. `device` is where a default handle resolves.
    """
    cdef int code
    with on_stream(stream, device_argument(device)):
        with nogil:
            code = api.cuMemcpyAsync(destination, source, nbytes, stream)
        check(code, "cuMemcpyAsync")


def copy_between(
    Handle destination, int device, Handle source, int source_device, size_t nbytes, Handle stream
):
    """Queue a copy from one GPU to another on a stream of the source's. It needs no peer access."""
    cdef Handle context = 0, source_context
    with on_device(device):
        context = current_context()
    with on_stream(stream, source_device):
        source_context = current_context()
        with nogil:
            code = api.cuMemcpyPeerAsync(destination, context, source, source_context, nbytes, stream)
        check(code, "cuMemcpyPeerAsync")


def allocate_on(Handle stream, size_t nbytes, int device):
    """The address of `nbytes` on `device` for the later work of `stream`. Return it with `free_on`."""
    cdef Handle ptr = 0
    with on_stream(stream, device):
        with nogil:
            code = api.cuMemAllocAsync(&ptr, nbytes or 1, stream)
        check(code, "cuMemAllocAsync")
    return ptr


def free_on(Handle stream, Handle ptr, int device):
    """Free `ptr`, which `allocate_on` gave for `device`, once the work queued on `stream` has finished."""
    with on_stream(stream, device):
        with nogil:
            code = api.cuMemFreeAsync(ptr, stream)
        check(code, "cuMemFreeAsync")
