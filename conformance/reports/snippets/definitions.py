"""Writes the names of `recipes/given.py` for one finding. It runs in the worker."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from conformance.cases import ALIGNMENT, Array, address_of
from conformance.probes import abi, interface
from conformance.reports.snippets.excerpt import NoSnippet
from conformance.reports.snippets.scenarios import peculiarities
from conformance.reports.snippets.subject_source import SubjectSource
from conformance.rules.harness.attempt import Attempt
from conformance.rules.harness.sample import Sample
from conformance.subject import BUFFER, CUDA_ARRAY_INTERFACE, DLPACK, Subject, requires_stream
from interop import driver

_MOST_ELEMENTS = 4096


class Definitions:
    """Each name has a method that gives its statement, or else is bound to one of the subject's functions."""

    def __init__(self, subject: Subject, source: SubjectSource, values: Array | None) -> None:
        self.subject = subject
        self.source = source
        self.bindings: dict[str, str] = {}
        self._values = values

    def define(self, name: str) -> str:
        statement: str = getattr(self, name.lower())()
        return statement

    def bind(self, name: str, function: object) -> str:
        self.bindings[name] = self.source.expression(function)
        return ""

    def sample(self) -> str:
        values = self._values
        if values is None:
            raise NoSnippet("the values of this case are known only through the suite")
        if values.dtype.type.__module__ == "ml_dtypes":
            self.source.excerpt.add_import("ml_dtypes")
        layout = f"{values.shape}, {values.strides}, offset{', readonly=True' * (not values.flags.writeable)}"
        return _function(
            f"sample(offset={address_of(values) % ALIGNMENT})",
            f"elements = {_spelled_out(values)}",
            f"return laid_out(elements, {layout})",
        )

    def allocate(self) -> str:
        return "allocate = host_memory"

    def _can_read(self) -> bool:
        return self.subject.read is not None and self.source.can_spell(self.subject.read)


class ProducerDefinitions(Definitions):
    def __init__(self, sample: Sample, source: SubjectSource, protocol: str) -> None:
        super().__init__(sample.subject, source, sample.values)
        self._sample = sample
        self._protocol = protocol

    @property
    def is_on_device(self) -> bool:
        if not driver.available():
            return False
        with suppress(Exception):
            return bool(self._sample.obj.__dlpack_device__()[0] == abi.CUDA)
        return self._protocol == CUDA_ARRAY_INTERFACE

    def attribute(self) -> str:
        is_cuda = self._protocol == CUDA_ARRAY_INTERFACE or self.is_on_device
        return f'ATTRIBUTE = "{interface.CUDA if is_cuda else interface.HOST}"'

    def values_at(self) -> str:
        return f"values_at = values_on_the_{'device' if self.is_on_device else 'host'}"

    def new_array(self) -> str:
        if self._sample.is_fixed:
            self.bindings["the_array"] = self.source.target()
            return _function("new_array()", "return the_array")
        if not self._sample.case:
            return self.bind("new_array", self._sample.factory)
        return _function("new_array()", "return make(sample())")

    def make(self) -> str:
        if not requires_stream(self._sample.factory):
            return self.bind("make", self._sample.factory)
        self.bind("make_on", self._sample.factory)
        if not self.subject.make_stream:
            return _function("make(values)", "return make_on(values, stream=None)")
        self.bind("make_stream", self.subject.make_stream)
        return _function("make(values)", "return make_on(values, stream=make_stream())")

    def watch(self) -> str:
        export = {DLPACK: "tensor", BUFFER: "buffer"}.get(self._protocol, "dict")
        return f"watch = watch_{export}"

    def true_values(self) -> str:
        if not self._can_read():
            return _function("true_values(array)", "return sample()")
        self.bind("read", self.subject.read)
        return _function("true_values(array)", "return np.asarray(read(array))")

    def read(self) -> str:
        return self.bind("read", self.subject.read)

    def reallocate(self) -> str:
        return self.bind("reallocate", self.subject.reallocate)


