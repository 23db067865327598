"""Consumers that return no array: `sums`, `fills` and `copies`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import conformance
from conformance import Subject, UsageError, copies, fills, sums
from conformance.engine.in_worker import UNFINISHED
from conformance.results import FAILURES

from support.build import build_library
from support.isolation import ROOT

SELECTED = [
    "dlpack.import.values",
    "dlpack.strides",
    "dlpack.data.byte",
    "dlpack.flags",
    "dlpack.deleter.once",
]


def outcomes(report, *statuses):
    assert not [result for result in report.results if UNFINISHED in result.message]
    return {(r.rule, r.case.removeprefix("consumer/")) for r in report.results if r.status in statuses}


def check_kernel(name, folder, monkeypatch, edit=("", ""), select=SELECTED):
    include = Path(pytest.importorskip("tvm_ffi").__file__).parent / "include"
    source = (ROOT / "examples/native_kernels.c").read_text()
    assert edit[0] in source
    (folder / "native_kernels.c").write_text(source.replace(*edit))
    monkeypatch.syspath_prepend(Path(build_library(folder / "native_kernels.c", f"-I{include}")).parent)
    return conformance.check(consumer=f"{ROOT}/examples/check_kernels.py:{name}", select=select)


@pytest.mark.parametrize("name", ["SUM", "FILL", "COPY"])
def test_a_sound_c_kernel_passes(name, tmp_path, monkeypatch):
    report = check_kernel(name, tmp_path, monkeypatch, select=())
    assert outcomes(report, *FAILURES) == set()
    # The example trusts a struct to describe an array, and does not ask for the device first.
    assert {rule for rule, _ in outcomes(report, "warn")} <= {"dlpack.import.malformed"}
    assert outcomes(report, "pass") >= {
        ("dlpack.import.values", "plain"),
        ("dlpack.import.values", "empty"),
        ("dlpack.strides.elements", "reversed"),
        ("dlpack.data.byte-offset", "byte-offset"),
        ("dlpack.flags.read-only", "stays-read-only"),
        ("dlpack.deleter.once", "newest"),
    }


NO_STRIDES = ("tensor->strides == NULL", "1"), "dlpack.strides.elements", "stepped"
NO_OFFSET = (
    ("(char *)tensor->data + tensor->byte_offset", "tensor->data"),
    "dlpack.data.byte-offset",
    "byte-offset",
)
READ_ONLY = "dlpack.flags.read-only", "stays-read-only"
ONCE = "dlpack.deleter.once", "newest"
# Reading the fields first keeps the early release from crashing, so that only the data shows it.
EARLY = (
    "float *p = {0}.size ? element(&{0}, 0) : NULL; let_go(&{0}); {0}.versioned = NULL; {0}.legacy = NULL; "
)
KERNEL_FAULTS = [
    *((name, *fault) for name in ("SUM", "FILL", "COPY") for fault in (NO_STRIDES, NO_OFFSET)),
    (
        "SUM",
        ("i < source.size; i++) total", "i < source.size - 1; i++) total"),
        "dlpack.import.values",
        "plain",
    ),
    (
        "FILL",
        ("i < target.size; i++) *element(&target, i)", "i <= target.size; i++) element(&target, 0)[i]"),
        "dlpack.import.values",
        "plain",
    ),
    ("FILL", ("take(array, 1,", "take(array, 0,"), *READ_ONLY),
    ("COPY", ("take(to, 1,", "take(to, 0,"), *READ_ONLY),
    (
        "COPY",
        ("*element(&target, i) = *el", "element(&target, 0)[i] = *el"),
        "dlpack.strides.elements",
        "stepped",
    ),
    ("SUM", ("let_go(&source);\n    return PyFloat", "return PyFloat"), *ONCE),
    ("COPY", ("let_go(&target);\n    return sizes", "return sizes"), *ONCE),
    (
        "SUM",
        (
            "double total = 0;",
            "let_go(&source); source.versioned = NULL; source.legacy = NULL; double total = 0;",
        ),
        *ONCE,
    ),
    (
        "FILL",
        (
            "let_go(&target);\n    Py_RETURN",
            EARLY.format("target") + "if (target.size) *p = value; Py_RETURN",
        ),
        *ONCE,
    ),
]


@pytest.mark.parametrize(("name", "edit", "rule", "case"), KERNEL_FAULTS)
def test_a_fault_in_a_c_kernel_is_found_by_its_rule(name, edit, rule, case, tmp_path, monkeypatch):
    report = check_kernel(name, tmp_path, monkeypatch, edit)
    assert (rule, case) in outcomes(report, "warn" if (rule, case) == READ_ONLY else "fail", "crash")
    assert {finding.rule for finding in report.findings} == {rule}


def array_of(obj):
    return np.from_dlpack(obj) if hasattr(obj, "__dlpack__") else np.asarray(obj)


def flat(obj):
    array = array_of(obj)
    return as_strided(array, (array.size,), (array.itemsize,), writeable=array.flags.writeable)


SOUND = {
    "sums": sums(lambda obj: array_of(obj).sum()),
    "sums-in-its-own-type": sums(lambda obj: (array := array_of(obj)).sum(dtype=array.dtype.type)),
    "sums-in-doubles": sums(lambda obj: complex(array_of(obj).astype(complex).sum())),
    "fills": fills(lambda obj, value: array_of(obj).fill(value)),
    "copies": copies(lambda source, destination: np.copyto(array_of(destination), array_of(source))),
}
VALUES = [f"{prefix}.{stem}" for prefix in ("dlpack", "ai") for stem in ("import.values", "strides", "data.")]
needs_writable_imports = pytest.mark.skipif(
    not np.from_dlpack(np.ones(1)).flags.writeable, reason="this NumPy imports DLPack as read-only"
)


@needs_writable_imports
@pytest.mark.parametrize("name", SOUND)
def test_every_type_and_drawn_layout_passes_a_sound_operation(name):
    extra = [
        "int8:40x50:C:+0",
        "uint8:300:-1:+0",
        "float16:45x45:C:+2",
        "float32:2x2:0,0:+0",
        "uint64:1:C:+0",
    ]
    report = conformance.check(
        consumer=SOUND[name],
        select=VALUES,
        extra_cases=[conformance.cases.Case.named(each) for each in extra],
    )
    assert report.findings == []
    cases = ("uint64", "complex64", "float16", "0-d", *extra[:3])
    assert outcomes(report, "pass") >= {
        (f"{p}.import.values", case) for p in ("dlpack", "ai") for case in cases
    }


def signed(obj):
    array = array_of(obj)
    return array.view(array.dtype.str.replace("u", "i"))


@pytest.mark.parametrize(
    ("consumer", "rule", "case", "text"),
    [
        (sums(lambda obj: flat(obj).sum()), "ai.strides.bytes", "broadcast", "the sum is wrong"),
        (sums(lambda obj: signed(obj).sum()), "ai.import.values", "uint8", "the sum is wrong"),
        (sums(lambda obj: array_of(obj).real.sum()), "ai.import.values", "complex64", "the sum is wrong"),
        (
            sums(lambda obj: np.cumsum(a := flat(obj), out=a)[-1]),
            "ai.import.values",
            "plain",
            "should only read",
        ),
        (
            fills(lambda obj, value: flat(obj).fill(value)),
            "ai.strides.bytes",
            "padded-rows",
            "outside the array",
        ),
        (
            fills(lambda obj, value: np.array(obj).fill(value)),
            "ai.import.values",
            "plain",
            "written are wrong",
        ),
        (
            copies(lambda s, d: np.copyto(flat(d), array_of(s).ravel())),
            "ai.strides.bytes",
            "stepped",
            "destination",
        ),
    ],
)
def test_a_wrong_effect_is_named(consumer, rule, case, text):
    subject = Subject("s", consumers={"array-interface": consumer})
    (result,) = conformance.check(subject, select=rule, cases=f"consumer/{case}").results
    assert result.status == "fail" and text in result.message


@pytest.mark.parametrize(
    "take", [lambda obj: array_of(obj).sum() and None, lambda obj: float(array_of(obj).sum())]
)
def test_a_bare_function_with_no_array_is_told_what_to_do(take):
    report = conformance.check(consumer=take, select="dlpack.import.values", cases="consumer/plain")
    assert [result.status for result in report.results] == ["skipped"]
    assert "conformance.sums" in report.results[0].message


def test_a_sum_that_is_no_number_checks_nothing():
    report = conformance.check(consumer=sums(array_of), select="dlpack.import.values", cases="consumer/plain")
    assert report.exit_code() == 2 and "not one number" in report.results[0].message


@pytest.mark.parametrize(
    ("wrap", "function"), [(sums, 3), (fills, lambda array: 0), (copies, lambda a, b, c: 0)]
)
def test_a_function_of_the_wrong_form_is_refused_at_once(wrap, function):
    with pytest.raises(UsageError, match=f"conformance.{wrap.__name__} needs a function f"):
        wrap(function)


@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs MPI")
def test_mpi4py():
    pytest.importorskip("mpi4py")
    report = conformance.check(consumer=f"{ROOT}/examples/check_mpi4py.py:SENDRECV", select=SELECTED)
    passed = outcomes(report, "pass")
    assert passed >= {("dlpack.import.values", "int64"), ("dlpack.data.byte-offset", "byte-offset")}
    assert ("dlpack.strides.elements", "stepped") in outcomes(report, "unsupported")
    # It may fail only if this shows without the rules: memory that the deleter has freed is sent.
    program = """
import numpy as np
from mpi4py import MPI
from conformance.specimens import DLPackSpecimen
received = np.zeros(4)
MPI.COMM_SELF.Sendrecv(DLPackSpecimen(np.ones(4), spoil_on_delete=True), 0, recvbuf=received, source=0)
print(received.tolist() != [1] * 4)
"""
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    expected = {"dlpack.deleter.once"} if shown == "True\n" else set()
    assert {rule for rule, _ in outcomes(report, *FAILURES)} == expected
