"""Producers of `__array_interface__` and `__cuda_array_interface__`: each key of the dict.

The two share most of their keys, so most checks are declared for both, under the prefixes ai and cai.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from conformance.probes import Layout, Malformed, interface
from conformance.rules.harness import memory
from conformance.rules.harness.compare import Cause, blame, diagnose, is_opaque
from conformance.rules.harness.declare import producer
from conformance.rules.harness.sample import Sample
from conformance.verdicts import (
    Broken,
    Harmful,
    Hazard,
    Irrelevant,
    NotOffered,
    Refused,
    Slip,
    Unavailable,
    show,
    show_error,
)
from interop import driver

ATTRIBUTES = {"ai": interface.HOST, "cai": interface.CUDA}
_REQUIRED = {"ai": ("shape", "typestr", "version"), "cai": ("shape", "typestr", "data", "version")}
_NEWEST = 3


@dataclass
class InterfaceExport:
    """A sample, seen through one of the two interfaces."""

    sample: Sample
    prefix: str

    def __post_init__(self) -> None:
        self.attribute = ATTRIBUTES[self.prefix]
        self.keys = self.keys_of(self.sample.obj)

    def keys_of(self, obj: object) -> Any:
        try:
            return getattr(obj, self.attribute)
        except Exception as error:
            raise Refused(f"{self.attribute} refuses this case: {show_error(error)}") from None

    @property
    def layout(self) -> Layout:
        try:
            return interface.layout(self.sample.obj, self.attribute, self.keys)
        except Malformed as error:
            raise Irrelevant(f"another rule reports that {error.message}") from None

    def blame(self, *causes: Cause) -> None:
        """Fails if the values are wrong for one of `causes`. If they cannot be read here, it passes."""
        with suppress(Unavailable):
            blame(self.sample, self.layout, *causes)


def value_rules(prefix: str) -> tuple[str, ...]:
    own = {
        "ai": ("data.pointer", "data.buffer", "offset.buffer-only"),
        "cai": ("data.pair", "strides.none-contiguous"),
    }
    return tuple(
        f"{prefix}.{name}"
        for name in ("shape.tuple", "typestr.format", "strides.bytes", "values.match", *own[prefix])
    )


def interface_producer(
    *rules: str, reads: bool = False, late: bool = False, after: tuple[str, ...] = (), **traits: Any
) -> Callable[[Any], Any]:
    """Declares a producer's check under each of `rules`. The check is given an `InterfaceExport`.

    reads: the check reads the data, on the stream that the dict names, so that stream must be valid.
    late: the check runs only if the rules on the values have not failed.
    after: further rules that must not have failed, with {} standing for ai or cai.
    """

    def declare(check: Callable[[InterfaceExport], str | None]) -> Any:
        for rule in rules:
            prefix = rule.partition(".")[0]
            earlier = tuple(name.format(prefix) for name in after) + value_rules(prefix) * late
            earlier += ("cai.stream.values",) * (reads and prefix == "cai")
            producer(rule, f"{prefix}.dict.required", after=earlier, **traits)(partial(_run, check, prefix))
        return check

    return declare


def _run(check: Callable[[InterfaceExport], str | None], prefix: str, sample: Sample) -> str | None:
    export = InterfaceExport(sample, prefix)
    if sample.values is not None and isinstance(export.keys, dict):
        dtype, typestr = sample.values.dtype, export.keys.get("typestr")
        if dtype.str[1] == "W" and isinstance(typestr, str) and typestr == dtype.str:
            raise Irrelevant(f"ml_dtypes 0.6 itself gives {dtype} a kind that the interface lacks")
    return check(export)


def _lookup_is_safe(prefix: str, sample: Sample) -> None:
    obj, attribute = sample.obj, ATTRIBUTES[prefix]
    try:
        getattr(obj, attribute)
    except AttributeError:
        raise NotOffered(f"the object does not offer {attribute}") from None
    except Exception as error:
        raise Broken(f"hasattr(obj, {attribute!r}) raises", "AttributeError", show_error(error)) from None


def _has_required_keys(export: InterfaceExport) -> None:
    if not isinstance(export.keys, dict):
        is_near_miss = isinstance(export.keys, Mapping) and export.prefix == "cai"
        finding = Hazard if is_near_miss else Broken
        raise finding(f"{export.attribute} is not a dict", "a dict", show(type(export.keys)))
    if missing := [key for key in _REQUIRED[export.prefix] if key not in export.keys]:
        raise (Slip if missing == ["version"] else Broken)(
            "a required key is missing", ", ".join(_REQUIRED[export.prefix]), f"no {', '.join(missing)}"
        )


for _prefix in ATTRIBUTES:
    producer(f"{_prefix}.attribute.hasattr")(partial(_lookup_is_safe, _prefix))
    producer(f"{_prefix}.dict.required", f"{_prefix}.attribute.hasattr")(
        partial(_run, _has_required_keys, _prefix)
    )


@interface_producer("ai.version.int", "cai.version.int", once=True)
def version_is_current(export: InterfaceExport) -> None:
    if "version" not in export.keys:
        raise Irrelevant("another rule reports that there is no version")
    version = export.keys["version"]
    if not _is_int(version) or version < 0 or (version > _NEWEST and export.prefix == "cai"):
        raise Broken("version is not a known version number", f"an int, at most {_NEWEST}", show(version))
    if version != _NEWEST:
        raise Hazard("version is not the current one", str(_NEWEST), str(version))


@interface_producer("cai.stream.values")
def stream_is_a_handle(export: InterfaceExport) -> None:
    stream = export.keys.get("stream")
    if stream is not None and not (_is_int(stream) and 0 <= stream < 1 << 64):
        raise Broken("stream is not a stream handle", "None, 1, 2 or a handle, as an int", show(stream))
    if stream and driver.available():
        try:
            driver.stream_device(int(stream))
        except RuntimeError as error:
            raise Broken("the driver does not know the stream", "a live stream", show_error(error)) from None


@interface_producer("cai.stream.zero-forbidden")
def stream_is_not_zero(export: InterfaceExport) -> None:
    stream = export.keys.get("stream")
    if _is_int(stream) and stream == 0:
        raise Broken("stream is 0, which could mean either default stream", "1, 2 or None", "0")


@interface_producer("ai.shape.tuple", "cai.shape.tuple", reads=True)
def shape_is_right(export: InterfaceExport) -> None:
    shape = export.keys["shape"]
    complaint = ("shape is not a tuple of sizes", "a tuple of ints, none negative", show(shape))
    if not _is_int_tuple(_as_tuple(shape)) or any(length < 0 for length in shape):
        raise Broken(*complaint)
    export.blame("shape")
    _require_tuple(shape, *complaint)
    _prefer_builtin_ints("shape", shape)


@interface_producer("ai.typestr.format", "cai.typestr.format", reads=True)
def typestr_is_right(export: InterfaceExport) -> None:
    interface.parse_typestr(export.keys["typestr"])
    export.blame("dtype", "byte order")


@interface_producer("ai.typestr.opaque", "cai.typestr.opaque", late=True)
def numbers_are_not_opaque(export: InterfaceExport) -> None:
    truth = export.sample.truth
    if truth is None:
        raise Irrelevant("the true type is unknown")
    if is_opaque(export.layout.dtype) and truth.dtype.type is not np.void:
        raise Broken(
            f"{truth.dtype} is exported as opaque bytes", "AttributeError", show(export.keys["typestr"])
        )


@interface_producer("ai.strides.bytes", "cai.strides.bytes", reads=True)
def strides_are_right(export: InterfaceExport) -> None:
    strides, shape = export.keys.get("strides"), export.keys["shape"]
    complaint = ("strides is malformed", "None, or a tuple with an int for each axis", show(strides))
    if strides is not None and (
        not _is_int_tuple(_as_tuple(strides)) or (_is_int_tuple(shape) and len(strides) != len(shape))
    ):
        raise Broken(*complaint)
    if strides is not None or export.prefix == "ai":
        export.blame("strides")
    _require_tuple(strides, *complaint)
    _prefer_builtin_ints("strides", strides or ())


@interface_producer("cai.strides.none-contiguous", reads=True)
def no_strides_means_c_order(export: InterfaceExport) -> None:
    if export.keys.get("strides") is not None:
        raise Irrelevant("the strides are always spelled out")
    try:
        blame(export.sample, export.layout, "strides")
    except Harmful as harm:
        raise Harmful(
            "strides is None, but the array is not in C order", harm.expected, harm.observed
        ) from None


@interface_producer("ai.offset.buffer-only")
def offset_goes_with_a_buffer(export: InterfaceExport) -> None:
    offset = export.keys.get("offset")
    if offset is not None and not _is_int(offset):
        raise Broken("offset is not an int", "a count of bytes", show(offset))
    if offset and isinstance(export.keys.get("data"), tuple):
        finding = Harmful if _needs_offset(export) else Hazard
        raise finding("offset comes with a pointer, where consumers ignore it", "no offset", str(offset))


@interface_producer("ai.data.pointer", "cai.data.pair", reads=True)
def data_points_at_the_first_element(export: InterfaceExport) -> None:
    data = export.keys.get("data")
    if export.prefix == "ai" and not isinstance(data, tuple | list):
        raise Irrelevant("data is always a buffer")
    complaint = ("data is not a pointer and a flag", "(int, bool)", show(data))
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if not (is_pair and _is_int(data[0]) and 0 <= data[0] < 1 << 64 and isinstance(data[1], int | np.bool_)):
        raise Broken(*complaint)
    if not _needs_offset(export):
        export.blame("pointer")
    _require_tuple(data, *complaint)
    _prefer_builtin_ints("data", data[:1])


@interface_producer("ai.data.buffer")
def buffer_holds_the_array(export: InterfaceExport) -> None:
    if isinstance(export.keys.get("data"), tuple | list):
        raise Irrelevant("data is always a pointer")
    try:
        start, end = interface.buffer_of(export.sample.obj, export.keys).bounds
    except Malformed as error:
        raise Harmful(error.message, error.expected, error.observed) from None
    low, high = export.layout.bounds
    export.blame("pointer")
    if export.layout.size and not start <= low <= high <= end:
        observed = f"bytes {low - start} to {high - start}"
        raise Harmful("the array does not fit in its buffer", f"bytes 0 to {end - start}", observed)


@interface_producer("cai.data.empty-zero")
def empty_pointer_is_zero(export: InterfaceExport) -> None:
    if export.layout.size or export.keys.get("version") in (0, 1):
        raise Irrelevant("no empty case is exported at version 2 or later")
    if export.layout.ptr:
        raise Broken("an empty array has a pointer", "0", "an address")


@interface_producer("ai.values.match", "cai.values.match", reads=True)
def values_are_right(export: InterfaceExport) -> None:
    blame(export.sample, export.layout, "values")


@interface_producer("ai.descr.format", "cai.descr.format", after=("{}.typestr.format",))
def descr_is_well_formed(export: InterfaceExport) -> None:
    if export.keys.get("descr") is None:
        raise Irrelevant("no case has a descr")
    try:
        interface.parse_descr(export.keys["descr"])
    except Malformed as error:
        raise Harmful(error.message, error.expected, error.observed) from None


@interface_producer("ai.descr.size", "cai.descr.size")
def descr_adds_up(export: InterfaceExport) -> None:
    try:
        described = interface.parse_descr(export.keys.get("descr")).itemsize
        stated = interface.parse_typestr(export.keys["typestr"]).itemsize
    except Malformed:
        raise Irrelevant("no case has a well-formed descr") from None
    if described != stated:
        raise Broken("descr and typestr give different sizes", f"{stated} bytes", f"{described} bytes")


@interface_producer("ai.mask.broadcast", "cai.mask.format")
def mask_is_well_formed(export: InterfaceExport) -> None:
    mask = export.keys.get("mask")
    if mask is None:
        raise Irrelevant("no case exports a mask")
    try:
        shape = interface.layout(mask, export.attribute).shape
    except (Malformed, AttributeError):
        raise Broken(
            "the mask does not offer the interface",
            f"None, or an object with {export.attribute}",
            show(mask),
        ) from None
    with suppress(ValueError):
        if np.broadcast_shapes(shape, export.layout.shape) == export.layout.shape:
            return
    raise Broken("the mask does not broadcast to the array", f"a fit for {export.layout.shape}", str(shape))


@interface_producer("ai.mask.dropped", "cai.mask.dropped")
def mask_is_exported(export: InterfaceExport) -> None:
    memory.judge_mask(export.sample, exported=export.keys.get("mask") is not None)


def _needs_offset(export: InterfaceExport) -> bool:
    """Whether the values are right only for a reader that adds `offset` to the pointer."""
    offset = export.keys.get("offset")
    if export.prefix == "ai" and _is_int(offset) and offset:
        with suppress(Unavailable):
            return (
                diagnose(export.sample, replace(export.layout, ptr=export.layout.ptr + int(offset))) is None
            )
    return False


def _is_int(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_int_tuple(value: object) -> bool:
    return isinstance(value, tuple) and all(map(_is_int, value))


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _require_tuple(value: object, *complaint: str) -> None:
    if isinstance(value, list):
        raise Slip(*complaint)


def _prefer_builtin_ints(key: str, values: tuple[Any, ...]) -> None:
    if not all(isinstance(value, int) for value in values):
        raise Hazard(
            f"{key} holds NumPy integers, which readers in C may reject", "Python ints", "NumPy integers"
        )
