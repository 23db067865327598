"""Recipes for the fields and the keywords of a DLPack producer."""

import contextlib
import ctypes
import inspect

from conformance.reports.snippets.recipes import for_producers
from conformance.reports.snippets.recipes.arrays import assert_exported, assert_same, error_of
from conformance.reports.snippets.recipes.capsules import (
    address,
    device_of,
    elements_of,
    export,
    exports,
    name_of,
    unpack,
)
from conformance.reports.snippets.recipes.device import cuda
from conformance.reports.snippets.recipes.given import new_array, sample, true_values


@for_producers("dlpack.dtype.matches", when="float8")
@for_producers("dlpack.dtype.matches", when="float6_")
@for_producers("dlpack.dtype.matches", when="bfloat")
def code_of_a_narrow_float() -> None:
    eights = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
    codes = {f"float8_{name}": code for code, name in enumerate(eights, 7)}
    codes |= {"bfloat16": 4, "float6_e2m3fn": 15, "float6_e3m2fn": 16}
    code, name = export(new_array()).tensor.code, sample().dtype.name
    assert code == codes[name], f"{name} has the code {code}, not {codes[name]}"


@for_producers(
    "dlpack.export.capsule", "dlpack.tensor.readable", "dlpack.shape.matches", "dlpack.values.match"
)
@for_producers("dlpack.dtype.matches", "dlpack.dtype.native-endian", "dlpack.strides.elements")
@for_producers("dlpack.data.byte-offset")
def exported_values() -> None:
    array = new_array()
    for managed in exports(array):
        assert_exported(true_values(array), elements_of(managed))


@for_producers("dlpack.methods.both")
def methods() -> None:
    array = new_array()
    for name in ("__dlpack__", "__dlpack_device__"):
        assert callable(getattr(array, name, None)), f"there is no {name}"


@for_producers("dlpack.export.buffer-error")
def type_of_refusal() -> None:
    error = error_of(export, new_array())
    assert isinstance(error, BufferError), f"expected BufferError, got {error or 'a result'!r}"


@for_producers("dlpack.export.mask")
def mask() -> None:
    assert error_of(export, new_array()), "an array with masked elements is exported without its mask"


@for_producers("dlpack.capsule.name-legacy", "dlpack.capsule.name-versioned")
def names() -> None:
    for managed in exports(new_array()):
        is_versioned = ctypes.c_uint32.from_address(ctypes.addressof(managed)).value == 1  # the major version
        name = name_of(managed.capsule)
        assert name == (b"dltensor_versioned" if is_versioned else b"dltensor"), f"the name is {name}"


@for_producers("dlpack.capsule.fresh")
def fresh() -> None:
    array = new_array()
    first, second = export(array), export(array)
    assert ctypes.addressof(first) != ctypes.addressof(second), "two exports share one managed tensor"


@for_producers("dlpack.device.tuple", "dlpack.device.matches-capsule", "dlpack.device.id-zero")
def device() -> None:
    array = new_array()
    pair = array.__dlpack_device__()
    assert isinstance(pair, tuple) and len(pair) == 2, f"__dlpack_device__ gives {pair!r}"
    kind, index = getattr(pair[0], "value", pair[0]), pair[1]
    assert kind not in (1, 3, 13) or index == 0, f"device type {kind} has the id {index}"
    for managed in exports(array):
        assert device_of(managed) == (kind, index), (
            f"the capsule says {device_of(managed)}, and the method {pair}"
        )


@for_producers("dlpack.dtype.known-code", "dlpack.dtype.bool")
def type_code() -> None:
    array = new_array()
    for managed in exports(array):
        code, bits = managed.tensor.code, managed.tensor.bits
        is_right = (code, bits) == (6, 8) if true_values(array).dtype == bool else code <= 17
        assert is_right, f"the type code is {code}, with {bits} bits"


@for_producers("dlpack.dtype.subbyte-bits", "dlpack.dtype.subbyte-packed")
def narrow_elements() -> None:
    managed = export(new_array())
    tensor = managed.tensor
    assert tensor.bits == {15: 6, 16: 6, 17: 4}[tensor.code], f"type {tensor.code} has {tensor.bits} bits"
    first_bytes = ctypes.string_at(address(managed), 2)
    is_padded = not any(byte >> tensor.bits for byte in first_bytes)
    assert managed.flags & 4 or not is_padded, "each element has a byte, but the flags do not say so"


