"""Consumers of `__array_interface__` and `__cuda_array_interface__`, short of stream order."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.cases import Case
from conformance.rules.harness import release
from conformance.rules.harness.attempt import (
    STRIDE_SCENARIOS,
    TIMES_AND_RECORDS,
    VALUE_SCENARIOS,
    AccidentalError,
    Attempt,
    stride_controls,
)
from conformance.rules.harness.declare import consumer
from conformance.rules.harness.writability import WRITABILITY_SCENARIOS, judge_writability
from conformance.specimens import ABSENT, ArrayStructSpecimen
from conformance.specimens.storage import require_gpu
from conformance.verdicts import Broken, Harmful, Irrelevant, Lacking, NotOffered, Refused

_REFUSED = object()
_TYPES = ("bool", "byte-swapped", "record", "datetime", "read-only")
_NO_STRIDES = {"strides-none": None, "strides-absent": ABSENT}
_OPTIONAL_KEYS: dict[str, dict[str, Any]] = {
    "no-descr": {"descr": ABSENT},
    "mask-none": {"mask": None},
    "extra-key": {"unheard_of": 1},
}
_MALFORMED: dict[str, tuple[str, dict[str, Any]]] = {
    "no-shape": ("a dict without shape", {"shape": ABSENT}),
    "no-typestr": ("a dict without typestr", {"typestr": ABSENT, "descr": ABSENT}),
    "typestr-none": ("typestr None", {"typestr": None, "descr": ABSENT}),
    "unknown-dtype": ("an unknown kind in typestr", {"typestr": "<z4", "descr": ABSENT}),
    "descr-size": (
        "a descr larger than its typestr",
        {"typestr": "|V1", "descr": [("a", "<f4"), ("b", "<f4")]},
    ),
    "negative-extent": ("a negative extent", {"shape": (-3, 4), "strides": None}),
    "short-strides": ("fewer strides than axes", {"shape": (3, 4), "strides": (4,)}),
    "many-dimensions": ("500 dimensions", {"shape": (1,) * 500, "strides": None}),
    "null-data": ("a NULL pointer with elements", {"data": (0, False)}),
    "negative-pointer": ("a negative pointer", {"data": (-64, False)}),
}
_OVERFLOWING: dict[str, tuple[str, dict[str, Any]]] = {
    "overflowing-size": ("a size that overflows", {"shape": (1 << 62, 8), "strides": None}),
    "overflowing-extent": ("an extent beyond 64 bits", {"shape": ((1 << 64) + 3,), "strides": None}),
    "overflowing-stride": ("a stride beyond 64 bits", {"shape": (3,), "strides": ((1 << 64) + 8,)}),
}


def for_both(host: str, cuda: str = "", **traits: Any) -> Callable[[Any], Any]:
    """Declares a check under ai.`host` and under cai.`cuda`, which is the same name unless given.

    In `controls`, {} stands for ai or cai.
    """

    def declare(check: Any) -> Any:
        for prefix, name in (("ai", host), ("cai", cuda or host)):
            needs = () if name == "import.values" else (f"{prefix}.import.values",)
            controls = {
                scenario: tuple(each.format(prefix) for each in others)
                for scenario, others in traits.get("controls", {}).items()
            }
            consumer(f"{prefix}.{name}", *needs, **traits | {"controls": controls})(check)
        return check

    return declare


@for_both("import.values", on=(*VALUE_SCENARIOS, *_TYPES, *TIMES_AND_RECORDS))
def imports_the_values(attempt: Attempt) -> str | None:
    return attempt.imports_the_scenario()


@for_both("strides.bytes", on=(*STRIDE_SCENARIOS, "odd-stride"), controls=stride_controls("{}.import.values"))
def follows_the_strides(attempt: Attempt) -> str | None:
    if attempt.scenario == "odd-stride" and attempt.kind != "cpu":
        # No multiple of the item size, yet aligned well enough for a GPU to read each part.
        return attempt.imports(Case("complex64", (4,), (12,)))
    return attempt.imports()


@for_both("strides.absent", "strides.none-contiguous", on=_NO_STRIDES)
def reads_no_strides_as_c_order(attempt: Attempt) -> str | None:
    return attempt.imports_or_breaks(
        "a dict that gives no strides", keys={"strides": _NO_STRIDES[attempt.scenario]}
    )


@for_both("import.optional-keys", on=_OPTIONAL_KEYS)
def needs_no_optional_key(attempt: Attempt) -> str | None:
    if attempt.scenario == "extra-key":  # no specification speaks of unknown keys, so tripping is a warning
        return attempt.imports(keys=_OPTIONAL_KEYS[attempt.scenario])
    return attempt.imports_or_breaks("an optional key", keys=_OPTIONAL_KEYS[attempt.scenario])


@for_both(
    "data.read-only", on=WRITABILITY_SCENARIOS, controls={"stays-read-only": ("{}.import.values/read-only",)}
)
def keeps_the_read_only_flag(attempt: Attempt) -> str | None:
    return judge_writability(attempt)


@for_both("mask.refuse", on="mask", lenient=True)
def does_not_drop_a_mask(attempt: Attempt) -> str | None:
    valid = attempt.specimen(replace(attempt.case, dtype="bool").values())
    specimen = attempt.specimen(keys={"mask": valid})
    try:
        attempt.take(specimen)
    except (Refused, AccidentalError) as refusal:
        raise Lacking(refusal.observed or refusal.message, "the import") from None
    if not valid.calls:
        raise Broken("the mask is dropped, so invalid elements pass for values", "an exception", "a result")
    return "the consumer reads the mask"


@for_both("import.malformed", on=_MALFORMED, lenient=True, may_corrupt=True)
def refuses_malformed_dicts(attempt: Attempt) -> str:
    what, keys = _MALFORMED[attempt.scenario]
    return attempt.must_refuse(attempt.specimen(keys=keys), what)


@for_both("int.overflow", on=_OVERFLOWING, lenient=True, may_corrupt=True)
def refuses_overflowing_numbers(attempt: Attempt) -> str:
    what, keys = _OVERFLOWING[attempt.scenario]
    return attempt.must_refuse(attempt.specimen(keys=keys), what)


@for_both(
    "lifetime.hold-ref",
    on="exporter-dropped",
    added=dict.fromkeys(release.LAYOUTS, 2),
    controls=release.layout_controls(
        "{}.import.values", "{}.strides.bytes", "{}.lifetime.hold-ref/exporter-dropped"
    ),
)
def holds_the_exporter(attempt: Attempt) -> str | None:
    specimen = attempt.specimen(release.values_of_layout(attempt))
    exporter, storage = weakref.ref(specimen), specimen.storage
    try:
        result = attempt.take(specimen)
    except (Refused, AccidentalError):
        result = _REFUSED
    del specimen
    gc.collect()
    if result is _REFUSED:
        if not attempt.settles(lambda: exporter() is None):
            raise Harmful("a refused exporter is never released", "no reference", "a leak")
        return release.note_refusal(attempt)
    if exporter() is None:
        if storage.layout.size and attempt.shares(result, storage):
            raise Broken(
                "the result views memory whose exporter is gone", "a reference to the exporter", "none"
            )
        return "the consumer copies"
    del result
    if not attempt.settles(lambda: exporter() is None):
        raise Harmful("the exporter is never released", "no reference once the result is gone", "a leak")
    return None


@consumer(
    "ai.data.buffer",
    "ai.import.values",
    on=("data-buffer", "data-read-only-buffer", "data-two-bytes", "data-none"),
    controls={
        "data-read-only-buffer": ("ai.import.values/read-only",),
        "data-two-bytes": ("ai.import.values/uint8", "ai.import.values/1-d"),
    },
)
def reads_data_from_a_buffer(attempt: Attempt) -> None:
    # A buffer of two items can be mistaken for the (pointer, read-only) pair.
    case = Case("uint8", (2,)) if attempt.scenario == "data-two-bytes" else attempt.case
    if attempt.writes and "read-only" in attempt.scenario:
        raise Irrelevant("a read-only array cannot be written")
    values = replace(case, readonly="read-only" in attempt.scenario).values()
    specimen = attempt.specimen(
        values, data="self" if attempt.scenario == "data-none" else "buffer", at_start=True
    )
    result = attempt.take(specimen)
    if not specimen.calls:
        raise NotOffered("the consumer prefers the buffer protocol")
    attempt.verify(result, values)
    del specimen
    gc.collect()
    attempt.verify(result, values, "the buffer is freed while the result views it")


@consumer(
    "ai.offset.buffer-only",
    "ai.import.values",
    on=("buffer-offset", "pointer-offset"),
    controls={"buffer-offset": ("ai.data.buffer/data-buffer",)},
)
def applies_the_offset_to_buffers_only(attempt: Attempt) -> str | None:
    return (
        attempt.imports(data="buffer")
        if attempt.scenario == "buffer-offset"
        else attempt.imports(keys={"offset": 64})
    )


@consumer(
    "ai.import.short-buffer",
    "ai.import.values",
    on="short-buffer",
    after=("ai.data.buffer",),
    lenient=True,
    may_corrupt=True,
)
def refuses_a_short_buffer(attempt: Attempt) -> str:
    return attempt.must_refuse(
        attempt.specimen(keys={"data": bytearray(4)}), "a buffer that is shorter than the array"
    )


@consumer("ai.version.future", "ai.import.values", on="future-version")
def takes_a_future_version(attempt: Attempt) -> str | None:
    try:
        return attempt.imports(keys={"version": 4})
    except Refused as refusal:
        raise Broken("a higher version is refused", "the array", refusal.message) from None


@consumer("ai.struct.descr-flag", "ai.import.values", on="stray-descr")
def reads_descr_only_if_flagged(attempt: Attempt) -> None:
    values = attempt.case.values()
    control = ArrayStructSpecimen(values)
    with suppress(Refused, AccidentalError):
        attempt.take(control)
    if not control.calls:
        raise NotOffered("the consumer does not read __array_struct__")
    specimen = ArrayStructSpecimen(values, stray_descr=[("", np.dtype(f"S{values.itemsize}").str)])
    attempt.verify(attempt.take(specimen), values, "descr is read though its flag is clear")


@consumer("cai.version.int", "cai.import.values", on=("version-0", "version-1", "version-2"))
def reads_older_versions(attempt: Attempt) -> str | None:
    keys = {"version": int(attempt.scenario[-1]), "stream": ABSENT}
    return attempt.imports(keys=keys)


@consumer("cai.sync.none-free", "cai.import.values", on="stream-absent")
def needs_no_stream(attempt: Attempt) -> str | None:
    return attempt.imports(keys={"stream": ABSENT})


@consumer("cai.stream.values", "cai.import.values", on=("legacy-stream", "per-thread-stream"))
def takes_the_default_streams(attempt: Attempt) -> str | None:
    require_gpu()
    return attempt.imports(stream=1 if attempt.scenario == "legacy-stream" else 2)


@consumer("cai.data.device-accessible", "cai.import.values", on=("pinned", "managed"))
def takes_pinned_and_managed_memory(attempt: Attempt) -> str | None:
    return attempt.imports(kind="cuda_host" if attempt.scenario == "pinned" else "cuda_managed")
