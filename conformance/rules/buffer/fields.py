"""Producers of a buffer: each member of the `Py_buffer` that a `memoryview` would get."""

from __future__ import annotations

import math
from contextlib import suppress

from conformance import probes
from conformance.probes import Layout, Unreadable, abi, buffer
from conformance.rules.dlpack.fields import STRUCT, VALUE_RULES
from conformance.rules.harness import memory, wide
from conformance.rules.harness.compare import Cause, blame, contrast, same_values
from conformance.rules.harness.declare import producer
from conformance.rules.harness.sample import Sample
from conformance.rules.interfaces.fields import value_rules
from conformance.verdicts import (
    Broken,
    Harmful,
    Hazard,
    Irrelevant,
    NotOffered,
    Outcome,
    Refused,
    Unavailable,
    show,
    show_error,
)

OUTCOME = "buffer.export.outcome"
MEMBERS = "buffer.view.members"
FORMAT = "buffer.format.matches"
_BLAMED: dict[str, Cause] = {
    "buffer.shape.matches": "shape",
    "buffer.strides.bytes": "strides",
    "buffer.data.pointer": "pointer",
    "buffer.values.match": "values",
}
SOUND = (FORMAT, *_BLAMED)
"""A check that relies on the values comes after these."""


class Declined(Refused):
    """The request raised `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"the buffer is refused: {show_error(error)}")
        self.error = error


def request(obj: object, flags: int = abi.FULL_RO) -> buffer.View:
    try:
        return buffer.View(obj, flags)
    except Outcome:
        raise
    except Exception as error:
        raise Declined(error.with_traceback(None)) from None


@producer(OUTCOME)
def gives_a_buffer_or_an_exception(sample: Sample) -> None:
    if not buffer.is_offered(sample.obj):
        raise NotOffered("the object does not offer the buffer protocol")
    request(sample.obj)


@producer(MEMBERS, OUTCOME)
def members_fit_together(sample: Sample) -> None:
    view = request(sample.obj).members()
    if view.ndim and view.shape is None:
        raise Broken("shape is NULL, though it was asked for", f"{view.ndim} extents", "NULL")
    if view.len != (size := math.prod(view.shape or ()) * view.itemsize):
        raise Broken("len is not the size of the elements", str(size), str(view.len))
    if view.ndim and view.strides is None:
        raise Hazard("strides is NULL, though it was asked for", f"{view.ndim} steps", "NULL")
    if not view.ndim and (view.shape, view.strides) != (None, None):
        raise Hazard("a scalar has a shape or strides", "NULL", "a pointer")


@producer(FORMAT, MEMBERS)
def format_is_right(sample: Sample) -> None:
    held = request(sample.obj)
    view = held.members()
    text = view.format or b"B"
    size = buffer.size_of_format(text)
    if size not in (None, view.itemsize):
        raise Broken(
            f"format {text.decode()!r} and itemsize disagree", f"{size} bytes", f"{view.itemsize} bytes"
        )
    if size is None and buffer.element_type(text, view.itemsize) is None:
        message = "neither struct nor NumPy reads the format as elements of the item size"
        raise Hazard(message, f"a format of {view.itemsize} bytes", show(text.decode(errors="replace"), 60))
    with suppress(Unavailable):
        blame(sample, _typed(sample, held.layout()), "dtype", "byte order")


def _declare_blame(rule: str, cause: Cause) -> None:
    @producer(rule, MEMBERS, after=(FORMAT,))
    def values_are_right(sample: Sample) -> None:
        blame(sample, _typed(sample, request(sample.obj).layout()), cause)


for _rule, _cause in _BLAMED.items():
    _declare_blame(_rule, _cause)


@producer("buffer.int.wide", MEMBERS, once=True, after=SOUND)
def exports_all_64_bits(sample: Sample) -> str:
    return wide.judge_wide_export(sample, lambda obj: request(obj).layout())


@producer(
    "buffer.agrees", MEMBERS, after=(*SOUND, *memory.EVERY_EXPORT, STRUCT, *VALUE_RULES, *value_rules("ai"))
)
def agrees_with_the_other_protocols(sample: Sample) -> None:
    own = request(sample.obj).layout()
    if not (found := next(probes.layouts(sample.obj, ("array-interface", "dlpack")), None)):
        raise Irrelevant("no case offers another protocol beside the buffer")
    protocol, other = found  # one is enough: another rule compares the rest among themselves
    try:
        expected, observed = other.read(), own.read()
    except Unreadable as error:
        raise Irrelevant(f"the memory cannot be read: {error}") from None
    if same_values(expected, observed):
        return
    if _is_flat_bytes(own):
        message = f"the buffer holds raw bytes, which NumPy reads in place of the {protocol} array"
        raise Broken(message, f"{other.dtype} of shape {other.shape}", f"{own.size} bytes")
    raise Harmful(f"the buffer and {protocol} give different values", *contrast(expected, observed))


@producer("buffer.data.read-only", MEMBERS, after=(*SOUND, *memory.EVERY_EXPORT))
def read_only_is_marked(sample: Sample) -> None:
    memory.judge_read_only(sample, request(sample.obj).layout())


def _is_flat_bytes(layout: Layout) -> bool:
    return len(layout.shape) == 1 and layout.dtype.itemsize == 1


def _typed(sample: Sample, layout: Layout) -> Layout:
    """An exporter may offer just its bytes, as `bytearray` does. They make no claim about the values."""
    truth = sample.truth
    if truth is not None and _is_flat_bytes(layout) and (truth.ndim, truth.dtype) != (1, layout.dtype):
        raise Irrelevant("the buffer holds raw bytes")
    return layout
