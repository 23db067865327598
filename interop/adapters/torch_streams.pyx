"""PyTorch's streams: which is current, and how a foreign one becomes one of its own."""

from interop.adapters.torch_tensors cimport table
from interop.protocols.cuda_stream cimport make_stream, remember

from contextlib import contextmanager

import torch

from interop import driver
from interop.errors import UnsupportedError

cdef bint cuda_is_initialized = False
cdef dict own_streams = {}  # by device and handle


cdef int initialize_cuda() except -1:
    global cuda_is_initialized
    if cuda_is_initialized:
        return 0
    if torch.version.cuda is None:
        raise UnsupportedError("this build of PyTorch has no CUDA; pass device='cpu' and allow a copy")
    torch.cuda.init()
    cuda_is_initialized = True
    return 0


cdef Stream current_stream(int device):
    if table is None:
        return make_stream(torch.cuda.current_stream(device).cuda_stream, None)
    return make_stream(table.current_stream(device), None)


cdef object external_stream(Stream stream, device):
    if isinstance(stream.owner, torch.cuda.Stream):
        return stream.owner
    if stream.handle == 2:
        raise UnsupportedError("PyTorch cannot use the per-thread default stream; pass another stream")
    if stream.handle <= 1:
        return torch.cuda.default_stream(device)
    external = torch.cuda.ExternalStream(stream.handle, driver.stream_device(stream.handle))
    external._interop_owner = stream
    remember(stream)
    return external


@contextmanager
def making_current(stream):
    # `torch.cuda.stream` would switch the current device too.
    previous = torch.cuda.current_stream(stream.device)
    with torch.cuda.device(stream.device):
        torch.cuda.set_stream(stream)
    try:
        yield
    finally:
        with torch.cuda.device(stream.device):
            torch.cuda.set_stream(previous)


cdef object own_stream(int device, size_t handle):
    """The current stream, if it has this handle and PyTorch made it, and so never destroys it. Else None."""
    stream = own_streams.get((device, handle))
    if stream is None:
        stream = torch.cuda.current_stream(device)
        is_external = handle and stream.stream_id == handle
        if stream.cuda_stream != handle or is_external:
            return None
        own_streams[device, handle] = stream
    return stream
