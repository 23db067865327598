"""Learns what a consumer's check would hand to the consumer, by running it without that last step.

So the many scenarios that differ only in an array or in a field need no recipe of their own.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from conformance.cases import Array
from conformance.probes import abi
from conformance.reports.snippets.excerpt import NoSnippet
from conformance.rules import Check
from conformance.rules.harness.attempt import Attempt
from conformance.specimens import BufferSpecimen, DLPackSpecimen
from conformance.verdicts import Outcome


class Offer(NamedTuple):
    """flaw: what makes the specimen illegal, or "" for one that must be imported right."""

    specimen: Any
    flaw: str = ""


@dataclass
class Interruption(Attempt):
    specimens: list[Any] = field(default_factory=list)

    def first_specimen(self, check: Check) -> Any:
        """The first array that the check hands over. If there is none, the scenario's plain one."""
        with suppress(Outcome):
            check.run(self)
        first = self.specimens[0] if self.specimens else None
        return first if hasattr(first, "storage") else self.specimen(self.case.values())

    def call(self, obj: object, **keywords: Any) -> Any:
        self.specimens.append(obj)
        raise Outcome("that is enough")


@dataclass
class Rehearsal(Attempt):
    offers: list[Offer] = field(default_factory=list)

    def offers_of(self, check: Check) -> list[Offer]:
        """Each specimen that the check wants imported right, or refused."""
        with suppress(Outcome):
            check.run(self)
        return self.offers

    def must_refuse(self, specimen: object, what: str) -> str:
        self.offers.append(Offer(specimen, what))
        return ""

    def _import_and_use(self, specimen: object, values: Array) -> None:
        self.offers.append(Offer(specimen))


def peculiarities(specimen: Any, attribute: str) -> dict[str, Any]:
    """The keywords that make a stand-in from `recipes/` answer as the specimen does."""
    if isinstance(specimen, DLPackSpecimen):
        return _of_a_tensor(specimen)
    if isinstance(specimen, BufferSpecimen):
        usual = ("format", specimen.values.data.format.encode())
        return dict(member for member in specimen._fields.items() if member != usual)
    keys, plain = getattr(specimen, attribute), specimen.values.__array_interface__
    if keys.get("data") == (specimen.storage.ptr, not specimen.values.flags.writeable):
        keys["data"] = plain["data"]
    changes = {key: value for key, value in keys.items() if key not in plain or value != plain[key]}
    if isinstance(changes.get("data"), memoryview) or changes.get("stream") not in (None, 1, 2):
        raise NoSnippet("the case cannot be spelled out")
    return changes | ({"without": missing} if (missing := sorted(plain.keys() - keys.keys())) else {})


def _of_a_tensor(specimen: DLPackSpecimen) -> dict[str, Any]:
    if specimen.legacy_signature or specimen.error or specimen.stream:
        raise NoSnippet("the case cannot be spelled out")
    values = specimen.values
    keywords: dict[str, Any] = {"version": specimen.version, "name": specimen.name}
    keywords |= {"on": specimen.__dlpack_device__()[0], "byte_offset": specimen.byte_offset}
    defaults = {"version": abi.VERSION, "name": None, "on": abi.CPU, "byte_offset": 0}
    keywords = {key: value for key, value in keywords.items() if value != defaults[key]}
    if values.dtype.type.__module__ == "ml_dtypes":
        code, bits = next(key for key, name in abi.DTYPE_NAMES.items() if name == values.dtype.name)
        keywords |= {"code": code} | ({"bits": bits, "flags": abi.IS_PADDED} if bits < 8 else {})
    return keywords | dict(specimen.fields)
