"""A finding names the real cause, and hides no other fault."""

import ctypes
import os
import stat
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import conformance
import interop
from conformance import Subject
from conformance.probes import abi, native
from conformance.registry import RULES

from support.toy.arrays import Array
from support.toy.importers import DLPackImporter


def found(*targets, **options):
    return {(r.rule, r.case, r.status) for r in conformance.check(*targets, **options).findings}


class TripsOnScalarsAndIgnoresTheOffset(DLPackImporter):
    def layout_of(self, tensor):
        tensor.shape[-1]
        return super().layout_of(replace(tensor, byte_offset=0))


def test_a_fault_in_one_scenario_hides_no_other():
    selected = ["dlpack.import.values", "dlpack.strides", "dlpack.data.byte-offset"]
    assert found(TripsOnScalarsAndIgnoresTheOffset.subject(), select=selected) == {
        ("dlpack.import.values", "consumer/0-d", "warn"),
        ("dlpack.data.byte-offset", "consumer/byte-offset", "fail"),
    }


def test_a_crash_on_data_off_a_boundary_is_named_once_and_hides_nothing():
    subject = Subject(
        "s", consumers={"dlpack": np.from_dlpack}, use=lambda a: a.ctypes.data % 64 and a.size and os.abort()
    )
    report = conformance.check(subject, select=["dlpack.import.values", "dlpack.strides.elements"])
    assert [(r.case, r.status) for r in report.findings] == [("consumer/unaligned", "crash")]
    assert {"consumer/plain", "consumer/reversed"} <= {r.case for r in report.results if r.status == "pass"}
    assert found(subject, select="dlpack.strides.elements") == {
        ("dlpack.import.values", "consumer/unaligned", "crash")
    }


class Dict:
    def __init__(self, array, **changes):
        self.array = array
        self.__array_interface__ = array.__array_interface__ | changes


@pytest.mark.parametrize(
    ("make", "rules"),
    [
        (
            lambda values: Dict(values, shape=list(values.shape), data=(values.ctypes.data, False)),
            {"ai.shape.tuple", "ai.data.read-only"},
        ),
        (
            lambda values: SimpleNamespace(__dlpack__=values.copy().T.__dlpack__),
            {"dlpack.methods.both", "dlpack.shape.matches"},
        ),
    ],
)
def test_a_slip_of_form_hides_no_other_fault(make, rules):
    assert {rule for rule, *_ in found(make, cases="read-only")} >= rules


def test_a_conversion_by_make_is_not_blamed_on_the_export():
    assert found(lambda values: Dict(values.view("uint8").astype("int32")), cases="int8") == set()


def test_pillow_is_not_blamed_for_its_cast():
    image = pytest.importorskip("PIL.Image")
    assert found(image.fromarray, cases="int8", select="ai.strides") == set()


def test_values_that_make_changes_are_not_blamed_on_the_strides():
    assert found(lambda values: Dict(abs(values)), cases="int8") == {("ai.values.match", "int8", "fail")}


class NamesEveryTypeUnsigned:
    def __init__(self, obj):
        self.view = interop.view(obj, protocol="dlpack")
        self.__dlpack__, self.__dlpack_device__ = self.view.__dlpack__, self.view.__dlpack_device__
        self.__array_interface__ = self.view.__array_interface__ | {"typestr": "<u4", "descr": None}


def test_the_import_is_not_blamed_for_one_wrong_export_of_its_result():
    report = conformance.check(
        consumer=NamesEveryTypeUnsigned, select="dlpack.import.values", cases="consumer/plain"
    )
    assert [result.status for result in report.results] == ["pass"]


def test_the_import_is_not_blamed_for_an_export_that_is_wrong_without_it():
    def wrap(values):
        return Dict(values, strides=None)

    options = {"select": "dlpack.strides.elements", "cases": "consumer/fortran"}
    consumers = {"dlpack": lambda obj: wrap(np.from_dlpack(obj))}
    (result,) = conformance.check(Subject("s", make=wrap, consumers=consumers), **options).results
    assert result.status == "skipped" and "own export" in result.message
    assert found(Subject("s", consumers=consumers), **options)


@pytest.mark.parametrize("misnamed", [False, True])
@pytest.mark.parametrize("pointer", [0, 1, 16])
def test_a_small_pointer_is_not_taken_for_a_version(pointer, misnamed):
    class Sentinel(Array):
        destructor = None

        def fields(self, copied=False):
            return super().fields(copied) | {"data": pointer}

        def __dlpack__(self, stream=None):
            capsule = super().__dlpack__()
            native.rename_capsule(capsule, abi.VERSIONED_NAME if misnamed else abi.LEGACY_NAME)
            return capsule

    expected = {("dlpack.capsule.name-legacy", "empty", "fail")} if misnamed else set()
    assert (
        found(Sentinel.wrap, select="dlpack.capsule.name-", ignore="dlpack.capsule.name-s", cases="empty")
        == expected
    )


def test_strides_that_count_elements_give_verdicts_for_every_type():
    report = conformance.check(
        lambda values: Dict(values, strides=tuple(step // values.itemsize for step in values.strides)),
        protocols="array-interface",
    )
    assert {finding.rule for finding in report.findings if finding.status != "warn"} == {"ai.strides.bytes"}
    assert "text" in {finding.case for finding in report.findings if finding.status == "fail"}


def write_to_the_channel(garbage):
    for descriptor in range(3, 64):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.write(descriptor, garbage)


def invalid_text():
    raise conformance.verdicts.Unavailable(str(np.array([0x7FFFFFFF, 65], np.uint32).view("U2")[0]))


@pytest.mark.parametrize(
    "garble",
    [
        lambda: write_to_the_channel(b"some log line\n"),
        lambda: write_to_the_channel(b"\0\0\0\2hi"),
        invalid_text,
    ],
)
def test_a_garbled_reply_is_a_verdict(garble):
    def make(values):
        return garble() if values.dtype == "int8" else values

    report = conformance.check(make, select="ai.attribute", cases=["int8", "int16"])
    assert [result.status for result in report.results] == ["crash", "pass"]
    assert "garbled" in report.results[0].message


@pytest.mark.parametrize("distance", [-100_000, 100_000])
def test_a_stray_write_is_caught_where_it_happens(distance):
    def scribble(array):
        if array.dtype == "int8":
            ctypes.memset(array.ctypes.data + distance, 0, 1)
        return array

    subject = Subject("s", make=scribble, consumers={"dlpack": lambda obj: scribble(np.from_dlpack(obj))})
    cases = ["int8", "int16", "consumer/int8", "consumer/int16"]
    assert found(subject, select=["dlpack.methods.both", "dlpack.import.values"], cases=cases) == {
        ("dlpack.methods.both", "int8", "crash"),
        ("dlpack.import.values", "consumer/int8", "crash"),
    }


def test_ignoring_the_read_only_flag_is_what_the_standard_prefers():
    class Ignores(DLPackImporter):
        def layout_of(self, tensor):
            return replace(tensor, flags=0).layout()

    report = conformance.check(
        Ignores.subject(),
        select="dlpack.flags.read-only",
        cases=["consumer/read-only", "consumer/stays-read-only"],
    )
    assert [result.status for result in report.results] == ["pass", "pass"]


def test_every_must_says_why_a_warning_does_not_break_it():
    assert {rule.id for rule in RULES.values() if rule.leeway} == {
        rule.id for rule in RULES.values() if rule.level == "MUST"
    }
