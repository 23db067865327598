"""Coverage-guided fuzzing of the readers. `fuzz/run` builds the sanitized core and starts this.

A reader may refuse any input, with an InteropError. What it accepts must hold up under exact
arithmetic, and must read the same after an export.
"""

import ctypes
import math
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import atheris

with atheris.instrument_imports(include=["interop"], enable_loader_override=False):
    import interop.memory.typestr

import interop
from interop.memory.dtype import from_typestr
from interop.protocols import dlpack

Source = Any  # an atheris.FuzzedDataProvider

EDGES = [sign * 2**power + step for power in (31, 32, 60, 62, 63, 64) for sign in (1, -1) for step in (0, -1)]
TYPESTRS = ["<f4", ">i2", "|u1", "|b1", "<c16", "<M8[ns]", "<U2", "|S3", "|V4", "|V12", "|O"]
JUNK: list[object] = [None, True, 1.5, "", b"x", (), [], {}]
WITH_ADDRESSES = {"cpu", "cuda", "cuda_host", "cuda_managed", "rocm", "rocm_host", "oneapi"}
DEVICE_MEMORY = interop.driver.Memory(256)

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
deletions: list[int] = []
deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(deletions.append)
DELETER = ctypes.cast(deleter, ctypes.c_void_p).value


def pick(source: Source, choices: Any) -> Any:
    return choices[source.ConsumeUInt(1) % len(choices)]


def integer(source: Source) -> int:
    kind = source.ConsumeUInt(1)
    if kind < 208:
        return int(kind % 26 - 8 if kind > 100 else kind % 5)
    return int(pick(source, EDGES) if kind < 240 else source.ConsumeInt(8))


def or_junk(source: Source, value: object) -> object:
    return pick(source, JUNK) if source.ConsumeUInt(1) > 247 else value


def typestr(source: Source) -> object:
    kind = source.ConsumeUInt(1)
    if kind < 128:
        return or_junk(source, TYPESTRS[kind % len(TYPESTRS)])
    return source.ConsumeBytes(kind % 16).decode("utf-8", "replace")


def descr(source: Source, depth: int = 0) -> object:
    fields: list[object] = []
    for _ in range(source.ConsumeUInt(1) % 4):
        kind = source.ConsumeUInt(1)
        name = pick(source, ["", "a", "b", "c", ("t", "d"), 1])
        element = descr(source, depth + 1) if kind & 3 == 3 and depth < 40 else typestr(source)
        fields.append(or_junk(source, (name, element, (integer(source),)) if kind & 4 else (name, element)))
    return or_junk(source, fields)


def axes(source: Source, count: int) -> list[int]:
    return [integer(source) for _ in range(count)]


def dimensions(source: Source) -> int:
    kind = source.ConsumeUInt(1)
    return int(kind % 6 if kind < 250 else kind - 187)


def check_accepted(view: interop.View) -> tuple[int, int]:
    """The first and one past the last address, after checking the view with unbounded integers."""
    shape, itemsize = view.shape, view.dtype.itemsize
    assert len(shape) <= 64 and min(shape, default=0) >= 0 and itemsize > 0
    assert view.size == math.prod(shape) and view.size * itemsize < 2**63
    if view.size == 0:
        return view.ptr, view.ptr
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, view.strides, strict=True)]
    # On other devices `ptr` is the handle of a buffer, and addresses count from that buffer's start.
    first, lowest = (view.ptr, 1) if view.device.kind in WITH_ADDRESSES else (view.byte_offset, 0)
    start = first + sum(reach for reach in reaches if reach < 0)
    stop = first + sum(reach for reach in reaches if reach > 0) + itemsize
    assert view.ptr and lowest <= start < stop < 2**64 and stop - start < 2**63
    if dlpack.obstacle(view) is None:
        again = interop.view(dlpack.write(view))
        assert (again.ptr, again.byte_offset) == (view.ptr, view.byte_offset)
        assert (again.shape, again.dtype) == (shape, view.dtype)
    return start, stop


