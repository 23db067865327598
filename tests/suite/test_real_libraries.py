"""The built-in subjects. A library's fault is reported if, and only if, it shows without the suite."""

import fcntl
import functools
import os
import pickle
from importlib import import_module

import pytest

import conformance
from conformance.engine.in_worker import UNFINISHED
from conformance.engine.subject_run import WORKER_ENVIRONMENT
from conformance.engine.targets import installed_builtins
from conformance.isolation.worker import Crashed, Worker
from conformance.results import FAILURES, FINDINGS

from support.reproductions import REPRODUCTIONS

GPU = pytest.mark.gpu
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def report_on(tmp_path_factory):
    """On a GPU a whole check takes minutes, so the processes of one run share each report."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    @functools.cache
    def report(library):
        if library not in installed_builtins():
            pytest.skip(f"{library} is not installed")
        stored = shared / f"report-{library}.pickle"
        with open(f"{stored}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not stored.exists():
                stored.write_bytes(pickle.dumps(conformance.check(library)))
        return pickle.loads(stored.read_bytes())

    return report


def result_of(report, rule, case):
    return next((r for r in report.results if (r.rule, r.case) == (rule, case)), None)


def load(library):
    import_module(library)


@pytest.fixture(scope="module")
def worker_for():
    workers = {}
    yield lambda library: workers.setdefault(
        library, Worker(functools.partial(load, library), WORKER_ENVIRONMENT)
    )
    for worker in workers.values():
        worker.close()


@pytest.mark.parametrize(
    ("library", "rule", "case", "reproduce"),
    [
        pytest.param(library, rule, case, function, id=function.__name__, marks=[GPU] * gpu)
        for library, rule, case, gpu, function in REPRODUCTIONS
    ],
)
def test_a_fault_is_reported_exactly_where_it_reproduces(
    report_on, worker_for, library, rule, case, reproduce
):
    result = result_of(report_on(library), rule, case)
    worker = worker_for(library)
    try:
        is_present = worker.call(reproduce, timeout=120)
    except Crashed:
        is_present = True
    worker.restart()
    assert (result is not None and result.status in FINDINGS) == is_present, result


@pytest.mark.parametrize(
    "library",
    [
        "numpy",
        "torch",
        "jax",
        "pyarrow",
        "cuda.core",
        "interop",
        *(pytest.param(name, marks=GPU) for name in ("cupy", "numba")),
    ],
)
def test_every_check_of_a_built_in_subject_finishes(report_on, library):
    results = report_on(library).results
    assert not [result for result in results if UNFINISHED in result.message or result.status == "timeout"]
    assert len({(result.rule, result.case) for result in results}) == len(results)
    roles = {result.case.startswith("consumer/") for result in results if result.status == "pass"}
    assert roles == {False, True}


def test_numpy_has_no_failure_that_does_not_reproduce(report_on):
    report = report_on("numpy")
    assert {result.rule for result in report.results if result.status in FAILURES} <= {"dlpack.deleter.gil"}
    assert len({result.rule for result in report.results if result.status == "pass"}) >= 30


def test_interop_is_clean(report_on):
    assert report_on("interop").findings == []


@GPU
def test_interop_is_clean_on_a_gpu(report_on):
    report = report_on("interop")
    assert report.findings == []
    for rule, case in (
        ("dlpack.stream.order", "cuda/float32"),
        ("cai.sync.before-use", "consumer/pending-write"),
    ):
        assert result_of(report, rule, case).message == "ordered on the device"


@GPU
@pytest.mark.parametrize(
    ("library", "rule", "case", "status", "text"),
    [
        ("torch", "dlpack.stream.order", "cuda/float32", "pass", "on the device"),
        ("torch", "cai.stream.covers-work", "cuda/float32", "warn", "racing"),
        ("torch", "dlpack.lifetime.pending-read", "cuda/float32", "warn", "reused"),
        ("torch", "dlpack.stream.capture", "cuda/float32", "warn", "voids"),
        ("torch", "dlpack.import.cuda-memory", "consumer/cuda/managed", "unsupported", "13"),
        ("cupy", "dlpack.stream.pass", "consumer/cuda/pending-write", "pass", "on the device"),
        ("cupy", "dlpack.lifetime.pending-read", "float32", "warn", "reused"),
        ("cupy", "cai.sync.before-use", "consumer/pending-write", "pass", "blocking the host"),
        ("numba", "cai.sync.before-use", "consumer/pending-write", "pass", "blocking the host"),
    ],
)
def test_the_gate_tells_ordered_blocking_and_racing_apart(report_on, library, rule, case, status, text):
    result = result_of(report_on(library), rule, case)
    assert result.status == status
    assert text in result.message + result.observed


def take_with_tvm(obj):
    return import_module("tvm_ffi").from_dlpack(obj)


def test_a_library_that_is_not_built_in():
    tvm_ffi = pytest.importorskip("tvm_ffi")
    tensor = tvm_ffi.from_dlpack(import_module("numpy").ones(3))
    try:
        tensor.__dlpack__(max_version=(0, 8))
        expected = "pass"
    except Exception as error:
        expected = "pass" if isinstance(error, BufferError) else "warn"
    report = conformance.check(take_with_tvm, select=["dlpack.version.negotiate"], cases=["float32"])
    assert [result.status for result in report.results] == [expected]


@GPU
def test_a_consumer_that_takes_the_table_without_its_stream():
    pytest.importorskip("tvm_ffi")
    report = conformance.check(consumer=take_with_tvm, select=["dlpack.stream.pass", "dlpack.capi.no-sync"])
    assert any("racing" in finding.observed for finding in report.findings), report.results


def test_a_second_run_gives_the_same_results(report_on):
    assert conformance.check("numpy").results == report_on("numpy").results
