"""The stand-in driver with two devices: its log, its switches, and a framework that runs on it."""

import ctypes
import functools
import math
import os

import interop
from interop import driver
from interop.handoffs.deliver import Receiver
from interop.handoffs.destination import Destination

from support.build import build_library
from support.forgery import with_interface
from support.isolation import isolated


def with_standin(**env):
    return isolated(
        env=lambda: {"INTEROP_CUDA_DRIVER": build_library("support/fake_cuda/standin_driver.c"), **env}
    )


@functools.cache
def standin():
    library = ctypes.CDLL(os.environ["INTEROP_CUDA_DRIVER"])
    library.standin_take_log.restype = ctypes.c_char_p
    return library


def variable(name):
    return ctypes.c_int.in_dll(standin(), f"standin_{name}")


def log():
    return standin().standin_take_log().decode().splitlines()


def ordering(first, then):
    """The log of one wait. A stream is (handle, device), or one from `create_stream`."""
    pairs = [each if isinstance(each, tuple) else (each.handle, each.device) for each in (first, then)]
    return [
        f"{call} {handle:x}@{device}"
        for call, (handle, device) in zip(("record", "wait"), pairs, strict=True)
    ]


def array(device, stream=None, kind="cuda"):
    class Array:
        memory = driver.Memory(48, kind, device)
        entry = getattr(stream, "handle", stream)
        __cuda_array_interface__ = with_interface(data=(memory.ptr, False), stream=entry).__array_interface__

    return Array()


class Views(Destination):
    """A GPU framework whose arrays are Views, and whose current stream is the default one."""

    name, on_cuda = "Views", True

    def owns(self, obj):
        return False

    def dtype(self, dtype):
        return dtype

    def wrap(self, view, dtype):
        return view

    def allocate(self, shape, dtype, device, stream):
        memory = driver.Memory(math.prod(shape) * dtype.itemsize, "cuda", device.index)
        view = interop.View.from_pointer(memory.ptr, shape, dtype, owner=memory, device=device, stream=stream)
        return view, memory.ptr

    def current_stream(self, device):
        return 0


receive = Receiver(Views())
