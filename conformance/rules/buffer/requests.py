"""Producers of a buffer: the flags of a request, which say how much the consumer can cope with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from conformance.probes import Layout, Unreadable, abi, buffer
from conformance.rules.buffer.fields import MEMBERS, OUTCOME, SOUND, Declined, request
from conformance.rules.harness import memory
from conformance.rules.harness.declare import producer
from conformance.rules.harness.sample import Sample
from conformance.verdicts import Broken, Harmful, Hazard, Irrelevant, Lacking, Refused, show_error

CONTIGUOUS = "buffer.request.contiguous"
WRITABLE = "buffer.request.writable"
REQUESTS = {
    "PyBUF_SIMPLE": abi.SIMPLE,
    "PyBUF_ND": abi.ND,
    "PyBUF_STRIDES": abi.STRIDES,
    "PyBUF_C_CONTIGUOUS": abi.C_CONTIGUOUS,
    "PyBUF_F_CONTIGUOUS": abi.F_CONTIGUOUS,
    "PyBUF_ANY_CONTIGUOUS": abi.ANY_CONTIGUOUS,
    "PyBUF_FULL_RO": abi.FULL_RO,
    "PyBUF_WRITABLE": abi.WRITABLE,
    "PyBUF_FULL": abi.FULL_RO | abi.WRITABLE,
}

_TELLING_CASES = (
    "float32",
    "1-d",
    "1-d-uint8",
    "fortran",
    "stepped-1-d",
    "read-only",
    "read-only-1-d",
    "datetime",
)


@producer(CONTIGUOUS, MEMBERS, after=SOUND)
def contiguous_requests_get_contiguous_memory(sample: Sample) -> None:
    full = request(sample.obj).layout()
    try:
        elements = _bytes_of(full)
    except Unreadable as error:
        raise Irrelevant(f"the memory cannot be read: {error}") from None
    for name, view in _granted(sample):
        if not (orders := buffer.orders_asked(view.flags)):
            continue
        layout, wanted = view.layout(), f"the elements in {' or '.join(orders)} order, or BufferError"
        if not any(map(layout.is_compact, orders)):
            raise Broken(
                f"{name} gets a buffer that is not contiguous", wanted, f"byte strides {layout.strides}"
            )
        with suppress(Unreadable):
            if _bytes_of(layout) == elements:
                continue
        raise Harmful(f"{name} gets other bytes than the array's", wanted, "other bytes")
    _note_needless_refusals(sample, full, writable=False)


@producer(WRITABLE, MEMBERS, on=_TELLING_CASES, after=(*SOUND, CONTIGUOUS, "buffer.data.read-only"))
def writable_requests_get_writable_memory(sample: Sample) -> None:
    plain = request(sample.obj).layout()
    for name, view in _granted(sample):
        layout = view.layout()
        if not buffer.asks(view.flags, abi.WRITABLE):
            if layout.readonly != plain.readonly:
                raise Broken(f"readonly differs between {name} and PyBUF_FULL_RO", "one answer", "two")
        elif layout.readonly:
            raise Broken(f"{name} gets a read-only buffer", "a writable one, or BufferError", "readonly set")
        elif (
            plain.readonly
            and sample.wraps(layout)
            and memory.is_read_only(sample, replace(layout, keep=None))
        ):
            raise Broken(f"{name} gets read-only memory as writable", "BufferError", "a buffer")
    if not plain.readonly:
        _note_needless_refusals(sample, plain, writable=True)


@producer("buffer.request.members", MEMBERS, on=_TELLING_CASES, after=(*SOUND, CONTIGUOUS), unless=(MEMBERS,))
def members_follow_the_request(sample: Sample) -> None:
    for name, view in _granted(sample):
        members = view.members()
        for member, flag in (("format", abi.FORMAT), ("shape", abi.ND), ("strides", abi.STRIDES)):
            is_asked, is_there = buffer.asks(view.flags, flag), getattr(members, member) is not None
            if is_there and not is_asked:
                raise Hazard(f"{name} gets a {member} member that it did not ask for", "NULL", "a pointer")
            if is_asked and not is_there and members.ndim and member != "format":  # NULL is the format "B"
                finding = Broken if member == "shape" else Hazard
                raise finding(f"{name} gets no {member}", "one number for each axis", "NULL")


@producer("buffer.request.buffer-error", on=_TELLING_CASES, after=(OUTCOME, CONTIGUOUS))
def refuses_with_buffer_error(sample: Sample) -> None:
    if not buffer.is_offered(sample.obj):
        raise Irrelevant("the object does not offer the buffer protocol")
    errors = []
    for flags in REQUESTS.values():
        try:
            request(sample.obj, flags)
        except Declined as declined:
            errors.append(declined.error)
    if not errors:
        raise Irrelevant("the exporter refuses no request")
    for error in (error for error in errors if not isinstance(error, BufferError)):
        raise Hazard(f"a request is refused with {type(error).__name__}", "BufferError", show_error(error))


def _granted(sample: Sample) -> Iterator[tuple[str, buffer.View]]:
    for name, flags in REQUESTS.items():
        with suppress(Refused):
            yield name, request(sample.obj, flags)


def _note_needless_refusals(sample: Sample, layout: Layout, *, writable: bool) -> None:
    """Of the requests with PyBUF_WRITABLE, or of those without, the refused ones that `layout` would meet."""
    refusals = {}
    for name, flags in REQUESTS.items():
        orders = buffer.orders_asked(flags)
        if buffer.asks(flags, abi.WRITABLE) == writable and (
            not orders or any(map(layout.is_compact, orders))
        ):
            try:
                request(sample.obj, flags)
            except Declined as declined:
                refusals[name] = f"{name} is refused: {show_error(declined.error)}"
    if refusals:
        raise Lacking(next(iter(refusals.values())), *refusals)


def _bytes_of(layout: Layout) -> bytes:
    """The elements in C order, with their padding. A request with no format gives no type to compare in."""
    return replace(layout, dtype=np.dtype(f"V{layout.dtype.itemsize}")).read().tobytes()
