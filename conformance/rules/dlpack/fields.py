"""DLPack producers: the capsule, and each field of the tensor inside it."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from conformance import probes
from conformance.cases import ALIGNMENT
from conformance.probes import Unreadable, abi, dlpack, native
from conformance.rules.harness import memory
from conformance.rules.harness.compare import Cause, admits_dtype, blame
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
    is_accident,
    show,
    show_error,
)

METHODS = "dlpack.methods.both"
CAPSULE = "dlpack.export.capsule"
STRUCT = "dlpack.tensor.readable"
DEVICE = "dlpack.device.tuple"
TYPE_RULES = ("dlpack.dtype.known-code", "dlpack.dtype.bool", "dlpack.dtype.subbyte-bits")
_BLAMED: dict[str, Cause] = {
    "dlpack.shape.matches": "shape",
    "dlpack.dtype.matches": "dtype",
    "dlpack.strides.elements": "strides",
    "dlpack.data.byte-offset": "pointer",
    "dlpack.values.match": "values",
}
VALUE_RULES = (*TYPE_RULES, "dlpack.dtype.subbyte-packed", "dlpack.dtype.native-endian", *_BLAMED)

_ALIGNMENT_SAMPLES = 12


@producer(METHODS)
def has_both_methods(sample: Sample) -> None:
    obj = sample.obj
    missing = [name for name in ("__dlpack__", "__dlpack_device__") if not _has_method(obj, name)]
    if len(missing) == 2:
        raise NotOffered("the object does not offer DLPack")
    if missing:
        finding = Broken if "__dlpack__" in missing else Slip
        raise finding(f"{missing[0]} is missing", "both __dlpack__ and __dlpack_device__", "only one")


@producer(CAPSULE, METHODS)
def returns_a_capsule(sample: Sample) -> None:
    error = _export_error(sample)
    # A type missing from a lookup table is a refusal, if a clumsy one.
    if error and is_accident(error) and not isinstance(error, KeyError):
        raise Broken("__dlpack__ trips over this array", "a capsule or BufferError", show_error(error))
    for capsule in sample.capsules:
        if not native.is_capsule(capsule):
            raise Broken("__dlpack__ does not return a capsule", "a PyCapsule", show(capsule))


@producer("dlpack.export.buffer-error", METHODS, after=(CAPSULE,))
def refuses_with_buffer_error(sample: Sample) -> None:
    error = _export_error(sample)
    if error and not isinstance(error, BufferError):
        raise Broken(f"__dlpack__ refuses with {type(error).__name__}", "BufferError", show_error(error))
    if error:
        return
    if sample.values is not None and sample.values.dtype.kind in "mMSU":
        with suppress(probes.Malformed):
            if sample.wraps(sample.tensor.layout()):
                observed = f"a tensor of type {sample.tensor.dtype}"
                raise Broken(f"DLPack cannot express {sample.values.dtype}", "BufferError", observed)
    raise Irrelevant("the producer refuses none of the cases")


@producer("dlpack.capsule.name-legacy", CAPSULE)
def names_legacy_capsules(sample: Sample) -> None:
    _judge_names(sample, versioned=False)


@producer("dlpack.capsule.name-versioned", CAPSULE)
def names_versioned_capsules(sample: Sample) -> None:
    _judge_names(sample, versioned=True)


@producer(STRUCT, CAPSULE, after=("dlpack.capsule.name-legacy", "dlpack.capsule.name-versioned"))
def struct_is_readable(sample: Sample) -> None:
    for tensor in sample.tensors:
        if 0 in tensor.dtype[1:]:
            raise Broken("the elements have no size", "bits and lanes of 1 or more", f"type {tensor.dtype}")


@producer(DEVICE, CAPSULE)
def device_is_a_pair(sample: Sample) -> None:
    if not _has_method(sample.obj, "__dlpack_device__"):
        raise Irrelevant(f"{METHODS} reports that __dlpack_device__ is missing")
    try:
        device = dlpack.announced_device(sample.obj)
    except Exception as error:
        raise Broken("__dlpack_device__ raises", "(device type, device id)", show_error(error)) from None
    if not (
        isinstance(device, tuple)
        and len(device) == 2
        and all(isinstance(n, int | np.integer) for n in device)
    ):
        is_list = isinstance(device, list) and [isinstance(n, int) for n in device] == [True, True]
        raise (Slip if is_list else Broken)(
            "__dlpack_device__ does not give a pair of ints", "(device type, device id)", show(device)
        )
    if device[0] not in abi.DEVICE_TYPES or device[1] < 0:
        finding = Hazard if device[0] > max(abi.DEVICE_TYPES) else Broken
        raise finding("__dlpack_device__ names no known device", "a DLDeviceType and an id", show(device))


@producer("dlpack.device.matches-capsule", STRUCT, DEVICE)
def device_matches_capsule(sample: Sample) -> None:
    announced = announced_device(sample)
    for tensor in sample.tensors:
        if tensor.device != announced:
            kinds = {tensor.device[0], announced[0]}
            is_benign = kinds <= abi.HOST_DEVICES or kinds == abi.STREAM_DEVICES
            finding = Broken if is_benign else Harmful
            raise finding(
                "the capsule names another device than __dlpack_device__", str(announced), str(tensor.device)
            )


@producer("dlpack.device.id-zero", STRUCT, DEVICE)
def host_device_has_id_zero(sample: Sample) -> None:
    for kind, index in (announced_device(sample), *(tensor.device for tensor in sample.tensors)):
        if kind in (abi.CPU, abi.CUDA_HOST, abi.CUDA_MANAGED) and index != 0:
            raise Broken(f"device type {kind} has a non-zero id", "0", str(index))


@producer("dlpack.dtype.known-code", STRUCT)
def type_code_is_known(sample: Sample) -> None:
    for tensor in sample.tensors:
        if tensor.dtype[0] > abi.LAST_CODE:
            raise Broken(
                "the type code is not in DLDataTypeCode", f"0 to {abi.LAST_CODE}", str(tensor.dtype[0])
            )


@producer("dlpack.dtype.bool", STRUCT)
def bool_has_its_own_code(sample: Sample) -> None:
    is_bool = sample.truth is not None and sample.truth.dtype.kind == "b"
    if not is_bool and sample.tensor.dtype[0] != abi.BOOL:
        raise Irrelevant("no case of booleans is exported")
    for tensor in sample.tensors:
        code, bits, _ = tensor.dtype
        is_converted = code != abi.BOOL and (
            bits != 8 or admits_dtype(sample.obj, dlpack.element_type(code, bits))
        )
        if (code, bits) != (abi.BOOL, 8) and not is_converted:
            raise Broken("booleans are exported as another type", str((abi.BOOL, 8, 1)), str(tensor.dtype))


@producer("dlpack.dtype.subbyte-bits", STRUCT)
def subbyte_types_state_their_width(sample: Sample) -> None:
    code, bits, _ = sample.tensor.dtype
    if code not in abi.SUBBYTE_BITS:
        raise Irrelevant("no case of a sub-byte type is exported")
    if bits != abi.SUBBYTE_BITS[code]:
        raise Broken(
            f"type code {code} has the wrong width", f"{abi.SUBBYTE_BITS[code]} bits", f"{bits} bits"
        )


@producer("dlpack.dtype.subbyte-packed", STRUCT, after=TYPE_RULES)
def subbyte_types_are_packed(sample: Sample) -> None:
    if sample.tensor.dtype[1] >= 8:
        raise Irrelevant("no case of a sub-byte type is exported")
    for tensor in sample.tensors:
        blame(sample, tensor.layout(), "values", "strides")


@producer("dlpack.dtype.native-endian", METHODS, after=(STRUCT, *TYPE_RULES))
def swapped_bytes_are_refused(sample: Sample) -> None:
    if sample.truth is None or sample.truth.dtype.isnative:
        raise Irrelevant("the subject makes no byte-swapped array")
    for tensor in () if _export_error(sample) else sample.tensors:
        blame(sample, tensor.layout(), "byte order")


def _declare_blame(rule: str, cause: Cause) -> None:
    @producer(rule, STRUCT, after=(*TYPE_RULES, "dlpack.dtype.subbyte-packed"))
    def values_are_right(sample: Sample) -> None:
        for tensor in sample.tensors:
            blame(sample, tensor.layout(), cause)


for _rule, _cause in _BLAMED.items():
    _declare_blame(_rule, _cause)


@producer("dlpack.strides.non-null", STRUCT)
def strides_are_present(sample: Sample) -> None:
    tensor = sample.tensor
    if (tensor.version or (0, 0)) < (1, 2):
        raise Irrelevant("NULL strides are allowed before version 1.2")
    if tensor.shape and tensor.strides is None:
        raise Broken(
            "strides is NULL in a tensor of version 1.2 or later", "one stride for each axis", "NULL"
        )


@producer("dlpack.data.empty-null", STRUCT)
def empty_data_is_null(sample: Sample) -> None:
    if 0 not in sample.tensor.shape:
        raise Irrelevant("no empty case is exported")
    if any(tensor.data for tensor in sample.tensors):
        raise Broken("an empty tensor has a data pointer", "NULL", "an address")


@producer("dlpack.data.aligned", STRUCT, once=True, after=VALUE_RULES)
def data_is_aligned(sample: Sample) -> str | None:
    # Several at once, since any single allocation may be aligned by luck.
    arrays = [sample.build() for _ in range(_ALIGNMENT_SAMPLES)]
    tensors = [sample.export(array) for array in arrays]
    element = min(max(tensors[0].dtype[1] // 8, 1), 8)
    if sample.case and not sample.case.offset and any((t.data + t.byte_offset) % element for t in tensors):
        raise Hazard("aligned values are exported misaligned", f"a multiple of {element}", "an odd address")
    if any(tensor.data % ALIGNMENT for tensor in tensors):
        return f"data is not always {ALIGNMENT}-byte aligned, which the header asks for and waives"
    return None


@producer("dlpack.data.in-allocation", STRUCT, after=VALUE_RULES)
def data_is_where_it_claims(sample: Sample) -> None:
    kind, index = sample.tensor.device
    if kind not in (*abi.STREAM_DEVICES, abi.CUDA_HOST):
        raise Irrelevant("no case is in CUDA memory")
    layout = sample.tensor.layout()
    info = memory.locate(layout)
    if abi.DEVICE_OF_KIND[info.kind] != kind and (kind, info.kind) != (abi.CUDA, "cuda_managed"):
        finding = Harmful if info.kind == "cuda" else Hazard
        raise finding(
            "the device type is not the memory's", f"{abi.DEVICE_OF_KIND[info.kind]} ({info.kind})", str(kind)
        )
    if info.kind == "cuda" and info.device != index:
        raise Harmful("the device id is not the memory's", str(info.device), str(index))
    memory.judge_bounds(layout, info)


@producer("dlpack.flags.default-zero", STRUCT)
def no_stray_flags(sample: Sample) -> None:
    tensor = versioned_tensor(sample)
    allowed = abi.READ_ONLY | abi.IS_COPIED | abi.IS_PADDED * (tensor.dtype[1] < 8)
    if tensor.flags & ~allowed:
        raise Broken(
            "flags that do not apply are set", "only flags that apply", f"flags {tensor.flags & ~allowed:#b}"
        )


@producer("dlpack.flags.read-only", STRUCT, after=(*VALUE_RULES, *memory.EVERY_EXPORT))
def read_only_is_flagged(sample: Sample) -> None:
    memory.judge_read_only(sample, versioned_tensor(sample).layout())


@producer("dlpack.flags.read-only-legacy", STRUCT, after=(*VALUE_RULES, "dlpack.flags.read-only"))
def read_only_refuses_legacy(sample: Sample) -> None:
    if not memory.is_read_only(sample, sample.tensor.layout()):
        raise Irrelevant("no read-only memory is exported")
    for tensor in sample.tensors:
        if not tensor.version and memory.is_read_only(sample, tensor.layout()):
            raise Broken(
                "read-only memory goes out in a legacy capsule, unmarked", "BufferError", "a capsule"
            )


@producer("dlpack.export.mask", METHODS, after=(CAPSULE,))
def mask_is_not_dropped(sample: Sample) -> None:
    memory.judge_mask(sample, exported=_export_error(sample) is not None)


def announced_device(sample: Sample) -> tuple[int, int]:
    kind, index = dlpack.announced_device(sample.obj)
    return int(kind), int(index)


def versioned_tensor(sample: Sample) -> dlpack.Tensor:
    if not sample.tensor.version:
        raise NotOffered("the producer gives only legacy capsules, which have no flags")
    return sample.tensor


def _has_method(obj: object, name: str) -> bool:
    try:
        return callable(getattr(obj, name))
    except Exception:
        return False


def _export_error(sample: Sample) -> Exception | None:
    """Why the array is refused, if every kind of request is."""
    with suppress(Refused):
        if sample.capsules:
            return None
    try:
        dlpack.request(sample.obj)
    except Exception as error:
        return error.with_traceback(None)
    return None


def _judge_names(sample: Sample, *, versioned: bool) -> None:
    try:
        capsules = [capsule for capsule in sample.capsules if dlpack.looks_versioned(capsule) == versioned]
    except Unreadable as error:
        raise Irrelevant(f"the struct cannot be read: {error}") from None
    kind, expected = ("versioned", abi.VERSIONED_NAME) if versioned else ("legacy", abi.LEGACY_NAME)
    if not capsules:
        raise NotOffered(f"the producer gives no {kind} capsule")
    for name in map(native.capsule_name, capsules):
        if name != expected:
            raise Broken(f"the capsule of a {kind} struct is misnamed", show(expected), show(name, 40))
