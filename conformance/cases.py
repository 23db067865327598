"""The arrays of known values that the suite hands to a subject."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance import guarded
from conformance.verdicts import Unavailable

Array = NDArray[Any]

ALIGNMENT = 256
# Fills the gaps between elements and a margin on either side, so a stray read is wrong in a repeatable way.
FILLER = 0xA5
MARGIN = 1024

_RECORDS: dict[str, Any] = {
    "record": {"names": ["tag", "weight"], "formats": ["u1", "<f4"], "offsets": [0, 4], "itemsize": 12},
    "record-packed": [("tag", "u1"), ("weight", "<f8")],
    "record-nested": [("key", ">i4"), ("place", [("row", "<u2"), ("column", "<i2")]), ("ends", "<f4", (2,))],
}
_NAME = re.compile(r"([^:/]+):([\dx]*):([-\d,]*|C):\+(\d+)(:ro)?")


@dataclass(frozen=True)
class Case:
    """The type and the memory layout of an array of known values.

    dtype: a name known to NumPy or ml_dtypes, or one of the structured types "record" (with padding),
        "record-packed" and "record-nested".
    shape: the extent of each axis.
    strides: the step of each axis in bytes, which may be negative or 0. None means C order.
    offset: the distance in bytes of the first element from a 256-byte boundary.
    readonly: whether the array is marked read-only.
    label: the name of a standard case. Leave it empty in your own, and `name` spells out the layout.
    since: the edition of the rule set that added a standard case.

    Raises ValueError for a negative extent or offset, or for strides that do not fit the shape.

    >>> case = Case("int16", shape=(2, 3), strides=(-2, 8), offset=6)
    >>> case.name, case.values().strides
    ('int16:2x3:-2,8:+6', (-2, 8))
    """

    dtype: str = "float32"
    shape: tuple[int, ...] = (3, 4)
    strides: tuple[int, ...] | None = None
    offset: int = 0
    readonly: bool = False
    label: str = field(default="", compare=False)
    since: int = field(default=1, compare=False)

    def __post_init__(self) -> None:
        if any(extent < 0 for extent in self.shape) or self.offset < 0:
            raise ValueError(f"extents and offset cannot be negative: {self.shape}, {self.offset}")
        if self.strides is not None and len(self.strides) != len(self.shape):
            raise ValueError(f"strides {self.strides} do not fit shape {self.shape}")

    @property
    def name(self) -> str:
        """The label of a standard case, or else a spelling of the whole layout."""
        shape = "x".join(map(str, self.shape))
        strides = "C" if self.strides is None else ",".join(map(str, self.strides))
        return self.label or f"{self.dtype}:{shape}:{strides}:+{self.offset}{':ro' * self.readonly}"

    @staticmethod
    def named(name: str) -> Case:
        """The case whose `name` this is, standard or spelled out. Raises ValueError for any other text."""
        if name in STANDARD:
            return STANDARD[name]
        match = _NAME.fullmatch(name)
        if not match:
            raise ValueError(f"{name!r} is not the name of a case")
        dtype, shape, strides, offset, readonly = match.groups()
        steps = None if strides == "C" else _integers(strides, ",")
        return Case(dtype, _integers(shape, "x"), steps, int(offset), bool(readonly))

    def values(self, seed: int = 0) -> Array:
        """A new NumPy array of this layout. Each `seed` gives other values, and always the same ones.

        Its `base` is a larger block with filler around the values, so a stray read shows. An access
        beyond the block faults.
        """
        dtype = resolve_dtype(self.dtype)
        strides = self.strides or compact_strides(self.shape, dtype.itemsize)
        low, high = extent(self.shape, strides, dtype.itemsize)
        block = guarded.allocate(high - low + self.offset + ALIGNMENT + 2 * MARGIN, FILLER)
        start = MARGIN - low
        start += -(address_of(block) + start) % ALIGNMENT + self.offset
        array: Array = np.ndarray(self.shape, dtype, block, start, strides)
        array[...] = _pattern(dtype, math.prod(self.shape), seed).reshape(self.shape)
        array.flags.writeable = not self.readonly
        return array


def resolve_dtype(name: str) -> np.dtype[Any]:
    """The NumPy type of a `Case`'s `dtype`. Raises `Unavailable` if ml_dtypes is needed and missing."""
    if not re.match(r"bfloat16|b?complex32|float[468]_|u?int4", name):
        known: np.dtype[Any] = np.dtype(_RECORDS.get(name, name))
        return known
    if not hasattr(_ml_dtypes(), name):
        raise Unavailable(f"{name} needs a working release of the ml_dtypes package")
    dtype: np.dtype[Any] = np.dtype(getattr(_ml_dtypes(), name))
    return dtype


