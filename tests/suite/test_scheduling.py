"""What a crash, a hang or a refusal costs, and how a run can be cut up."""

import os
import time

import numpy as np
import pytest

import conformance
from conformance.cases import Case
from conformance.engine.options import Options
from conformance.engine.session import Session
from conformance.registry import RULES, UNOBSERVABLE
from conformance.results import FAILURES


class Wrapper:
    def __init__(self, values):
        self.values = values
        self.__array_interface__ = values.__array_interface__
        self.__dlpack_device__ = values.__dlpack_device__

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)


class AlwaysAborts(Wrapper):
    def __dlpack__(self, **keywords):
        os.abort()


class HangsOnScalars(Wrapper):
    def __dlpack__(self, **keywords):
        time.sleep(600 * (self.values.ndim == 0))
        return super().__dlpack__(**keywords)


class AssumesFiveColumns(Wrapper):
    def __init__(self, values):
        super().__init__(values)
        if values.shape[1:] == (5,):
            self.__array_interface__ = values.__array_interface__ | {"strides": None}


def exits_on_int16(values):
    return os._exit(1) if values.dtype == np.int16 else values


def failures(report):
    return [
        (result.rule, result.case, result.status) for result in report.results if result.status in FAILURES
    ]


def test_a_subject_that_always_aborts_costs_one_result():
    report = conformance.check(AlwaysAborts, cases=["float32", "float64", "fortran", "0-d"])
    assert failures(report) == [("dlpack.export.capsule", "float32", "crash")]
    assert ("ai.values.match", "pass") in {(result.rule, result.status) for result in report.results}


def test_a_case_that_hangs_is_not_tried_again():
    report = conformance.check(HangsOnScalars, cases=["float32", "0-d", "fortran"], timeout=3)
    assert [failure for failure in failures(report) if "gil" not in failure[0]] == [
        ("dlpack.export.capsule", "0-d", "timeout")
    ]
    values = {result.case: result.status for result in report.results if result.rule == "dlpack.values.match"}
    assert values == {"float32": "pass", "0-d": "skipped", "fortran": "pass"}


def test_a_crash_in_make_is_reported_once_for_all_protocols():
    report = conformance.check(exits_on_int16, cases=["int16"])
    assert failures(report) == [("dlpack.methods.both", "int16", "crash")]


@pytest.mark.parametrize("target", [lambda values: 1 / 0, object()], ids=["refuses-all", "no-protocol"])
def test_a_run_that_checks_nothing_exits_with_2(target):
    assert conformance.check(target).exit_code() == 2


def test_a_protocol_that_is_not_offered_checks_nothing():
    assert conformance.check("numpy", protocols=["cuda-array-interface"]).exit_code() == 2


def test_rule_by_rule_equals_all_at_once():
    options = Options(cases=["float32", "reversed", "masked", "consumer/plain", "consumer/null-shape"])
    progress = []
    with Session("numpy", options=options) as session:
        whole = session.run(on_progress=lambda done, total: progress.append((done, total)))
    with Session("numpy", options=options) as session:
        parts = [result for rule in reversed(RULES) for result in session.run([rule])]
    assert set(parts) == set(whole)
    assert progress == [(done + 1, len(RULES)) for done in range(len(RULES))]


def test_an_extra_case_is_reproduced_by_its_name():
    case = Case("int32", (2, 5), (4, 8), offset=12)
    with Session(AssumesFiveColumns) as session:
        results = session.run(extra_cases=[case])
    assert {result.case for result in results} == {case.name}
    (finding,) = [result for result in results if result.status in FAILURES]
    assert conformance.check(AssumesFiveColumns, select=[finding.rule], cases=[case.name]).results == [
        finding
    ]


def test_options_choose_rules():
    chosen = Options(["dlpack"], select=["dlpack.copy", "ai."], ignore=["dlpack.copy.n"], edition=1).rules()
    assert set(chosen) == {"dlpack.copy.true", "dlpack.copy.false", "dlpack.copy.on-stream"}


def test_the_environment_is_recorded():
    environment = conformance.check("numpy", select=["ai.dict"], cases=["0-d"]).environment
    assert environment["versions"]["numpy"] == np.__version__
    assert environment["gates_worked"] == 0
    assert {"python", "platform", "cuda"} <= environment.keys()


def test_a_broken_ml_dtypes_only_skips_its_cases(tmp_path, monkeypatch):
    (tmp_path / "ml_dtypes.py").write_text("raise SystemError('built for another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    results = conformance.check("numpy", select=["ai.attribute.hasattr"]).results
    assert {result.status for result in results if result.case == "bfloat16"} == {"skipped"}
    assert {result.status for result in results if result.case == "float32"} == {"pass"}


def test_every_rule_has_its_text():
    for rule in RULES.values():
        assert rule.level in ("MUST", "SHOULD", "MAY", "PRACTICE")
        assert rule.summary.endswith(".") and rule.fix.endswith(".") and rule.source
    assert not RULES.keys() & UNOBSERVABLE.keys()


@pytest.mark.parametrize(
    "options",
    [{"select": "dlpack.values"}, {"select": "dlpack.deleter.gil"}, {"protocols": "array-interface"}],
)
@pytest.mark.parametrize("target", [exits_on_int16, AlwaysAborts])
def test_a_crash_in_a_dependency_is_reported(target, options):
    with Session(target, options=Options(cases=["int16"], **options)) as session:
        results = session.run()
        assert [result.status for result in results if result.status in FAILURES] == ["crash"]
        assert session.run() == results


def test_a_crash_on_the_plain_case_is_reported_when_another_is_chosen():
    def take(obj):
        obj.__dlpack__()
        os.abort()

    report = conformance.check(consumer=take, select="dlpack.strides", cases="consumer/fortran")
    assert failures(report) == [("dlpack.import.values", "consumer/plain", "crash")]
