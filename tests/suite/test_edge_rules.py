"""Buffers, wide arrays, leaks and rare types, on real exporters and consumers."""

import ctypes
import hashlib
import os
from array import array as flat_array
from itertools import permutations

import numpy as np
import pytest

import conformance
import interop
from conformance import Subject
from conformance.cases import STANDARD
from conformance.probes import abi, buffer
from conformance.registry import RULES
from conformance.specimens import BufferSpecimen


def statuses(report):
    return {(result.rule, result.case): result.status for result in report.results}


def found(report):
    return {(finding.rule, finding.case) for finding in report.findings}


class Holder:
    def __init__(self, description, *kept):
        self.__array_interface__, self.kept = description, kept


def test_a_rule_with_no_source_claims_no_level():
    assert {rule.level for rule in RULES.values() if rule.source.startswith("No specification")} == {
        "PRACTICE"
    }


def test_every_type_code_of_the_header_has_a_case():
    assert set(abi.DTYPE_NAMES.values()) - set(STANDARD) == {"int4", "uint4"}  # consumers get these packed
    assert {code for code, _ in abi.DTYPE_NAMES} == set(range(abi.LAST_CODE + 1)) - {abi.HANDLE}


def test_no_two_narrow_floats_read_a_case_alike():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    cases = [case for case in STANDARD.values() if case.dtype.startswith(("float8", "float6"))]
    types = {case.dtype for case in cases if hasattr(ml_dtypes, case.dtype)}
    for true, mistaken in permutations(types, 2):
        arrays = [case.values() for case in cases if case.dtype == true]
        assert any(each.view(getattr(ml_dtypes, mistaken)).tolist() != each.tolist() for each in arrays), (
            true,
            mistaken,
        )
        assert not any(np.isnan(each.astype(float)).any() for each in arrays)


@pytest.mark.parametrize("name", ["float32", "0-d", "reversed", "byte-swapped", "text", "record-nested"])
def test_the_probe_and_the_specimen_agree_with_memoryview(name):
    values = STANDARD[name].values()
    for exporter in (values, BufferSpecimen(values)):
        members, view = buffer.View(exporter).members(), memoryview(exporter)
        assert (members.format.decode(), members.len) == (view.format, view.nbytes)
        assert (members.shape or (), members.strides or ()) == (view.shape, view.strides)
        assert (
            buffer.View(exporter).layout().read().tobytes() == np.asarray(view).tobytes() == values.tobytes()
        )


def test_ctypes_is_reported_exactly_if_it_ignores_a_request_for_fortran_order():
    def make(values):
        return np.ctypeslib.as_ctypes(np.array(values))

    view = ctypes.create_string_buffer(ctypes.sizeof(abi.PyBuffer))
    try:
        ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(make(np.ones((3, 4)))), view, abi.F_CONTIGUOUS)
        ctypes.pythonapi.PyBuffer_Release(view)
        expected = "fail"
    except BufferError:
        expected = "pass"
    report = conformance.check(make, protocols="buffer", cases="float32")
    assert statuses(report)["buffer.request.contiguous", "float32"] == expected
    assert statuses(report)["buffer.values.match", "float32"] == "pass"


def test_an_arrow_tensor_is_reported_exactly_if_it_hashes_the_gaps_between_its_elements():
    pyarrow = pytest.importorskip("pyarrow")
    values = STANDARD["stepped-1-d"].values()
    try:
        is_wrong = (
            hashlib.sha1(pyarrow.Tensor.from_numpy(values)).digest() != hashlib.sha1(values.copy()).digest()
        )
    except BufferError:
        is_wrong = False
    report = conformance.check("pyarrow", select="buffer.request.contiguous", cases="tensor/stepped-1-d")
    assert [result.status for result in report.results] == ["fail" if is_wrong else "pass"]


def test_a_flat_container_is_not_blamed_for_its_shape():
    report = conformance.check(
        lambda values: flat_array("f", values.flat), protocols="buffer", cases="float32"
    )
    assert report.findings == [] and statuses(report)["buffer.shape.matches", "float32"] == "pass"


def test_numpy_is_warned_exactly_if_a_buffer_in_a_dict_can_be_resized_under_it():
    data = bytearray(4)
    imported = np.asarray(Holder({"version": 3, "shape": (4,), "typestr": "|u1", "data": data}))
    try:
        data.append(0)
        expected = "warn"
    except BufferError:
        expected = "pass"
    del imported
    report = conformance.check("numpy", select="ai.lifetime.hold-buffer")
    assert [result.status for result in report.results] == [expected]


def copy_unless_huge(values):
    if values.nbytes > 1 << 30:
        raise SystemExit("a copy would need gigabytes")
    return np.array(values, order="C")


def test_a_library_that_copies_is_given_no_array_that_is_costly_to_copy():
    take = {"dlpack": lambda obj: copy_unless_huge(np.from_dlpack(obj))}
    report = conformance.check(
        Subject("x", make=copy_unless_huge, consumers=take), select="dlpack.tensor.wide"
    )
    host = {result.case: result for result in report.results if "cuda" not in result.case}
    assert {case: result.status for case, result in host.items()} == dict.fromkeys(
        ("float32", "consumer/wide-empty", "consumer/wide-stride"), "pass"
    )
    assert host["float32"].message == "tried as: empty"


def narrowed(array):
    shape, strides = ([ctypes.c_int32(n).value for n in numbers] for numbers in (array.shape, array.strides))
    return np.lib.stride_tricks.as_strided(array, shape, strides)


def narrow_and_contiguous(obj):
    if not (array := np.asarray(obj)).flags.c_contiguous:
        raise ValueError("only C order")
    return narrowed(array)