def fuzz_dtype(source: Source) -> None:
    dtype = from_typestr(typestr(source), descr(source) if source.ConsumeBool() else None, "fuzz")
    assert from_typestr(dtype.typestr, dtype.interface_descr(), "fuzz") == dtype


def interface(source: Source, data: object) -> dict[str, object]:
    ndim, present = dimensions(source), source.ConsumeUInt(1)
    entries = {"version": or_junk(source, 3), "typestr": typestr(source), "data": or_junk(source, data)}
    entries["shape"] = or_junk(source, tuple(axes(source, ndim)))
    if present & 1:
        entries["strides"] = or_junk(source, axes(source, ndim + (present == 255)))
    if present & 6 == 6:
        entries["descr"] = descr(source)
    if present & 8:
        entries["offset"] = entries["stream"] = or_junk(source, integer(source))
    if present & 240 == 240:
        entries.pop(pick(source, list(entries)))
    return entries


def fuzz_pointer_interface(source: Source) -> None:
    check_accepted(
        interop.view(SimpleNamespace(__array_interface__=interface(source, (integer(source), False))))
    )


def fuzz_buffer_interface(source: Source) -> None:
    raw = bytearray(source.ConsumeUInt(1))
    entries = interface(source, raw)
    start, stop = check_accepted(interop.view(SimpleNamespace(__array_interface__=entries)))
    buffer = interop.view(entries["data"])
    assert buffer.ptr <= start <= stop <= buffer.ptr + buffer.nbytes


def fuzz_cuda_interface(source: Source) -> None:
    data = (DEVICE_MEMORY.ptr + integer(source), source.ConsumeBool())
    start, stop = check_accepted(
        interop.view(SimpleNamespace(__cuda_array_interface__=interface(source, data)))
    )
    assert start == stop or DEVICE_MEMORY.ptr <= start < stop <= DEVICE_MEMORY.ptr + DEVICE_MEMORY.nbytes


def fuzz_dlpack(source: Source) -> None:
    options, count = source.ConsumeUInt(1), dimensions(source)
    # Blocks of the exact size, so that the sanitizer sees any read past them.
    shape, strides = (
        bytearray(struct.pack(f"{count}Q", *(value % 2**64 for value in axes(source, count))))
        for _ in range(2)
    )
    pointers = [
        0 if options & bits == bits else interop.view(axis).ptr for bits, axis in ((7, shape), (8, strides))
    ]
    ndim = pick(source, [-1, 65, 1000, 2**31 - 1, -(2**31)]) if options & 112 == 112 and count < 64 else count
    device = (source.ConsumeUInt(1) % 24, source.ConsumeInt(1))
    dtype = (source.ConsumeUInt(1) % 20, source.ConsumeUInt(1), integer(source) % 2**16)
    data, offset = (integer(source) % 2**64 for _ in range(2))
    tensor = struct.pack("QiiiBBHQQQ", data, *device, ndim, *dtype, *pointers, offset)
    if options & 128:
        version = (pick(source, [1, 1, 1, 0, 2]), source.ConsumeUInt(1))
        name, block = (
            b"dltensor_versioned",
            struct.pack("IIQQQ", *version, 0, DELETER, source.ConsumeUInt(1)) + tensor,
        )
    else:
        name, block = b"dltensor", tensor + struct.pack("QQ", 0, DELETER)
    managed = bytearray(block)
    deletions.clear()
    with suppress(interop.InteropError):
        check_accepted(interop.view(new_capsule(interop.view(managed).ptr, name, None)))
    assert len(deletions) == 1


TARGETS: list[Callable[[Source], None]] = [
    fuzz_dtype,
    fuzz_pointer_interface,
    fuzz_buffer_interface,
    fuzz_cuda_interface,
    fuzz_dlpack,
]


def test_one_input(data: bytes) -> None:
    source = atheris.FuzzedDataProvider(data)
    try:
        pick(source, TARGETS)(source)
    except interop.InteropError:
        return


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one_input)
    atheris.Fuzz()