class ConsumerDefinitions(Definitions):
    """specimen: what the finding's scenario hands to the consumer. flaw: what makes that illegal, if any."""

    def __init__(self, attempt: Attempt, source: SubjectSource, specimen: Any, flaw: str = "") -> None:
        super().__init__(attempt.subject, source, specimen.values)
        self._attempt = attempt
        self._specimen = specimen
        self._flaw = flaw
        self._attribute = interface.CUDA if attempt.protocol == CUDA_ARRAY_INTERFACE else interface.HOST

    def attribute(self) -> str:
        return f'ATTRIBUTE = "{self._attribute}"'

    def allocate(self) -> str:
        memory = {"cpu": "host", "cuda_host": "pinned"}.get(self._specimen.storage.kind, "managed")
        return f"allocate = {memory}_memory"

    def problem(self) -> str:
        return f"PROBLEM = {'the consumer accepts ' + self._flaw!r}"

    def offer(self) -> str:
        stand_in, keywords = self._stand_in(self._attempt.specimen())
        if not keywords:
            return f"offer = {stand_in}"
        return _function("offer(values, **changes)", f"return {stand_in}(values, **{keywords} | changes)")

    def offer_as_in_the_case(self) -> str:
        stand_in, keywords = self._stand_in(self._specimen)
        arguments = ["values", *(f"{key}={_literal(value)}" for key, value in keywords.items())]
        return _function("offer_as_in_the_case(values)", f"return {stand_in}({', '.join(arguments)})")

    def operation(self) -> str:
        assert self._attempt.operation
        return self.bind("operation", self._attempt.operation.function)

    def take(self) -> str:
        calls = {
            "sums": "operation(producer)",
            "fills": "operation(producer, np.array(2, sample().dtype).item())",
            "copies": "operation(producer, offer(blank_like(sample())))",
            "copies-into": "operation(offer(blank_like(sample())), producer)",
        }
        if kind := kind_of(self._attempt):
            return _function("take(producer)", f"return {calls[kind]}")
        consumer = self.subject.consumers[self._attempt.protocol]
        if not self.subject.use:
            return self.bind("take", consumer)
        self.bind("consumer", consumer)
        self.bind("use", self.subject.use)
        body = ("result = consumer(producer, **keywords)", "use(result)", "return result")
        return _function("take(producer, **keywords)", *body)

    def read(self) -> str:
        return self.bind("read", self.subject.read) if self._can_read() else "read = as_numpy"

    def check_import(self) -> str:
        checks = {"": "result", "sums": "sum", "fills": "fill", "copies": "copy", "copies-into": "copy_into"}
        if self._attempt.protocol == BUFFER:
            checks[""] = "result_or_bytes"
        return f"check_import = check_{checks[kind_of(self._attempt)]}"

    def _stand_in(self, specimen: Any) -> tuple[str, dict[str, Any]]:
        stand_in = {DLPACK: "Producer", BUFFER: "lend"}.get(self._attempt.protocol, "Exporter")
        return stand_in, peculiarities(specimen, self._attribute)


def kind_of(attempt: Attempt) -> str:
    """What the consumer does to a specimen: "sums", "fills", "copies", "copies-into" or "" (imports)."""
    return attempt.operation.kind + "-into" * attempt.as_destination if attempt.operation else ""


def _function(signature: str, *lines: str) -> str:
    return "\n    ".join([f"def {signature}:", *lines])


def _literal(value: object) -> str:
    if isinstance(value, tuple) and len(value) > 8 and len(set(value)) == 1:
        return f"{value[:1]} * {len(value)}"
    return repr(value)


def _spelled_out(values: Array) -> str:
    """Code for the elements of an array. A broadcast axis gets only one."""
    elements = values[(*(slice(None) if step else slice(1) for step in values.strides), ...)]
    if elements.size > _MOST_ELEMENTS:
        raise NoSnippet("the case is too large to spell out")
    dtype = f"np.{values.dtype!r}" if values.dtype.names else f'"{values.dtype}"'
    if values.dtype.type.__module__ == "ml_dtypes":
        elements, dtype = (
            elements.astype(complex if "complex" in values.dtype.name else float),
            f"ml_dtypes.{values.dtype.name}",
        )
    if not elements.size:
        return f"np.empty({elements.shape}, {dtype})"
    margin = "    elements = np.array("
    text = np.array2string(
        elements, 100, separator=", ", prefix=margin, threshold=sys.maxsize, floatmode="unique"
    )
    return f"np.array({text}, {dtype})"
