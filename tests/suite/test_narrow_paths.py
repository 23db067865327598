"""Faults that only some shapes, types or capsules reach."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import conformance
from conformance.cases import FITTED, Case, fitted
from conformance.specimens import DLPackSpecimen

NARROW = {
    "vectors": lambda array: array.ndim == 1,
    "grey-images": lambda array: array.ndim == 2 and array.dtype == np.uint8,
    "colour-images": lambda array: array.ndim == 3 and array.shape[2] == 3 and array.dtype == np.uint8,
    "batches": lambda array: array.ndim == 4 and array.shape[3] == 3,
}
READERS = {
    "dlpack": ("dlpack.strides.elements", np.from_dlpack),
    "array-interface": ("ai.strides.bytes", np.asarray),
    "buffer": ("buffer.strides.bytes", lambda obj: np.asarray(memoryview(obj))),
}


def found(report):
    return {(finding.rule, finding.case) for finding in report.findings}


def only(is_taken, function):
    def narrowed(array, *arguments):
        if not is_taken(array):
            raise ValueError("not an array for this library")
        return function(array, *arguments)

    return narrowed


def unflipped(array):
    return as_strided(array, strides=[abs(stride) for stride in array.strides])


def flat_fill(array, value):
    as_strided(array, (array.size,), (array.itemsize,))[:] = value


@pytest.mark.parametrize("shape", [(5,), (2, 4, 3), (2, 3, 4, 4)])
def test_fitted_cases_are_laid_out_as_their_names_say(shape):
    plain = np.zeros(shape, np.int16)
    views = {
        "padded-fitted": np.zeros(np.add(shape, 1), np.int16)[tuple(map(slice, shape))],
        "stepped-fitted": np.zeros((*shape, 2), np.int16)[..., 0],
        "fortran-fitted": np.asfortranarray(plain),
        "flipped-fitted": plain[::-1],
        "reversed-fitted": np.flip(plain),
        "broadcast-fitted": np.broadcast_to(plain[0], shape),
    }
    strides = {label: fitted(label, Case("int16", shape)).values().strides for label in FITTED}
    assert strides == {label: view.strides for label, view in views.items()}


@pytest.mark.parametrize("kind", NARROW)
def test_a_narrow_producer_that_loses_flips_is_found_in_every_protocol(kind):
    rules = [rule for rule, _ in READERS.values()]
    report = conformance.check(only(NARROW[kind], unflipped), select=rules, cases=list(FITTED))
    assert found(report) == {(rule, f"{case}-fitted") for rule in rules for case in ("flipped", "reversed")}


@pytest.mark.parametrize(("kind", "protocol"), list(zip(NARROW, [*READERS, "dlpack"], strict=True)))
def test_a_narrow_fill_that_ignores_strides_is_found(kind, protocol):
    (rule, read), is_taken = READERS[protocol], NARROW[kind]

    def check(fill):
        consumer = conformance.fills(lambda obj, value: only(is_taken, fill)(read(obj), value))
        return conformance.check(conformance.Subject(kind, consumers={protocol: consumer}), select=rule)

    cases = ("stepped", "flipped", "reversed", "broadcast")
    assert found(check(flat_fill)) >= {(rule, f"consumer/{case}-fitted") for case in cases}
    sound = check(np.ndarray.fill)
    assert not sound.findings
    assert {f"consumer/{case}" for case in FITTED} <= {r.case for r in sound.results if r.status == "pass"}


class Relay:
    """Hands on a specimen's capsule, but loses a field if that is a legacy one."""

    def __init__(self, specimen, field):
        self.specimen, self.field = specimen, field

    def __dlpack__(self, **keywords):
        if self.specimen.version is None:
            self.specimen.fields = {**self.specimen.fields, **self.field}
        return self.specimen.__dlpack__(**keywords)


@pytest.mark.parametrize(
    ("field", "rule", "case"),
    [
        ({"strides": None}, "dlpack.strides.elements", "stepped-fitted"),
        ({"byte_offset": 0}, "dlpack.data.byte-offset", "byte-offset"),
        ({"code": 2}, "dlpack.import.values", "int32"),
    ],
)
def test_a_field_that_is_misread_only_in_a_legacy_capsule_is_found(field, rule, case):
    subject = conformance.Subject(
        "relay", consumers={"dlpack": lambda obj: np.from_dlpack(Relay(obj, field))}
    )
    select = ["dlpack.strides", "dlpack.data.byte-offset", "dlpack.import.values"]
    findings = found(conformance.check(subject, select=select))
    assert (rule, f"consumer/{case}-in-legacy") in findings
    assert {each for each, _ in findings} == {rule}
    assert not conformance.check(subject, select=select, edition=1).findings


class LegacyCopies:
    """Sound, except that `fault` answers a request that has `copy` and no `max_version`."""

    def __init__(self, values, fault):
        self.values, self.fault, self.copies = values, fault, []

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, *, copy=None, max_version=None, **keywords):
        if copy is None or max_version:
            return self.values.__dlpack__(copy=copy, max_version=max_version, **keywords)
        return self.fault(self, copy)

    def shares(self, copy):
        return self.values.__dlpack__()

    def copies_anyway(self, copy):
        return self.values.__dlpack__(copy=True)

    def dies_with_the_array(self, copy):
        self.copies.append(Case(shape=self.values.shape).values() if copy else self.values)
        return DLPackSpecimen(self.values, fields={"data": self.copies[-1].ctypes.data}).__dlpack__()

    def refuses(self, copy):
        raise BufferError("no legacy capsule with copy")


@pytest.mark.parametrize(
    ("fault", "rules"),
    [
        (LegacyCopies.shares, {"dlpack.copy.true"}),
        (LegacyCopies.copies_anyway, {"dlpack.copy.false"}),
        (LegacyCopies.dies_with_the_array, {"dlpack.lifetime.data"}),
        (LegacyCopies.refuses, set()),
    ],
)
def test_copy_is_also_asked_for_without_max_version(fault, rules):
    def check(**options):
        select = ["dlpack.copy.true", "dlpack.copy.false", "dlpack.lifetime.data"]
        return conformance.check(
            lambda values: LegacyCopies(values, fault), select=select, cases="float32", **options
        )

    assert {finding.rule for finding in check().findings} == rules
    assert check(edition=1).counts["pass"] == 3


@pytest.mark.parametrize("protocol", READERS)
def test_a_layout_of_ones_own_is_blamed_on_the_right_rule(protocol):
    strides_rule, read = READERS[protocol]
    values_rule = f"{strides_rule.partition('.')[0]}.import.values"
    name = f"consumer/{Case('int16', (2, 3), (-6, 2)).name}"

    def check(spoil, **options):
        subject = conformance.Subject("spoiler", consumers={protocol: lambda obj: spoil(read(obj))})
        return found(conformance.check(subject, cases=name, **options))

    assert check(unflipped) == check(unflipped, select=strides_rule) == {(strides_rule, name)}
    if protocol != "buffer":  # which edition 1 lacks
        assert check(unflipped, edition=1) == {(values_rule, name)}
    assert check(lambda array: array + (array.dtype == np.int16)) == {(values_rule, name)}
