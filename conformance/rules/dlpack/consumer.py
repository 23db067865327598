"""DLPack consumers: what they must read right, and what they must turn away."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.cases import FITTED, STANDARD, Case, compact_strides
from conformance.probes import abi, dlpack
from conformance.rules.harness import hooks
from conformance.rules.harness.attempt import (
    IN_LEGACY,
    STRIDE_SCENARIOS,
    VALUE_SCENARIOS,
    AccidentalError,
    Attempt,
    stride_controls,
)
from conformance.rules.harness.compare import is_opaque
from conformance.rules.harness.declare import consumer
from conformance.rules.harness.writability import WRITABILITY_SCENARIOS, judge_writability
from conformance.specimens import DLPackSpecimen
from conformance.verdicts import Broken, Hazard, Irrelevant, Lacking, NotOffered, Refused, show, show_error

IMPORTS = "dlpack.import.values"
STRIDES = "dlpack.strides.elements"
LEGACY_ANSWER = ("dlpack.version.verify/legacy-answer",)
"""The control for a scenario that has a legacy capsule."""

_UNKNOWN = 99
_FLOAT8 = [name for name in STANDARD if name.startswith("float8")]
_PACKED = {
    "packed-float4": (abi.FLOAT4, 4),
    "packed-float6-e2m3": (abi.FLOAT4 - 2, 6),
    "packed-float6-e3m2": (abi.FLOAT4 - 1, 6),
    "packed-int4": (abi.INT, 4),
    "packed-uint4": (abi.UINT, 4),
}
_ODD_WIDTHS = {
    "int24": (abi.INT, 24),
    "float8-of-no-format": (abi.FLOAT, 8),
    "float128": (abi.FLOAT, 128),
    "bfloat32": (abi.BFLOAT, 32),
    "bool32": (abi.BOOL, 32),
    "opaque-handle": (abi.HANDLE, 64),
}
_MALFORMED: dict[str, tuple[str, dict[str, Any]]] = {
    "negative-ndim": ("ndim -1", {"ndim": -1}),
    "many-dimensions": ("500 dimensions", {"shape": (1,) * 500, "strides": (1,) * 500}),
    "null-shape": ("a NULL shape with ndim 2", {"shape": None, "ndim": 2, "strides": (1, 1)}),
    "negative-extent": ("a negative extent", {"shape": (-3, 4), "strides": (4, 1)}),
    "overflowing-size": ("a size that overflows", {"shape": (1 << 62, 8), "strides": (8, 1)}),
    "overflowing-stride": ("a stride that overflows", {"shape": (3, 4), "strides": ((1 << 63) - 1, 1)}),
    "null-data": ("NULL data with elements", {"data": 0}),
    "zero-bits": ("a type of 0 bits", {"bits": 0}),
    "zero-lanes": ("a type of 0 lanes", {"lanes": 0}),
}


def also_in_legacy(
    rule: str, scenarios: Iterable[str], controls: Mapping[str, tuple[str, ...]] | None = None
) -> dict[str, Any]:
    """The traits that repeat `scenarios` in a legacy capsule, which a consumer often reads by other code."""
    twins = {f"{name}{IN_LEGACY}": (f"{rule}/{name}", *LEGACY_ANSWER) for name in scenarios}
    return {"added": dict.fromkeys(twins, 2), "controls": {**(controls or {}), **twins}}


@consumer(
    IMPORTS,
    on=(*VALUE_SCENARIOS, "bfloat16", *_FLOAT8, "complex32", "bcomplex32"),
    **also_in_legacy(IMPORTS, ("float64", "int32", "uint8", "complex64", "3-d", "0-d", "empty")),
)
def imports_the_values(attempt: Attempt) -> str | None:
    return attempt.imports_the_scenario()


@consumer(STRIDES, IMPORTS, on=STRIDE_SCENARIOS, **also_in_legacy(STRIDES, FITTED, stride_controls(IMPORTS)))
def follows_the_strides(attempt: Attempt) -> str | None:
    return attempt.imports()


@consumer(
    "dlpack.strides.null-legacy",
    IMPORTS,
    on=("null-strides", "null-strides-0-d"),
    **also_in_legacy(
        "dlpack.strides.null-legacy", ["null-strides"], {"null-strides-0-d": (f"{IMPORTS}/0-d",)}
    ),
)
def reads_null_strides_as_compact(attempt: Attempt) -> str | None:
    case = replace(attempt.case, shape=()) if attempt.scenario.endswith("0-d") else attempt.case
    fields = {"strides": None} if case.shape else {"strides": None, "shape": None}
    return attempt.imports_or_breaks("NULL strides", case=case, version=(1, 0), fields=fields)


@consumer(
    "dlpack.data.byte-offset",
    IMPORTS,
    on=("byte-offset", "byte-offset-null-strides"),
    **also_in_legacy(
        "dlpack.data.byte-offset",
        ["byte-offset"],
        {
            "byte-offset-null-strides": (
                "dlpack.data.byte-offset/byte-offset",
                "dlpack.strides.null-legacy/null-strides",
            )
        },
    ),
)
def adds_the_byte_offset(attempt: Attempt) -> str | None:
    if attempt.scenario == "byte-offset":
        return attempt.imports(byte_offset=64)
    return attempt.imports(byte_offset=64, version=(1, 0), fields={"strides": None})


@consumer(
    "dlpack.data.empty-null",
    IMPORTS,
    on="empty-null-data",
    controls={"empty-null-data": (f"{IMPORTS}/empty",)},
)
def takes_null_data_when_empty(attempt: Attempt) -> str | None:
    plain = attempt.case
    return attempt.imports(replace(plain, shape=(0, *plain.shape[1:])), fields={"data": 0})


@consumer("dlpack.dtype.bool", IMPORTS, on="bool")
def reads_booleans(attempt: Attempt) -> str | None:
    return attempt.imports(replace(attempt.simplest.case, dtype="bool"))


@consumer("dlpack.dtype.lanes", IMPORTS, on="lanes")
def reads_or_refuses_lanes(attempt: Attempt) -> None:
    values = Case(attempt.case.dtype, (3, 4)).values()
    specimen = attempt.specimen(values, fields={"lanes": 4, "shape": (3,), "strides": (1,)})
    result = attempt.take(specimen)
    is_whole = not attempt.operation and attempt.read(result).shape == values.shape
    fault = "the strides of a vector type are not counted in whole vectors"
    attempt.verify(result, values, fault if is_whole else "the lanes of a vector type are lost")


@consumer("dlpack.dtype.subbyte-packed", IMPORTS, on="packed-float4", added=dict.fromkeys([*_PACKED][1:], 2))
def reads_or_refuses_packed_types(attempt: Attempt) -> None:
    attempt.require_result()
    code, bits = _PACKED[attempt.scenario]
    codes = np.arange(1, 9, dtype=np.uint8)
    packed = np.packbits(
        np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little"), bitorder="little"
    )
    fields = {"code": code, "bits": bits, "shape": (8,), "strides": (1,)}
    # Padding follows, so that a consumer that reads a byte for each element stays in bounds.
    result = attempt.take(attempt.specimen(np.resize(packed, 8), fields=fields))
    attempt.verify(result, codes.view(dlpack.element_type(code, bits)), "packed elements are read wrong")


@consumer("dlpack.dtype.width", IMPORTS, on=_ODD_WIDTHS, may_corrupt=True)
def reads_or_refuses_odd_widths(attempt: Attempt) -> str | None:
    attempt.require_result()
    code, bits = _ODD_WIDTHS[attempt.scenario]
    shape = attempt.simplest.case.shape
    room = Case("uint8", (*shape[:-1], 16 * (shape or (1,))[-1])).values()
    fields = {"code": code, "bits": bits, "shape": shape, "strides": compact_strides(shape, 1)}
    try:
        result = attempt.take(attempt.specimen(room, fields=fields))
    except (Refused, AccidentalError) as refusal:
        raise Lacking(refusal.observed or refusal.message, "the import") from None
    if (layout := attempt.layout_of(result)) is None:
        raise Irrelevant("the result does not show its type")
    taken = layout.dtype
    is_as_wide = 8 * taken.itemsize == bits
    is_akin = taken.kind in {abi.HANDLE: "iu", abi.BOOL: "iu", abi.FLOAT: "f" * (bits > 8)}.get(code, "")
    if not (is_as_wide and (is_opaque(taken) or is_akin)):
        raise Broken(
            f"type code {code} with {bits} bits is taken for another type", "an exception", taken.name
        )
    return None


@consumer("dlpack.dtype.subbyte-bits", IMPORTS, on=("float4-of-8-bits", "float6-of-8-bits"), may_corrupt=True)
def refuses_wrong_subbyte_widths(attempt: Attempt) -> str:
    code = abi.FLOAT4 if attempt.scenario.startswith("float4") else abi.FLOAT4 - 1
    specimen = attempt.specimen(STANDARD["1-d-uint8"].values(), fields={"code": code})
    return attempt.must_refuse(specimen, f"type code {code} with 8 bits")


@consumer("dlpack.dtype.known-code", IMPORTS, on="unknown-dtype", lenient=True, may_corrupt=True)
def refuses_unknown_types(attempt: Attempt) -> str:
    return attempt.must_refuse(
        attempt.specimen(fields={"code": _UNKNOWN}), f"the unknown type code {_UNKNOWN}"
    )


@consumer("dlpack.import.malformed", IMPORTS, on=_MALFORMED, lenient=True, may_corrupt=True)
def refuses_malformed_tensors(attempt: Attempt) -> str:
    what, fields = _MALFORMED[attempt.scenario]
    if attempt.group and replace(attempt, group="").takes_any_input():
        raise Irrelevant("host memory has shown it already")
    return attempt.must_refuse(attempt.specimen(fields=fields), what)


@consumer(
    "dlpack.import.bad-device",
    IMPORTS,
    on=("unknown-device", "contradictory-device"),
    lenient=True,
    may_corrupt=True,
)
def refuses_unusable_devices(attempt: Attempt) -> str | None:
    if attempt.scenario == "contradictory-device":
        other = abi.CPU if attempt.group else abi.CUDA
        specimen = attempt.specimen(fields={"device_type": other})
        return attempt.must_refuse(specimen, "a capsule that contradicts __dlpack_device__ on host or device")
    device = (abi.OPENCL, 0)
    try:
        result = attempt.call(
            attempt.specimen(device=device, fields={"device_type": device[0], "device_id": 0})
        )
    except BufferError:
        return None
    except Exception as error:
        raise Broken(
            "an unsupported device raises the wrong type", "BufferError", show_error(error)
        ) from None
    if device_of(result) != device:
        raise Broken("memory of a foreign device is taken for another kind", "BufferError", "a result")
    return "the device is passed through"


@consumer("dlpack.import.same-device", IMPORTS, on="same-device")
def keeps_the_device(attempt: Attempt) -> None:
    specimen = attempt.specimen()
    result = attempt.take(specimen)
    device = device_of(result)
    if device is None:
        raise Irrelevant("the result has no __dlpack_device__")
    if device != specimen.__dlpack_device__():
        # A function that moves its input on purpose is no from_dlpack, but mislabelled memory is a fault.
        finding = Broken if attempt.shares(result, specimen.storage) else Hazard
        raise finding("the result is on another device", str(specimen.__dlpack_device__()), str(device))


@consumer("dlpack.import.cuda-memory", IMPORTS, on=("pinned", "managed"))
def takes_pinned_and_managed_memory(attempt: Attempt) -> str | None:
    if not attempt.group:
        raise Irrelevant("needs a consumer of CUDA memory")
    return attempt.imports(kind="cuda_host" if attempt.scenario == "pinned" else "cuda_managed")


@consumer("dlpack.version.verify", IMPORTS, on="legacy-answer")
def checks_which_struct_came_back(attempt: Attempt) -> str | None:
    try:
        return attempt.imports_or_breaks("a legacy answer to a versioned request", version=None)
    except Refused as refusal:
        # Refusing the legacy struct is a choice, unless the consumer takes it from an older producer.
        with suppress(Refused, AccidentalError):
            attempt.take(attempt.specimen(legacy_signature=True, version=None))
            message = "the consumer expects the struct that it asked for, though it knows the other"
            raise Broken(message, "the array", refusal.message) from None
        raise


@consumer("dlpack.version.asks", IMPORTS, on="request")
def asks_for_the_versioned_struct(attempt: Attempt) -> None:
    try:
        require_versioned(attempt)
    except NotOffered as legacy:
        raise Broken(
            legacy.message, "max_version=(1, 0) or later", "no max_version, or a lower one"
        ) from None


@consumer("dlpack.version.fallback", IMPORTS, on="legacy-producer", after=("dlpack.version.verify",))
def retries_without_new_keywords(attempt: Attempt) -> None:
    specimen = attempt.specimen(legacy_signature=True, version=None)
    try:
        result = attempt.take(specimen)
    except (Refused, AccidentalError) as refusal:
        if specimen.exports:
            raise
        observed = refusal.observed or refusal.message
        raise Broken(
            "the consumer does not retry after TypeError", "a call with only `stream`", observed
        ) from None
    attempt.verify(result, specimen.values)


@consumer("dlpack.version.newer-minor", IMPORTS, on="newer-minor")
def reads_a_newer_minor_version(attempt: Attempt) -> str | None:
    require_versioned(attempt)
    return attempt.imports(version=(abi.VERSION[0], _UNKNOWN))


@consumer("dlpack.flags.read-only-ignored", IMPORTS, on="read-only")
def imports_read_only_data(attempt: Attempt) -> str | None:
    require_versioned(attempt)  # the specimen itself refuses to put read-only data in a legacy capsule
    try:
        return attempt.imports(replace(attempt.simplest.case, readonly=True))
    except hooks.Unclaimed:
        raise
    except Refused as refusal:
        raise Broken(
            "read-only data is refused", "the array, with the flag kept or ignored", refusal.message
        ) from None


@consumer(
    "dlpack.flags.read-only",
    IMPORTS,
    on=WRITABILITY_SCENARIOS,
    controls={"stays-read-only": ("dlpack.flags.read-only-ignored/read-only",)},
)
def keeps_the_read_only_flag(attempt: Attempt) -> str | None:
    require_versioned(attempt)
    return judge_writability(attempt)


@consumer(
    "dlpack.copy.true",
    IMPORTS,
    on=("copy-true", "copy-true-legacy-producer"),
    controls={"copy-true-legacy-producer": LEGACY_ANSWER},
)
def copies_when_told_to(attempt: Attempt) -> None:
    legacy = attempt.scenario.endswith("legacy-producer")
    specimen = attempt.specimen(legacy_signature=True, version=None) if legacy else attempt.specimen()
    if shares_with_copy(attempt, specimen, True):
        raise Broken("copy=True shares the producer's memory", "new memory", "the producer's own")


@consumer(
    "dlpack.copy.false",
    IMPORTS,
    on=("copy-false", "copy-false-unaligned", "copy-false-stepped"),
    controls={
        "copy-false-unaligned": (f"{IMPORTS}/unaligned",),
        "copy-false-stepped": (f"{STRIDES}/stepped-1-d",),
    },
)
def shares_when_told_to(attempt: Attempt) -> None:
    plain = attempt.simplest.case
    itemsize = plain.values().itemsize
    cases = {
        "unaligned": replace(plain, offset=itemsize),
        "stepped": Case(plain.dtype, (6,), (2 * itemsize,)),
    }
    specimen = attempt.specimen(cases.get(attempt.scenario.rpartition("-")[2], plain).values())
    if not shares_with_copy(attempt, specimen, False):
        raise Broken("copy=False makes a copy", "the producer's memory, or an exception", "new memory")


@consumer("dlpack.copy.none", IMPORTS, on="copy-none", after=("dlpack.copy.false",))
def shares_when_it_can(attempt: Attempt) -> str | None:
    if shares_with_copy(attempt, attempt.specimen(), None):
        return None
    with suppress(Refused):
        if shares_with_copy(attempt, attempt.specimen(), False):
            raise Broken("copy=None copies, though copy=False can share", "shared memory", "a copy")
    return "the consumer copies"


@consumer("dlpack.stream.cpu-none", IMPORTS, on="host-stream")
def passes_no_stream_for_the_host(attempt: Attempt) -> None:
    if attempt.group:
        raise Irrelevant("needs a consumer of host memory")
    specimen = attempt.specimen()
    attempt.take(specimen)
    for stream in (call["stream"] for call in specimen.calls if call.get("stream") is not None):
        raise Broken("the consumer passes a stream for memory on the CPU", "None", show(stream))


def require_versioned(attempt: Attempt) -> tuple[int, ...]:
    """The newest version that the consumer asks for."""
    specimen = attempt.specimen()
    attempt.take(specimen)
    if not any(export.versioned for export in specimen.exports):
        raise NotOffered("the consumer asks only for legacy capsules")
    return max(tuple(call.get("max_version") or (0, 0)) for call in specimen.calls)


def device_of(result: Any) -> tuple[int, ...] | None:
    try:
        return tuple(map(int, dlpack.announced_device(result)))
    except Exception:
        return None


def shares_with_copy(attempt: Attempt, specimen: DLPackSpecimen, copy: bool | None) -> bool:
    if not attempt.takes_keyword("copy"):
        raise NotOffered("the consumer has no copy keyword")
    result = attempt.take(specimen, copy=copy)
    attempt.verify(result, specimen.values)
    return attempt.shares(result, specimen.storage)
