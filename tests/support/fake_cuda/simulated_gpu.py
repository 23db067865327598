"""Stands in for `interop.driver`, so that the stream rules are also tested where there is no GPU.

Streams are queues that advance whenever the driver is called. All of them are non-blocking.
"""

import ctypes
import itertools
import time
from collections import deque
from types import SimpleNamespace

from interop import DriverError, UnsupportedError, driver

queues = {1: deque(), 2: deque()}
allocations = {}
captures = {}
destroyed = []


def advance():
    progressed = True
    while progressed:
        progressed = False
        for queue in list(queues.values()):
            while queue and queue[0]():
                queue.popleft()
                progressed = True


def queue_of(stream):
    if (stream or 1) not in queues or stream in destroyed:
        raise DriverError("CUDA_ERROR_INVALID_HANDLE")
    return queues[stream or 1]


def enqueue(stream, step):
    """`step` is tried until it returns true."""
    if stream not in captures:
        queue_of(stream).append(step)
    advance()


class Memory:
    def __init__(self, nbytes, kind="cuda", device=None):
        self._buffer = ctypes.create_string_buffer(nbytes + 256)
        self.ptr = ctypes.addressof(self._buffer) + -ctypes.addressof(self._buffer) % 256
        self.nbytes, self.kind, self.device = nbytes, kind, 0
        allocations[self.ptr] = (nbytes, kind)

    def __del__(self):
        while advance() or any(queues.values()):
            time.sleep(0.001)
        del allocations[self.ptr]


class OwnedStream:
    _handles = itertools.count(0x7000_0000_1000, 0x100)
    device = 0

    def __init__(self):
        self.handle = destroyed.pop() if destroyed else next(self._handles)
        queues.setdefault(self.handle, deque())

    def __cuda_stream__(self):
        return 0, self.handle

    def __del__(self):
        destroyed.append(self.handle)


def pointer_info(ptr):
    for base, (size, kind) in list(allocations.items()):
        if base <= ptr < base + size:
            return SimpleNamespace(kind=kind, device=0, base=base, size=size, device_pointer=ptr)
    return SimpleNamespace(kind="cpu", device=None, base=0, size=0, device_pointer=0)


def copy(destination, source, nbytes, stream, device=None):
    enqueue(stream, lambda: ctypes.memmove(destination, source, nbytes) or True)
    if "cpu" in (pointer_info(destination).kind, pointer_info(source).kind):
        synchronize(stream)


def order(first, then, device=None):
    if first != then and (first in captures or then in captures):
        captures.update(dict.fromkeys(captures, "void"))
    elif first != then:
        reached = []
        enqueue(first, lambda: reached.append(True) or True)
        enqueue(then, lambda: reached)


def is_idle(stream, device=None):
    advance()
    return not queue_of(stream)


def synchronize(stream, device=None):
    if stream in captures:
        raise UnsupportedError("the host cannot wait for a capturing stream")
    while not is_idle(stream):
        time.sleep(0.001)


def synchronize_regardless(stream):
    """As a library does that calls CUDA directly, without the guard of `interop.driver`."""
    if not driver.is_capturing(stream):
        driver.synchronize(stream)
    elif stream in captures:
        captures[stream] = "void"
    else:
        ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(ctypes.c_void_p(stream))


def end_capture(stream):
    if captures.pop(stream) == "void":
        raise DriverError("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")


def stream_device(stream):
    queue_of(stream)
    return 0


def wait_value(stream, ptr, value, device=None):
    enqueue(stream, lambda: ctypes.c_uint32.from_address(ptr).value >= value)


def install():
    vars(driver).update(
        {
            f.__name__: f
            for f in (
                Memory,
                pointer_info,
                copy,
                order,
                is_idle,
                synchronize,
                end_capture,
                stream_device,
                wait_value,
            )
        },
        available=lambda: True,
        version=lambda: 13000,
        device_count=lambda: 1,
        device_name=lambda device: "simulated",
        create_stream=lambda device=None: OwnedStream(),
        begin_capture=lambda stream: captures.update({stream: "active"}),
        is_capturing=lambda stream, device=None: stream in captures,
    )


def unplug():
    """Hides a real GPU, so that a test means the same on every machine."""
    vars(driver).update(available=lambda: False, unavailable_reason=lambda: "the test hides it")
