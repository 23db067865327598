"""Chooses and orders the steps of a copy. The host waits for a stream only to read device memory."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy

from interop import driver
from interop.errors import UnsupportedError
from interop.memory.description import Description
from interop.memory.device import Device
from interop.memory.typestr import NATIVE, SWAPPED
from interop.protocols.cuda_stream import Stream, as_stream
from interop.transfer.gather_kernel import gather
from interop.transfer.gather_plan import Axes, device_plan, word_axes
from interop.transfer.loans import lend


def copy_compact(
    source: Description, destination: int, device: Device, stream: Stream | None, swap: bool
) -> None:
    """Write the source's elements in row-major order at `destination`, with their bytes swapped if `swap`.

    `device` is where the destination lies. A copy to a GPU is queued on `stream`.
    """
    kind = source.device.kind
    if kind not in ("cpu", "cuda", "cuda_host", "cuda_managed"):
        raise UnsupportedError(f"memory on {source.device} cannot be copied; move it with its own library")
    if source.size == 0:
        return
    if stream is None:
        _copy_to_host(source, destination, swap)
        return
    index = device.index or 0
    if driver.stream_device(stream.handle) not in (None, index):
        raise UnsupportedError(f"a copy to {device} needs a stream of that device, and {stream} is not one")
    if kind == "cpu" or (kind == "cuda_host" and source.stream_handle is None):
        _stage(_upload, source, index, destination, index, stream, swap)
    elif source.device.index != index:
        _stage(_copy_on_device, source, source.device.index or 0, destination, index, stream, swap)
    else:
        _copy_on_device(source, destination, index, stream, swap)


def _host_words(ptr: int, axes: Axes, typestr: str) -> "numpy.ndarray[Any, Any]":
    shape, strides = tuple(extent for extent, _ in axes), tuple(stride for _, stride in axes)
    interface = {"version": 3, "data": (ptr, False), "typestr": typestr, "shape": shape, "strides": strides}
    return numpy.asarray(SimpleNamespace(__array_interface__=interface))


def _copy_on_host(source: Description, destination: int, swap: bool) -> None:
    word = source.dtype.swap_unit if swap else math.gcd(source.dtype.itemsize, source.nbytes, 8)
    kind = f"u{word}" if word <= 8 else f"f{word}"
    words = _host_words(source.ptr, word_axes(source, word), (SWAPPED if swap else NATIVE) + kind)
    _host_words(destination, [(words.size, word)], NATIVE + kind).reshape(words.shape)[...] = words


def _copy_on_device(source: Description, destination: int, device: int, stream: Stream, swap: bool) -> None:
    loan = lend(source, stream)
    if source.c_contiguous and not swap:
        driver.copy(destination, source.ptr, source.nbytes, stream.handle, device)
    else:
        word, axes = device_plan(source, destination, swap)
        start = source.ptr + source.dtype.swap_unit - 1 if swap else source.ptr
        gather(destination, start, word, axes, stream.handle, device)
    loan.give_back()


def _copy_to_host(source: Description, destination: int, swap: bool) -> None:
    if source.stream_handle is not None:
        driver.synchronize(source.stream_handle, source.device.index)
    if source.device.kind != "cuda":
        _copy_on_host(source, destination, swap)
        return
    device = source.device.index or 0
    side = as_stream(driver.side_stream(device))
    if source.c_contiguous and not swap:
        driver.copy(destination, source.ptr, source.nbytes, side.handle, device)
    else:
        _stage(_copy_on_device, source, device, destination, device, side, swap)
    side.synchronize()


def _upload(source: Description, destination: int, device: int, stream: Stream, swap: bool) -> None:
    ptr = source.ptr
    if swap or not source.c_contiguous:
        packed = numpy.empty(source.nbytes, numpy.uint8)
        ptr = packed.ctypes.data
        _copy_on_host(source, ptr, swap)
    driver.copy(destination, ptr, source.nbytes, stream.handle, device)
    stream.synchronize()  # the caller is free to change the source as soon as we return


def _stage(
    fill: Callable[[Description, int, int, Stream, bool], None],
    source: Description,
    staging_device: int,
    destination: int,
    device: int,
    stream: Stream,
    swap: bool,
) -> None:
    """Copy by way of a device buffer that is filled on another stream.

    A copy from pageable memory on the user's stream would block the host until that stream drains.
    """
    if driver.is_capturing(stream.handle, device):
        raise UnsupportedError(f"a copy from {source.device} cannot be part of a graph; make it beforehand")
    # The side stream is for work that is sure to finish, and a device source can still be pending.
    helper = driver.side_stream(staging_device) if fill is _upload else driver.create_stream(staging_device)
    buffer = driver.allocate_on(helper.handle, source.nbytes, staging_device)
    last_user = helper.handle
    try:
        fill(source, buffer, staging_device, as_stream(helper), swap)
        driver.order(helper.handle, stream.handle, device)
        last_user = stream.handle
        driver.copy(destination, buffer, source.nbytes, stream.handle, device)
    finally:
        driver.free_on(last_user, buffer, device)