def address_of(array: Array) -> int:
    """The address of the first element of `array`."""
    return int(array.__array_interface__["data"][0])


def compact_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The byte strides of an array of `shape` in C order, whose elements take `itemsize` bytes."""
    return tuple(itemsize * math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


def extent(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    """The half-open range of bytes that an array touches, relative to its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + itemsize


def fitted(label: str, plain: Case) -> Case:
    """The case of `FITTED` that has this label, in the shape and the type of `plain`."""
    strides = FITTED[label](plain.shape, resolve_dtype(plain.dtype).itemsize)
    return replace(plain, strides=strides, label=label, since=2)


def _scaled(shape: tuple[int, ...], itemsize: int, first: int) -> tuple[int, ...]:
    """C order, with the stride of the first axis multiplied by `first`."""
    strides = compact_strides(shape, itemsize)
    return (*(first * stride for stride in strides[:1]), *strides[1:])


@cache
def _ml_dtypes() -> ModuleType | None:
    try:
        return import_module("ml_dtypes")
    except Exception:  # a build for another NumPy fails in many ways
        return None


def _integers(text: str, separator: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(separator) if part)


def _pattern(dtype: np.dtype[Any], size: int, seed: int) -> Array:
    """Distinct values that need the type's sign and full width, so that a mislabelled type shows."""
    count = np.arange(size) + 1 + 37 * seed
    sign = 1 - 2 * (np.arange(size) % 2)
    if dtype.names:
        records = np.zeros(size, dtype)
        for name in dtype.names:
            member = dtype[name]
            if member.names or member.shape:
                parts = _pattern(member.base, size * math.prod(member.shape), seed + 1)
                records[name] = parts.reshape(size, *member.shape)
            else:
                records[name] = count % 100
        return records
    top = 8 * dtype.itemsize - 1
    patterns = {
        "b": lambda: count % 5 % 2 == 1,
        "i": lambda: sign * (count % 61 + (1 << top - 1)),
        "u": lambda: (count % 127).astype(np.uint64) + np.uint64(1 << top),
        "f": lambda: sign * (count % 1021 + 0.1),
        "c": lambda: sign * (count % 1021 + 0.1) + 1j * (count % 1021 + 0.25),
        "V": lambda: sign * (count % 7 + 1) / 2,  # the floats of ml_dtypes
        "float8_e8m0fnu": lambda: 2.0 ** (count % 7),  # it holds only powers of two
        # These two differ only in their highest exponent, which is a number in one and infinity in the other.
        "float8_e4m3fn": lambda: np.where(np.arange(size) == 15, 448, sign * (count % 7 + 1) / 2),
        "float8_e4m3": lambda: np.where(np.arange(size) == 11, np.inf, sign * (count % 7 + 1) / 2),
    }
    kind = "c" if "complex" in dtype.name else dtype.kind
    pattern = patterns.get(dtype.name, patterns.get(kind, lambda: count))
    values: Array = pattern()  # type: ignore[no-untyped-call]
    return values.astype(dtype)


