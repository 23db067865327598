"""One scenario of a consumer, as a check sees it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance import probes
from conformance.cases import STANDARD, Array, Case, compact_strides, resolve_dtype
from conformance.probes import Layout, Unreadable
from conformance.rules.harness.compare import contrast, same_values
from conformance.rules.harness.lifetime import eventually
from conformance.specimens import ArrayInterfaceSpecimen, CudaArrayInterfaceSpecimen, DLPackSpecimen, Storage
from conformance.specimens.storage import require_gpu
from conformance.subject import (
    ARRAY_INTERFACE,
    CUDA_ARRAY_INTERFACE,
    CUDA_STREAM,
    DLPACK,
    Subject,
    names_keyword,
)
from conformance.verdicts import (
    Broken,
    Harmful,
    Hazard,
    NotOffered,
    Outcome,
    Refused,
    Unavailable,
    is_accident,
    show_error,
)
from interop import driver

PLAIN = "plain"
MEMORY_GROUPS = {
    DLPACK: ("", "cuda"),
    ARRAY_INTERFACE: ("",),
    CUDA_ARRAY_INTERFACE: ("",),
    CUDA_STREAM: ("",),
}
ARRAY_IMPORT_RULES = ("dlpack.import.values", "ai.import.values", "cai.import.values")
PLAIN_RULES = (*ARRAY_IMPORT_RULES, "stream.import.handle")
"""These begin with the plain scenario, on which all else in their protocol depends."""

VALUE_SCENARIOS = (
    *(PLAIN, "float64", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("complex64", "complex128", "1-d", "3-d", "6-d", "0-d", "empty", "empty-1-d", "unaligned"),
)
STRIDE_SCENARIOS = (
    *("fortran", "permuted", "padded-rows", "stepped", "stepped-1-d", "reversed", "broadcast"),
    *("length-1", "length-1-zero-stride", "column"),
)

_PLAIN_CANDIDATES = [
    Case(dtype, shape)
    for shape in ((3, 4), (12,))
    for dtype in ("float32", "float64", "int64", "int32", "uint8")
]


class AccidentalError(Hazard):
    """The subject raised by accident, say a KeyError, and not to refuse on purpose."""

    blocks = True


@dataclass(frozen=True)
class SimplestInput:
    """The first plain array that a consumer takes. Each scenario changes one thing about it.

    Otherwise a consumer that takes only 1-d integers would refuse every scenario, and none would be judged.
    `other_strides` says that it needs C order spelled the less usual way: NULL in DLPack, a tuple in a dict.
    """

    case: Case
    other_strides: bool


_simplest_inputs: dict[tuple[Subject, str, str], SimplestInput] = {}


@dataclass
class Attempt:
    """Given to a consumer's check: makes specimens, hands them to the consumer and reads the result.

    group: "cuda" if the specimens are to be in device memory, and otherwise "".
    scenario: which of the check's scenarios this is.
    explored: a layout to use in place of the scenario's, drawn by `--explore` or given by the user.
    """

    subject: Subject
    protocol: str
    group: str
    scenario: str
    explored: Case | None = None

    @property
    def kind(self) -> str:
        """With no GPU, host memory stands in for CUDA's, which still shows how a dict is read."""
        if self.protocol == CUDA_ARRAY_INTERFACE:
            return "cuda" if driver.available() else "cpu"
        return self.group or "cpu"

    @property
    def simplest(self) -> SimplestInput:
        key = (self.subject, self.protocol, self.group)
        if key not in _simplest_inputs:
            _simplest_inputs[key] = self._find_simplest()
        return _simplest_inputs[key]

    def takes_any_input(self) -> bool:
        try:
            return bool(self.simplest)
        except Outcome:
            return False

    @property
    def case(self) -> Case:
        """The standard case that the scenario is named after, in a type that the consumer takes."""
        plain, case = self.simplest.case, STANDARD.get(self.scenario)
        if self.explored or case is None:
            return self.explored or plain
        if self.scenario not in STRIDE_SCENARIOS:
            is_about_type = case.dtype != "float32" or case.strides
            return case if is_about_type else replace(case, dtype=plain.dtype)
        old, new = (resolve_dtype(each.dtype).itemsize for each in (case, plain))
        return replace(
            case, dtype=plain.dtype, strides=tuple(step // old * new for step in case.strides or ())
        )

    def specimen(
        self, values: Array | None = None, simplest: SimplestInput | None = None, **options: Any
    ) -> Any:
        """A producer of `values`, or of the simplest input. `options` are those of the specimen's class."""
        simplest = simplest or self.simplest
        values = simplest.case.values() if values is None else values
        respell = simplest.other_strides and values.strides == compact_strides(values.shape, values.itemsize)
        if self.protocol == DLPACK:
            options["fields"] = ({"strides": None} if respell else {}) | options.get("fields", {})
            return DLPackSpecimen(values, **{"kind": self.kind, **options})
        options["keys"] = ({"strides": values.strides} if respell else {}) | options.get("keys", {})
        if self.protocol == ARRAY_INTERFACE:
            return ArrayInterfaceSpecimen(values, **options)
        return CudaArrayInterfaceSpecimen(values, **{"kind": self.kind, **options})

    def call(self, obj: object, **keywords: Any) -> Any:
        return self.subject.consumers[self.protocol](obj, **keywords)

    def take(self, specimen: object, **keywords: Any) -> Any:
        """Raises `Refused` or `AccidentalError` if the consumer raises."""
        try:
            return self.call(specimen, **keywords)
        except Outcome:
            raise
        except Exception as error:
            text, accidental = show_error(error), is_accident(error)
        # Raised out here, so that the consumer's frames, and any capsule in them, are gone.
        if accidental:
            raise AccidentalError(
                "the consumer trips over legal input", "the array, or a deliberate refusal", text
            )
        raise Refused(f"refused: {text}")

    def takes_keyword(self, keyword: str) -> bool:
        return names_keyword(self.subject.consumers[self.protocol], keyword) is not False

    def read(self, result: Any) -> Array:
        try:
            if self.subject.read:
                with suppress(Exception):
                    return np.array(self.subject.read(result))
            return probes.read_values(result)
        except Unreadable as error:
            raise Harmful(
                "the imported array points at unmapped memory", "the producer's values", str(error)
            ) from None

    def verify(self, result: Any, expected: Array, message: str = "the imported values are wrong") -> None:
        observed = self.read(result)
        if expected.ndim == 0 and observed.shape == (1,) and same_values(expected.reshape(1), observed):
            raise Hazard("a 0-d array gains an axis", "shape ()", "shape (1,)")
        is_empty_list = isinstance(result, list) and expected.size == observed.size == 0  # it has no shape
        if not is_empty_list and not same_values(expected, observed):
            raise Harmful(message, *contrast(expected, observed))

    def imports(self, case: Case | None = None, **options: Any) -> str | None:
        """Feeds a legal specimen twice: on a 256-byte boundary, and one element past it."""
        case = case or self.case
        offsets = [case.offset] if case.offset or self.explored else [0, resolve_dtype(case.dtype).itemsize]
        refusals = []
        for offset in offsets:
            values = replace(case, offset=offset).values()
            specimen = self.specimen(values, **options)
            try:
                self.verify(self.take(specimen), values)
            except Refused as refusal:
                refusals.append(refusal.message)
        if len(refusals) == len(offsets):
            raise Refused(refusals[0])
        return f"at one of two alignments, {refusals[0]}" if refusals else None

    def imports_or_breaks(self, what: str, **options: Any) -> str | None:
        """As `imports`, for a form so common that tripping over it breaks the rule."""
        try:
            return self.imports(**options)
        except AccidentalError as accident:
            raise Broken(f"the consumer trips over {what}", accident.expected, accident.observed) from None

    def must_refuse(self, specimen: object, what: str) -> str:
        """Breaks the rule if the consumer accepts `specimen`. Its result is not read, as that may crash."""
        try:
            self.take(specimen)
        except AccidentalError as accident:
            return f"refused: {accident.observed}"
        except Refused as refusal:
            return refusal.message
        raise Broken(f"the consumer accepts {what}", "an exception", "a result")

    def layout_of(self, result: object) -> Layout | None:
        return next((layout for _, layout in probes.layouts(result)), None)

    def shares(self, result: Any, storage: Storage) -> bool:
        """Whether `result` views `storage`. May spoil the storage to find out."""
        if layout := self.layout_of(result):
            return storage.holds(layout.ptr)
        before = self.read(result)
        storage.spoil()
        return not same_values(before, self.read(result))

    def settles(self, condition: Callable[[], bool]) -> bool:
        """Waits for `condition`, importing meanwhile: some libraries release things on their next call."""
        return eventually(condition, lambda: self.take(self.specimen()))

    def _find_simplest(self) -> SimplestInput:
        if self.group:
            require_gpu()
        reasons = []
        for simplest in (SimplestInput(case, other) for case in _PLAIN_CANDIDATES for other in (False, True)):
            specimen = self.specimen(simplest=simplest)
            try:
                self.take(specimen)
                if specimen.calls:
                    return simplest
            except (Refused, AccidentalError) as refusal:
                reasons += [refusal.observed or refusal.message] * bool(specimen.calls)
        if not reasons:
            raise NotOffered(f"the consumer does not read {self.protocol} from {self.kind} memory")
        if self.protocol == CUDA_ARRAY_INTERFACE and self.kind == "cpu":
            raise Unavailable(f"needs a GPU: {driver.unavailable_reason()}")
        raise Refused(f"the consumer takes no plain array in {self.kind} memory; {reasons[0]}")
