"""Judgements about exported memory that are the same in every protocol."""

from __future__ import annotations

import gc

import numpy as np

from conformance import probes
from conformance.probes import Layout
from conformance.rules.harness.sample import Sample
from conformance.specimens.storage import require_gpu
from conformance.verdicts import Broken, Harmful, Hazard, Irrelevant
from interop import driver

EVERY_EXPORT = (
    "dlpack.export.capsule",
    "ai.attribute.hasattr",
    "cai.attribute.hasattr",
    "buffer.export.outcome",
)
"""A check that consults the other protocols comes after these, so that it does not inherit their crashes."""


def judge_read_only(sample: Sample, layout: Layout) -> None:
    """Read-only memory must be marked, and memory that is known to be writable should not be."""
    if layout.readonly is None or layout.size == 0:
        raise Irrelevant("there is no read-only flag, or no memory for it to protect")
    source = sample.values if sample.wraps(layout) else None
    opinions = {other.readonly: protocol for protocol, other in _same_memory(sample, layout)}
    if source is not None and source.flags.writeable:
        if layout.readonly and False in opinions:
            raise Hazard(
                "writable memory is marked read-only", f"writable, as {opinions[False]} says", "read-only"
            )
    elif not layout.readonly and True in opinions:
        raise Broken(
            "read-only memory is exported as writable", f"read-only, as {opinions[True]} says", "writable"
        )
    elif not layout.readonly and (_holds_read_only(sample.obj, layout) or source is not None):
        # A wrapper that holds a NumPy array can see its flag. Others may have no such notion at all.
        finding = Broken if _holds_read_only(sample.obj, layout) else Hazard
        raise finding(
            "read-only memory is exported as writable", "read-only, as the wrapped array is", "writable"
        )


def is_read_only(sample: Sample, layout: Layout) -> bool:
    if sample.values is not None and sample.wraps(layout) and not sample.values.flags.writeable:
        return True
    return any(other.readonly for _, other in _same_memory(sample, layout))


def judge_mask(sample: Sample, *, exported: bool) -> None:
    if not np.ma.is_masked(sample.reading):
        raise Irrelevant("no case has masked elements")
    if not exported:
        raise Hazard(
            "the mask is dropped, so invalid elements pass for values", "a mask, or a refusal", "bare data"
        )


def locate(layout: Layout) -> driver.PointerInfo:
    """Fails unless CUDA knows the pointer."""
    if layout.size == 0:
        raise Irrelevant("an empty array has no memory")
    require_gpu()
    if not 0 < layout.ptr < 1 << 64 or (info := driver.pointer_info(layout.ptr)).kind == "cpu":
        raise Harmful(
            "the pointer is not in live CUDA memory", "device, pinned or managed memory", "unknown to CUDA"
        )
    return info


def judge_bounds(layout: Layout, info: driver.PointerInfo) -> None:
    low, high = layout.bounds
    if info.size and not info.base <= low <= high <= info.base + info.size:
        # An allocator that maps pages on demand may spread one array over several mappings.
        mapped = all(
            0 < end < 1 << 64 and driver.pointer_info(end).kind == info.kind for end in (low, high - 1)
        )
        finding = Hazard if mapped else Harmful
        observed = f"shape {layout.shape} with byte strides {layout.strides}"
        raise finding("the strides reach outside the allocation", "all elements inside it", observed)


def _same_memory(sample: Sample, layout: Layout) -> list[tuple[str, Layout]]:
    return [(protocol, other) for protocol, other in probes.layouts(sample.obj) if other.overlaps(layout)]


def _holds_read_only(obj: object, layout: Layout) -> bool:
    near = [obj, *gc.get_referents(obj)]
    near += gc.get_referents(*(item for item in near if isinstance(item, dict)))
    held = [Layout.of(item) for item in near if isinstance(item, np.ndarray)]
    return any(array.readonly and array.overlaps(layout) for array in held)
