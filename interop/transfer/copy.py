"""Chooses and orders the steps of a copy.

A copy is a snapshot: no later write to the source reaches it. For device memory, the order of the streams
sees to that. The host can write at any moment, so memory that it can address has been read by the time
that the copy returns. Whatever the size, a copy takes no memory but its destination and the staging blocks.
"""

import ctypes
from collections.abc import Iterator

from interop import driver
from interop.driver.memory import copy_between
from interop.errors import UnsupportedError
from interop.memory.description import Description
from interop.memory.device import Device
from interop.protocols.cuda_stream import Stream, as_stream
from interop.transfer.gather_kernel import gather
from interop.transfer.gather_plan import Axes, count_words, device_plan, pieces
from interop.transfer.host_copy import holds_bools, normalize_bools, source_words, write_words
from interop.transfer.loans import lend
from interop.transfer.staging import BLOCK_BYTES, staging_block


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
        _wait_for_producer(source)
        (_download if kind == "cuda" else _copy_on_host)(source, destination, swap)
        return
    index = device.index or 0
    if driver.stream_device(stream.handle) not in (None, index):
        raise UnsupportedError(f"a copy to {device} needs a stream of that device, and {stream} is not one")
    is_local = source.device.index == index and kind != "cpu"
    if is_local and kind == "cuda":
        _copy_on_device(source, destination, index, stream, swap)
    elif driver.is_capturing(stream.handle, index):
        if not is_local or (kind == "cuda_host" and source.stream_handle is None):
            raise UnsupportedError(
                f"a copy from {source.device} cannot be part of a graph; make it beforehand"
            )
        _copy_on_device(source, destination, index, stream, swap)
    elif kind == "cuda":
        _copy_between_devices(source, destination, index, stream, swap)
    elif is_local and kind == "cuda_managed":
        _copy_on_device(source, destination, index, stream, swap)
        driver.synchronize(stream.handle, index)
    else:
        _wait_for_producer(source)
        _upload(source, destination, index, stream, swap)


def _wait_for_producer(source: Description) -> None:
    if source.stream_handle is not None:
        driver.synchronize(source.stream_handle, source.stream_device)


def _is_one_run(source: Description, swap: bool) -> bool:
    """Whether the source's bytes are those of the copy, so that the driver can move them."""
    return source.c_contiguous and not swap and not holds_bools(source)


def _device_walk(source: Description, destination: int, swap: bool) -> tuple[int, int, Axes]:
    start = source.ptr + source.dtype.swap_unit - 1 if swap else source.ptr
    return start, *device_plan(source, destination, swap)


def _copy_on_host(source: Description, destination: int, swap: bool) -> None:
    (words,) = source_words(source, swap, source.nbytes)
    write_words(words, destination, holds_bools(source))


def _copy_on_device(source: Description, destination: int, device: int, stream: Stream, swap: bool) -> None:
    loan = lend(source, stream, is_copy=True)
    if _is_one_run(source, swap):
        driver.copy(destination, source.ptr, source.nbytes, stream.handle, device)
    else:
        gather(
            destination, *_device_walk(source, destination, swap), stream.handle, device, holds_bools(source)
        )
    loan.give_back()


def _upload(source: Description, destination: int, device: int, stream: Stream, swap: bool) -> None:
    if _is_one_run(source, swap) and _is_pinned(source) and driver.is_idle(stream.handle, device):
        driver.copy(destination, source.ptr, source.nbytes, stream.handle, device)
        driver.synchronize(stream.handle, device)
        return
    for words in source_words(source, swap, BLOCK_BYTES):
        with staging_block(words.nbytes, stream.handle, device) as block:
            write_words(words, block, holds_bools(source))
            driver.copy(destination, block, words.nbytes, stream.handle, device)
        destination += words.nbytes


def _is_pinned(source: Description) -> bool:
    """Whether a contiguous source lies in one piece of pinned memory, as the driver's copy demands."""
    info = driver.pointer_info(source.ptr)
    return info.kind == "cuda_host" and source.ptr + source.nbytes <= info.base + info.size


def _gathered_blocks(
    source: Description, swap: bool, helper: int, reader: int, device: int
) -> Iterator[tuple[int, int]]:
    """Gathers a device array on `helper`, block by block. Yields each one's address and size.

    The caller finishes with a block, or queues its work on `reader`, a stream of `device`.
    """
    start, word, axes = _device_walk(source, 0, swap)
    for first, part in pieces(start, axes, BLOCK_BYTES // word):
        nbytes = count_words(part) * word
        with staging_block(nbytes, reader, device) as block:
            gather(block, first, word, part, helper, source.device.index or 0, holds_bools(source))
            driver.order(helper, reader, device)
            yield block, nbytes


def _download(source: Description, destination: int, swap: bool) -> None:
    device = source.device.index or 0
    side = driver.side_stream(device).handle
    if source.c_contiguous and not swap:
        driver.copy(destination, source.ptr, source.nbytes, side, device)
        driver.synchronize(side)
        if holds_bools(source):
            normalize_bools(destination, source.nbytes)
        return
    for block, nbytes in _gathered_blocks(source, swap, side, side, device):
        driver.synchronize(side)
        ctypes.memmove(destination, block, nbytes)
        destination += nbytes


def _copy_between_devices(
    source: Description, destination: int, device: int, stream: Stream, swap: bool
) -> None:
    home = source.device.index or 0
    # A stream of its own, because the source can be pending for long and must hold up no other copy.
    helper = as_stream(driver.create_stream(home))
    loan = lend(source, helper, is_copy=True)
    if _is_one_run(source, swap):
        driver.order(stream.handle, helper.handle, device)  # the destination's block may still be in use
        copy_between(destination, device, source.ptr, home, source.nbytes, helper.handle)
        driver.order(helper.handle, stream.handle, device)
    else:
        for block, nbytes in _gathered_blocks(source, swap, helper.handle, stream.handle, device):
            driver.copy(destination, block, nbytes, stream.handle, device)
            destination += nbytes
    loan.give_back()