@for_producers("dlpack.data.aligned")
def alignment() -> None:
    managed = export(new_array())
    size = min(managed.tensor.bits // (16 if managed.tensor.code == 5 else 8), 8)
    assert address(managed) % size == 0, f"the data is not aligned to {size} bytes"


@for_producers("dlpack.strides.non-null")
def strides_are_given() -> None:
    managed = export(new_array())
    assert managed.tensor.strides or managed.version[:] < [1, 2], f"NULL strides in {managed.version[:]}"


@for_producers("dlpack.data.empty-null")
def empty_is_null() -> None:
    for managed in exports(new_array()):
        assert not managed.tensor.data, "an empty tensor has a data pointer"


@for_producers("dlpack.flags.default-zero")
def stray_flags() -> None:
    managed = export(new_array())
    assert managed.flags < (8 if managed.tensor.bits < 8 else 4), f"the flags are {managed.flags:#b}"


@for_producers("dlpack.flags.read-only", saying="marked read-only")
def writable() -> None:
    assert not export(new_array()).flags & 1, "writable memory has the flag READ_ONLY"


@for_producers("dlpack.flags.read-only")
def read_only() -> None:
    assert export(new_array()).flags & 3, "read-only memory has neither READ_ONLY nor IS_COPIED"


@for_producers("dlpack.flags.read-only-legacy")
def read_only_in_a_legacy_capsule() -> None:
    array = new_array()
    first, second = unpack(array.__dlpack__()), unpack(array.__dlpack__())
    assert address(first) != address(second), "read-only memory is shared in a capsule that cannot say so"


@for_producers("dlpack.flags.is-copied")
def copies_are_flagged() -> None:
    array = new_array()
    for copy in (None, True):
        first, second = export(array, copy=copy), export(array, copy=copy)
        copies = address(first) != address(second)
        assert copies == bool(first.flags & 2), f"{copy=}: {copies=}, but the flags are {first.flags:#b}"


@for_producers("dlpack.methods.keywords")
def keywords() -> None:
    array = new_array()
    for name in ("stream", "max_version", "dl_device", "copy"):
        error = error_of(array.__dlpack__, **{name: None})
        assert not error, f"{name}=None raises {error!r}"
    for parameter in inspect.signature(array.__dlpack__).parameters.values():
        assert parameter.kind != parameter.POSITIONAL_OR_KEYWORD, f"{parameter} is not keyword-only"
        assert parameter.default in (None, parameter.empty), f"{parameter} does not default to None"


@for_producers("dlpack.version.legacy-default")
def legacy_by_default() -> None:
    managed = unpack(new_array().__dlpack__())
    assert not managed.version, "a call without max_version gets the versioned struct"


@for_producers("dlpack.version.negotiate")
def negotiation() -> None:
    array = new_array()
    answers = [unpack(array.__dlpack__(max_version=asked)) for asked in ((1, 0), (1, 99), (2, 0))]
    versions = [managed.version and managed.version[:] for managed in answers]
    assert [1, 99] not in versions and (all(versions) or not any(versions)), f"the versions are {versions}"
    assert not unpack(array.__dlpack__(max_version=(0, 8))).version, "version 0.8 gets the versioned struct"


@for_producers("dlpack.copy.true", "dlpack.copy.false", saying="no max_version")
def copy_in_a_legacy_capsule() -> None:
    array = new_array()
    for copy in (True, False):
        with contextlib.suppress(BufferError):
            first, second = unpack(array.__dlpack__(copy=copy)), unpack(array.__dlpack__(copy=copy))
            assert (address(first) != address(second)) == copy, f"{copy=} is ignored, or a copy is freed"
            assert_same(elements_of(export(array)), elements_of(first))


@for_producers("dlpack.copy.true")
def copy_true() -> None:
    array = new_array()
    original, copied = export(array), export(array, copy=True)
    assert address(copied) != address(original), "copy=True shares the array's memory"
    assert_same(elements_of(original), elements_of(copied))


@for_producers("dlpack.copy.false")
def copy_false() -> None:
    array = new_array()
    first, second = export(array, copy=False), export(array, copy=False)
    assert address(first) == address(second), "copy=False gives new memory each time"
    assert_same(elements_of(export(array)), elements_of(first))


@for_producers("dlpack.copy.impossible")
def copy_false_cannot_be_met() -> None:
    for keywords in ({}, {"dl_device": (1, 0)}):
        error = error_of(export, new_array(), copy=False, **keywords)
        assert error is None or isinstance(error, BufferError | ValueError), f"copy=False raises {error!r}"


@for_producers("dlpack.copy.none")
def copy_none() -> None:
    array = new_array()
    shared, default = export(array, copy=False), export(array)
    assert address(default) == address(shared), "the default export copies, though copy=False can share"


@for_producers("dlpack.dl-device.unsupported")
def foreign_device() -> None:
    error = error_of(export, new_array(), dl_device=(4, 0))
    assert isinstance(error, BufferError), (
        f"expected BufferError for an OpenCL device, got {error or 'a result'!r}"
    )


@for_producers("dlpack.dl-device.cpu")
def host_device() -> None:
    managed = export(new_array(), dl_device=(1, 0))
    assert device_of(managed) == (1, 0), f"the tensor is on {device_of(managed)}"


@for_producers("dlpack.stream.wide-handle")
def wide_stream_handle() -> None:
    array, stream = new_array(), ctypes.c_size_t(1 << 46)  # memory on the CPU has no use for it
    if array.__dlpack_device__()[0] != 1:
        cuda("cuStreamCreate", ctypes.byref(stream), 1)
    error = error_of(export, array, stream=stream.value)
    assert not isinstance(error, OverflowError | TypeError), f"stream={stream.value:#x} raises {error!r}"


@for_producers("dlpack.stream.cpu-none")
def no_stream_on_the_host() -> None:
    assert error_of(export, new_array(), stream=1), "stream=1 is accepted for memory on the CPU"