_NUMBERS = (
    *("float32", "float64", "float16", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "complex64", "complex128", "bool"),
)
_NARROW_FLOATS = ("bfloat16", "float8_e4m3fn", "float4_e2m1fn")
_RARE_NUMBERS = (
    *("float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "complex32", "bcomplex32"),
)

# Byte strides from a shape and an item size, for a library that takes only some shapes or types.
FITTED: dict[str, Callable[[tuple[int, ...], int], tuple[int, ...]]] = {
    "padded-fitted": lambda shape, size: compact_strides(tuple(length + 1 for length in shape), size),
    "stepped-fitted": lambda shape, size: compact_strides(shape, 2 * size),
    "fortran-fitted": lambda shape, size: compact_strides(shape[::-1], size)[::-1],
    "flipped-fitted": lambda shape, size: _scaled(shape, size, -1),
    "reversed-fitted": lambda shape, size: compact_strides(shape, -size),
    "broadcast-fitted": lambda shape, size: _scaled(shape, size, 0),
}

# The plainest case comes first: rules that need only one array use the first that the subject exports.
STANDARD = {
    case.name: case
    for case in (
        *(Case(dtype, label=dtype) for dtype in _NUMBERS),
        Case(shape=(12,), label="1-d"),
        Case("int64", (12,), label="1-d-int64"),
        Case("uint8", (12,), label="1-d-uint8"),
        Case("bool", (12,), label="1-d-bool"),
        Case(shape=(2, 3, 4), label="3-d"),
        Case(shape=(2, 1, 2, 3, 1, 2), label="6-d"),
        Case(shape=(), label="0-d"),
        Case(shape=(0, 3), label="empty"),
        Case(shape=(0,), label="empty-1-d"),
        Case(offset=20, label="offset"),
        Case(shape=(7,), offset=20, label="offset-1-d"),
        Case(strides=(4, 12), label="fortran"),
        Case(shape=(2, 3, 4), strides=(4, 32, 8), label="permuted"),
        Case(strides=(24, 4), label="padded-rows"),
        Case(strides=(64, 8), label="stepped"),
        Case("int16", (6,), (6,), label="stepped-1-d"),
        Case(strides=(-16, -4), label="reversed"),
        Case(strides=(0, 4), label="broadcast"),
        Case(shape=(3, 1, 4), strides=(16, 396, 4), label="length-1"),
        Case(shape=(1, 4), strides=(0, 4), label="length-1-zero-stride"),
        Case(shape=(4, 1), strides=(12, 4), label="column"),
        Case(readonly=True, label="read-only"),
        Case(shape=(12,), readonly=True, label="read-only-1-d"),
        Case(np.dtype("float32").newbyteorder().str, label="byte-swapped"),
        Case(offset=1, label="unaligned"),
        Case(shape=(6,), strides=(6,), label="odd-stride"),
        Case("record", (4,), label="record"),
        Case("datetime64[ns]", (4,), label="datetime"),
        Case("S3", (4,), label="bytes"),
        Case("U3", (4,), label="text"),
        Case("longdouble", (4,), label="longdouble"),
        *(Case(dtype, label=dtype) for dtype in _NARROW_FLOATS),
        *(Case(dtype, label=dtype, since=2) for dtype in _RARE_NUMBERS),
        Case("float8_e4m3fn", (4, 4), label="float8_e4m3fn-largest", since=2),
        Case("datetime64[D]", (4,), label="datetime-days", since=2),
        Case("datetime64[25s]", (4,), label="datetime-multiple", since=2),
        Case("timedelta64[us]", (4,), label="timedelta", since=2),
        Case("record-packed", (4,), label="record-packed", since=2),
        Case("record-nested", (4,), label="record-nested", since=2),
        Case(shape=(3, 0), label="empty-last-axis", since=2),
        Case(shape=(0, 3), strides=(0, 0), label="empty-zero-strides", since=2),
        Case(shape=(6,), strides=(-4,), label="reversed-1-d", since=2),
        *(fitted(label, Case(shape=(2, 3, 4))) for label in FITTED),
    )
}
