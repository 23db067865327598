"""Handles that open device memory and events in another process."""

cimport cython
from libc.string cimport memcpy

from interop.driver.api cimport IPC_HANDLE_BYTES, Handle, IpcBytes, api, check, is_open, on_device
from interop.driver.streams cimport Event

cdef enum:
    LAZY_PEER_ACCESS = 1


cdef class IpcHandle:
    """An opaque driver handle. `bytes(handle)` and `type(handle)(data)` convert it."""

    cdef IpcBytes raw

    def __init__(self, bytes data not None):
        if len(data) != IPC_HANDLE_BYTES:
            raise ValueError(f"an IPC handle has {IPC_HANDLE_BYTES} bytes, not {len(data)}")
        memcpy(self.raw.opaque, <char*>data, IPC_HANDLE_BYTES)

    def __bytes__(self):
        return self.raw.opaque[:IPC_HANDLE_BYTES]

    def __reduce__(self):
        return type(self), (bytes(self),)

    def __eq__(self, other):
        return type(other) is type(self) and bytes(other) == bytes(self)

    def __hash__(self):
        return hash(bytes(self))


@cython.final
cdef class MemoryHandle(IpcHandle):
    """Names one whole device allocation."""

    @staticmethod
    def of(Handle base, int device):
        cdef MemoryHandle handle = MemoryHandle.__new__(MemoryHandle)
        with on_device(device):
            with nogil:
                code = api.cuIpcGetMemHandle(&handle.raw, base)
            check(code, "cuIpcGetMemHandle")
        return handle

    def open(self, int device):
        """Map the allocation. The driver counts the mappings of one handle, so this can be repeated."""
        cdef MappedMemory memory = MappedMemory.__new__(MappedMemory)
        memory.device = device
        with on_device(device):
            with nogil:
                code = api.cuIpcOpenMemHandle(&memory.ptr, self.raw, LAZY_PEER_ACCESS)
            check(code, "cuIpcOpenMemHandle")
        return memory


@cython.final
cdef class EventHandle(IpcHandle):
    """Names an event made with `interprocess=True`."""

    @staticmethod
    def of(Event event not None):
        cdef EventHandle handle = EventHandle.__new__(EventHandle)
        with on_device(event.device):
            with nogil:
                code = api.cuIpcGetEventHandle(&handle.raw, event.handle)
            check(code, "cuIpcGetEventHandle")
        return handle

    def open(self, int device):
        cdef Event event = Event.__new__(Event)
        event.device = device
        with on_device(device):
            with nogil:
                code = api.cuIpcOpenEventHandle(&event.handle, self.raw)
            check(code, "cuIpcOpenEventHandle")
        return event


@cython.final
cdef class MappedMemory:
    """Another process's allocation, unmapped with this object."""

    cdef readonly Handle ptr
    cdef int device

    def __dealloc__(self):
        if not (self.ptr and is_open()):
            return
        with on_device(self.device), nogil:
            api.cuIpcCloseMemHandle(self.ptr)
