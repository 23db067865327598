"""Reads `__array_interface__`, `__cuda_array_interface__` and `__array_struct__`."""

from __future__ import annotations

import math
import operator
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from conformance.cases import compact_strides
from conformance.probes import abi, native
from conformance.probes.buffer import View
from conformance.probes.layout import MAX_DIMENSIONS, Layout, Malformed
from conformance.probes.memory import Unreadable, read_integers, read_struct
from conformance.verdicts import Unavailable, show, show_error

HOST = "__array_interface__"
CUDA = "__cuda_array_interface__"
STRUCT = "__array_struct__"

# NumPy adds a unit to times and gives objects no size.
_TYPESTR = re.compile(r"[<>|](?:[tbiufcSUV]\d+|[mM]8(?:\[\w+\])?|O\d*)")


def parse_typestr(typestr: object) -> np.dtype[Any]:
    if not isinstance(typestr, str) or not _TYPESTR.fullmatch(typestr):
        expected = "a byte order (<, > or |), a kind and a byte count, as in '<f4'"
        raise Malformed("typestr is malformed", expected, show(typestr))
    try:
        return np.dtype(typestr)
    except TypeError:
        count = int(re.sub(r"\D", "", typestr) or 0)
        return np.dtype(f"V{-(-count // 8) if typestr[1] == 't' else count}")


def parse_descr(descr: object) -> np.dtype[Any]:
    """Unnamed fields are padding."""
    expected = "a list of (name, typestr or list[, shape]) tuples"
    if not isinstance(descr, list):
        raise Malformed("descr is not a list", expected, show(descr))
    fields: dict[str, tuple[np.dtype[Any], int]] = {}
    offset = 0
    for entry in descr:
        if not isinstance(entry, tuple) or len(entry) not in (2, 3):
            raise Malformed("an entry of descr is malformed", expected, show(entry))
        name, kind, *repeat = entry
        name = name[1] if isinstance(name, tuple) and len(name) == 2 else name
        if not isinstance(name, str) or not all(isinstance(shape, tuple) for shape in repeat):
            raise Malformed("an entry of descr is malformed", expected, show(entry))
        # NumPy pairs a typestr with its metadata, where there is any.
        kind = kind[0] if isinstance(kind, tuple) and kind else kind
        dtype = parse_descr(kind) if isinstance(kind, list) else parse_typestr(kind)
        dtype = np.dtype((dtype, repeat[0])) if repeat else dtype
        if name:
            fields[name] = (dtype, offset)
        offset += dtype.itemsize
    if not fields:
        return np.dtype(f"V{offset}")
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": offset})


def element_type(description: Mapping[str, Any]) -> np.dtype[Any]:
    dtype = parse_typestr(description.get("typestr"))
    if dtype.kind == "V" and description.get("descr") is not None:
        record = parse_descr(description["descr"])
        return record if record.itemsize == dtype.itemsize else dtype
    return dtype


def buffer_of(obj: object, description: Mapping[str, Any]) -> Layout:
    """The bytes behind a `data` that is a buffer, or that is None and so stands for the exporter's."""
    data = description.get("data")
    try:
        held = View(obj if data is None else data, abi.STRIDES)  # with no format, which dates lack
    except (TypeError, ValueError, BufferError) as error:
        expected = "a (pointer, read-only) tuple, a buffer, or None on an object that is a buffer"
        raise Malformed("data is not usable", expected, f"{show(data, 60)} ({show_error(error)})") from None
    return Layout(
        held.raw.buf or 0, (held.raw.len,), (1,), np.dtype(np.uint8), bool(held.raw.readonly), keep=held
    )


def layout(obj: object, attribute: str, description: Mapping[str, Any] | None = None) -> Layout:
    """Reads past harmless slips, such as a list for a tuple. The rules judge those field by field."""
    description = getattr(obj, attribute) if description is None else description
    dtype = element_type(description)
    try:
        shape = tuple(map(operator.index, description["shape"]))
        given = description.get("strides")
        strides = (
            compact_strides(shape, dtype.itemsize) if given is None else tuple(map(operator.index, given))
        )
        keep: tuple[object, ...] = (obj, description)
        if attribute == CUDA or isinstance(description.get("data"), tuple | list):
            pointer, readonly = description["data"]
            ptr = operator.index(pointer)
        else:
            buffer = buffer_of(obj, description)
            ptr, readonly = buffer.ptr + operator.index(description.get("offset") or 0), buffer.readonly
            keep += (buffer,)
    except (KeyError, TypeError, ValueError) as error:
        raise Malformed(f"{attribute} cannot be read", observed=show_error(error)) from None
    if len(strides) != len(shape) or len(shape) > MAX_DIMENSIONS or min(shape, default=0) < 0:
        raise Malformed("shape and strides do not describe an array", observed=f"{shape}, {strides}")
    stream = description.get("stream") if attribute == CUDA else None
    handle = int(stream) if isinstance(stream, int) and stream > 0 else None
    return Layout(ptr, shape, strides, dtype, bool(readonly), attribute == CUDA, handle, keep=keep)


def struct_layout(capsule: object) -> Layout:
    if not native.is_capsule(capsule):
        raise Malformed(f"{STRUCT} is not a capsule", "a PyCapsule", show(capsule))
    try:
        raw = read_struct(abi.PyArrayInterface, native.capsule_pointer(capsule))
        if raw.two != 2 or not 0 <= raw.nd <= MAX_DIMENSIONS:
            observed = f"two = {raw.two}, nd = {raw.nd}"
            raise Malformed("the capsule holds no PyArrayInterface", "two = 2 and a sane nd", observed)
        shape = read_integers(raw.shape, raw.nd)
        strides = read_integers(raw.strides, raw.nd) if raw.strides else compact_strides(shape, raw.itemsize)
    except Unreadable as error:
        raise Malformed("the struct cannot be read", "a live struct", str(error)) from None
    kind = raw.typekind.decode("latin-1")
    if kind not in "biufc" or raw.flags & abi.HAS_DESCR or math.prod(shape) < 0:
        raise Unavailable(f"{STRUCT} is read for plain numbers only")
    little = (sys.byteorder == "little") == bool(raw.flags & abi.NOT_SWAPPED)
    dtype = parse_typestr(f"{'<' if little else '>'}{kind}{raw.itemsize}")
    return Layout(raw.data, shape, strides, dtype, not raw.flags & abi.WRITEABLE, keep=capsule)
