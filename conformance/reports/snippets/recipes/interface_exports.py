"""Recipes for a producer of `__array_interface__` or `__cuda_array_interface__`."""

import re
from typing import Any

import numpy as np

from conformance.reports.snippets.recipes import for_producers
from conformance.reports.snippets.recipes.arrays import assert_exported, assert_same, error_of
from conformance.reports.snippets.recipes.capsules import elements_of, export
from conformance.reports.snippets.recipes.given import ATTRIBUTE, new_array, true_values, values_at


def watch_dict(array: Any) -> Any:
    return getattr(array, ATTRIBUTE).copy


def interface_of(array: Any) -> Any:
    """The dict, once the types of its entries have been checked."""
    keys = getattr(array, ATTRIBUTE)
    assert isinstance(keys, dict) and {"shape", "typestr", "version"} <= set(keys), f"it gives {keys!r}"
    for key in ("shape", "strides"):
        numbers = () if keys.get(key) is None else keys[key]
        assert type(numbers) is tuple and all(type(n) is int for n in numbers), f"{key} is {numbers!r}"
    assert re.match(r"[<>|][a-zA-Z]\d*", str(keys["typestr"])), f"typestr is {keys['typestr']!r}"
    assert not isinstance(keys.get("data"), list), "data is a list, and not a tuple"
    return keys


@for_producers("ai.shape.tuple", "ai.typestr.format", "ai.strides.bytes", "ai.values.match")
@for_producers("ai.data.pointer", "ai.data.buffer", "ai.offset.buffer-only", "cai.data.pair")
@for_producers("cai.shape.tuple", "cai.typestr.format", "cai.strides.bytes", "cai.strides.none-contiguous")
@for_producers("cai.values.match")
def described_values() -> None:
    array = new_array()
    keys = interface_of(array)
    data = array if keys.get("data") is None else keys["data"]
    assert_exported(true_values(array), values_at({**keys, "data": data, "mask": None}))


@for_producers("ai.dict.required", "ai.version.int", "cai.dict.required", "cai.version.int")
def form() -> None:
    version = interface_of(new_array())["version"]
    assert version == 3, f"version is {version!r}"


@for_producers("ai.attribute.hasattr", "cai.attribute.hasattr")
def lookup() -> None:
    error = error_of(hasattr, new_array(), ATTRIBUTE)
    assert not error, f"hasattr raises {error!r}"


@for_producers("ai.typestr.opaque", "cai.typestr.opaque")
def opaque_type() -> None:
    typestr = getattr(new_array(), ATTRIBUTE, {}).get("typestr", "")
    assert "V" not in typestr, f"numbers are exported as {typestr}"


@for_producers("ai.descr.format", "cai.descr.format", "ai.descr.size", "cai.descr.size")
def descr() -> None:
    keys = interface_of(new_array())
    assert isinstance(keys["descr"], list), f"descr is {keys['descr']!r}"
    sizes = np.dtype(keys["descr"]).itemsize, np.dtype(keys["typestr"]).itemsize
    assert sizes[0] == sizes[1], f"descr and typestr give the sizes {sizes}"


@for_producers("ai.data.read-only", "cai.data.read-only", saying="marked read-only")
def writable_flag() -> None:
    assert not interface_of(new_array())["data"][1], "writable memory is marked read-only"


@for_producers("ai.data.read-only", "cai.data.read-only")
def read_only_flag() -> None:
    assert interface_of(new_array())["data"][1], "read-only memory is marked writable"


@for_producers("ai.mask.dropped", "cai.mask.dropped")
def mask_is_kept() -> None:
    keys = getattr(new_array(), ATTRIBUTE, None)
    assert keys is None or keys.get("mask") is not None, "masked elements are exported without a mask"


@for_producers("ai.mask.broadcast", "cai.mask.format")
def form_of_the_mask() -> None:
    keys = interface_of(new_array())
    if keys.get("mask") is not None:
        assert hasattr(keys["mask"], ATTRIBUTE), f"mask is {keys['mask']!r}"
        shape = interface_of(keys["mask"])["shape"]
        assert not error_of(np.broadcast_to, np.empty(shape), keys["shape"]), f"the mask's shape is {shape}"


@for_producers("cai.data.empty-zero")
def empty_is_zero() -> None:
    assert interface_of(new_array())["data"][0] == 0, "an empty array has a pointer"


@for_producers("cai.stream.values", "cai.stream.zero-forbidden")
def exported_stream() -> None:
    handle = interface_of(new_array()).get("stream")
    assert handle is None or (type(handle) is int and handle > 0), f"stream is {handle!r}"


@for_producers("protocols.agree.values", "protocols.agree.dtype")
def agreement() -> None:
    array = new_array()
    first, second = elements_of(export(array)), values_at(getattr(array, ATTRIBUTE))
    assert first.dtype == second.dtype, f"DLPack says {first.dtype}, and the interface {second.dtype}"
    assert_same(first, second)


@for_producers("stream.method", "stream.result.pair", "stream.result.version", "stream.result.stable")
def stream_protocol() -> None:
    stream = new_array()
    assert not error_of(lambda: stream.__cuda_stream__()), "__cuda_stream__() cannot be called"
    answer = stream.__cuda_stream__()
    assert type(answer) is tuple and list(map(type, answer)) == [int, int], f"it returns {answer!r}"
    assert answer[0] == 0, f"the version is {answer[0]}"
    assert stream.__cuda_stream__() == answer, "each call gives another handle"