@pytest.mark.parametrize(
    ("consumer", "cases"),
    [
        (lambda obj: narrowed(np.asarray(obj)).copy(), {"wide-empty", "wide-stride"}),
        (narrow_and_contiguous, {"wide-empty", "wide-extent"}),
        (conformance.sums(lambda obj: narrowed(np.asarray(obj)).sum()), {"wide-stride"}),
        (conformance.fills(lambda obj, value: narrowed(np.asarray(obj)).fill(value)), {"wide-stride"}),
    ],
)
def test_32_bit_numbers_show_in_every_kind_of_consumer(consumer, cases):
    report = conformance.check(consumer=consumer, select="ai.int.wide")
    assert found(report) == {("ai.int.wide", f"consumer/{case}") for case in cases}


@pytest.mark.parametrize(("limit", "status"), [(500, "pass"), (None, "fail")])
def test_a_cache_that_fills_up_is_no_leak(limit, status):
    kept = []

    def take(obj):
        if limit is None or len(kept) < limit:
            kept.append(object())
        return np.asarray(obj)

    report = conformance.check(consumer=take, select="ai.import.no-leak")
    assert [result.status for result in report.results] == [status]


@pytest.mark.parametrize(("read", "status"), [(None, "warn"), (lambda held: held.kept[0], "fail")])
def test_a_changed_sign_in_a_copy_fails_only_if_a_read_rules_out_a_cast(read, status):
    def make(values):
        copied = values.copy()
        return Holder(copied.view("int32").__array_interface__, copied)

    report = conformance.check(Subject("x", make=make, read=read), select="ai.typestr.format", cases="uint32")
    assert [result.status for result in report.results] == [status]


def test_a_read_that_gives_the_bits_of_a_rare_type_blames_nobody():
    pytest.importorskip("ml_dtypes")

    def read(view):
        values = interop.to_numpy(view)
        return values.view("uint8") if "float8" in values.dtype.name else values

    subject = Subject("x", make=interop.view, consumers={"dlpack": interop.view}, read=read)
    cases = ["float8_e5m2", "consumer/float8_e5m2"]
    report = conformance.check(subject, select=["dlpack.dtype.matches", "dlpack.import.values"], cases=cases)
    assert [result.status for result in report.results] == ["pass", "pass"]


def test_a_crash_shows_the_failed_check_and_not_the_stack():
    def make(values):
        os.write(2, b"starting\nCheck failed: aligned\n@ 0x1 a\n@ 0x2 b\n@ 0x3 c\n")
        os.abort()

    report = conformance.check(make, select="ai.attribute", cases="float32")
    assert [result.observed for result in report.results] == ["Check failed: aligned"]


@pytest.mark.parametrize(("text", "status"), [("<f8", "warn"), ("cannot map '<f8' to a type", "unsupported")])
def test_a_key_error_with_a_sentence_is_a_refusal(text, status):
    def take(obj):
        if (array := np.asarray(obj)).dtype == "float64":
            raise KeyError(text)
        return array

    report = conformance.check(consumer=take, select="ai.import.values", cases="consumer/float64")
    assert [result.status for result in report.results] == [status]


def test_a_consumer_may_look_the_methods_up_on_the_type():
    def take(obj, copy=None):
        assert callable(type(obj).__dlpack__) and callable(type(obj).__dlpack_device__)
        return np.from_dlpack(obj, **({} if copy is None else {"copy": copy}))

    report = conformance.check(consumer=take, select=["dlpack.import.no-leak", "dlpack.copy.impossible"])
    assert report.findings == []
    assert statuses(report)["dlpack.import.no-leak", "consumer/many-imports"] == "pass"


def test_a_null_pointer_is_named_as_such():
    def make(values):
        return Holder({**values.__array_interface__, "data": (0, False)}, values)

    report = conformance.check(make, select=["ai.data", "ai.values"], cases=["float32"])
    assert [finding.rule for finding in report.findings] == ["ai.data.pointer"]
    assert report.findings[0].observed == "NULL"


def test_data_may_be_a_buffer_that_has_no_format():
    def make(values):
        return Holder({"version": 3, "shape": values.shape, "typestr": values.dtype.str, "data": values})

    report = conformance.check(make, select=["ai.data.buffer", "ai.values.match"], cases=["datetime"])
    assert set(statuses(report).values()) == {"pass"}


@pytest.mark.parametrize("protocol", ["dlpack", "buffer"])
def test_a_kernel_that_ignores_a_step_is_not_said_to_release_early(protocol):
    def total(obj):
        array = np.from_dlpack(obj) if protocol == "dlpack" else np.asarray(memoryview(obj))
        if array.ndim != 1:
            raise ValueError("one axis only")
        return np.lib.stride_tricks.as_strided(array, strides=(array.itemsize,)).sum()

    report = conformance.check(consumer=conformance.sums(total), protocols=[protocol])
    assert {finding.rule.split(".")[1] for finding in report.findings if finding.status != "warn"} == {
        "strides"
    }


def test_a_misplaced_copy_is_not_said_to_be_freed():
    class Array:
        def __init__(self, values):
            self.values, self.elsewhere = values, np.zeros_like(values)

        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, *, copy=None, **keywords):
            return (self.elsewhere if copy else self.values).__dlpack__(**keywords)

        def __del__(self):
            self.elsewhere[...] = 9

    report = conformance.check(Array, select=["dlpack.lifetime.data", "dlpack.copy.true"], cases=["float32"])
    assert found(report) == {("dlpack.copy.true", "float32")}
