"""Streams, arrays and kernels on the simulated GPU, for tests of the tracer.

A toy kernel is really launched, with its parameters laid out as its PTX says. Its Python body then plays its
part from inside the launch, where the tracer sees no calls and must find the effect by itself.
"""

import ctypes as C
import functools
import struct
import threading

import numpy as np
import pytest

from conformance import simulator
from interop import driver

from support.simulated import call, set_device

NON_BLOCKING = 1
HostFunction = C.CFUNCTYPE(None, C.c_void_p)
each_mode = pytest.mark.parametrize("mode", [0, 1, 2], ids=["global", "thread-local", "relaxed"])
_playing = threading.local()


def made_by(name, *arguments):
    result = C.c_size_t()
    call(name, C.byref(result), *arguments)
    return result.value


def start(device=0):
    call("cuInit", 0)
    set_device(device)


def streams(count=2, flags=NON_BLOCKING):
    start()
    return [made_by("cuStreamCreate", flags) for _ in range(count)]


def allocate(size=256):
    start()
    address = made_by("cuMemAlloc_v2", size)
    call("cuMemsetD8_v2", address, 0, size)
    call("cuCtxSynchronize")
    return address


def pinned(size=256):
    """The address, and an array of its bytes."""
    start()
    address = made_by("cuMemHostAlloc", size, 0)
    return address, np.frombuffer((C.c_char * size).from_address(address), "u1")


def write(stream, address, size=16):
    call("cuMemsetD8Async", address, 1, size, stream)


def read(stream, address, size=16):
    simulator.launch(stream, reads=[(address, size)])


def record(stream):
    event = made_by("cuEventCreate", 0)
    call("cuEventRecord", event, stream)
    return event


def wait(waiter, stream):
    call("cuStreamWaitEvent", waiter, record(stream), 0)


def capture(stream, queue=lambda: None):
    """An executable graph of what `queue` puts on the stream."""
    graph = C.c_size_t()
    call("cuStreamBeginCapture_v2", stream, 0)
    queue()
    call("cuStreamEndCapture", stream, C.byref(graph))
    return made_by("cuGraphInstantiateWithFlags", graph, 0)


def kinds(traced):
    return [race.kind for race in traced.races]


def store(address, values, where=slice(None)):
    """For a kernel's body: `array[where] = values[where]`, for the array at the address."""
    array = np.frombuffer(bytearray(simulator.peek(address, values.nbytes)), values.dtype)
    array.reshape(values.shape)[where] = values[where]
    driver.copy(address, array.ctypes.data, array.nbytes, _playing.stream)
    driver.synchronize(_playing.stream)


@functools.cache
def _hook():
    hook = C.CFUNCTYPE(None, C.c_char_p, C.c_size_t, C.c_void_p, C.c_size_t)(lambda *_: _playing.body())
    simulator.library().simulator_on_launch(hook)
    return hook


class Kernel:
    """`formats` has a `struct` format for each parameter. A parameter of several fields takes a tuple."""

    def __init__(self, name, formats, body):
        start()
        _hook()
        self.formats, self.body = formats.split(), body
        sizes = map(struct.calcsize, self.formats)
        declared = (f".param .align {min(size, 8)} .b8 p{i}[{size}]" for i, size in enumerate(sizes))
        ptx = f".version 8.0\n.entry {name}({', '.join(declared)}) {{ ret; }}"
        self.module = made_by("cuModuleLoadData", ptx.encode())
        self.handle = made_by("cuModuleGetFunction", self.module, name.encode())

    def __call__(self, stream, *arguments, by="cuLaunchKernel"):
        packed = [
            C.create_string_buffer(struct.pack(form, *(each if isinstance(each, tuple) else [each])))
            for form, each in zip(self.formats, arguments, strict=True)
        ]
        values = (C.c_void_p * len(packed))(*map(C.addressof, packed))
        _playing.stream, _playing.body = stream, lambda: self.body(*arguments)
        if by == "cuLaunchKernelEx":
            call(by, struct.pack("7IPPI", 1, 1, 1, 1, 1, 1, 0, stream, 0, 0), self.handle, values, None)
        elif by == "buffer":
            whole = C.create_string_buffer(struct.pack("".join(self.formats), *arguments))
            size = C.c_size_t(len(whole) - 1)
            extra = (C.c_size_t * 5)(1, C.addressof(whole), 2, C.addressof(size), 0)
            call("cuLaunchKernel", self.handle, 1, 1, 1, 1, 1, 1, 0, stream, None, extra)
        else:
            call(by, self.handle, 1, 1, 1, 1, 1, 1, 0, stream, values, None)


def counting_kernel():
    return Kernel("count", "P i", lambda out, value: store(out, np.full(4, value, "i4")))
