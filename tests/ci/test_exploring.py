"""`--explore`, and the strategies behind it."""

import json
import re

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

from conformance import strategies
from conformance.cases import Case

from support.project import FORGETS_STEPS, Project, having

QUICK = ("lib.py:make", "--select", "ai.strides")
WRONG_BEYOND_16 = (
    "if values.size and max(values.shape, default=0) > 16: interface['strides'] = (0,) * values.ndim"
)


def test_a_fault_that_the_fixed_cases_miss_is_found_shrunk_and_repeatable(tmp_path):
    project = Project(tmp_path, WRONG_BEYOND_16)
    assert project.check(*QUICK).returncode == 0

    done = project.check(*QUICK, "--explore", "60", "--seed", "3")
    assert done.returncode == 1
    assert "--seed 3" in done.stdout
    (finding,) = having(done.report, "fail")
    assert Case.named(finding["case"]) == Case("float32", (17,))
    assert project.run("sh", "-c", finding["reproduce"]).returncode == 1
    assert not (tmp_path / ".hypothesis").exists()


def test_the_printed_seed_draws_the_same_cases_again(tmp_path):
    project = Project(tmp_path)
    first = project.check(*QUICK, "--explore", "5")
    seed = re.search(r"--seed (\d+)", first.stdout)[1]
    assert project.check(*QUICK, "--explore", "5", "--seed", seed).report == first.report
    assert (
        project.check(*QUICK, "--explore", "5", "--seed", seed + "1").report["results"]
        != first.report["results"]
    )


def test_a_known_fault_does_not_come_back_under_a_new_name(tmp_path):
    project = Project(tmp_path, "interface['strides'] = None")
    project.check(*QUICK, "--update-baseline")
    assert project.check(*QUICK, "--explore", "40", "--seed", "1").returncode == 0


def test_another_outcome_under_a_rule_that_fails_already_is_reported(tmp_path):
    malformed = "if max(values.shape, default=0) > 16: interface['strides'] = 'long'"
    done = Project(tmp_path, FORGETS_STEPS, malformed).check(*QUICK, "--explore", "60", "--seed", "3")
    drawn = [each["message"] for each in having(done.report, "fail") if ":" in each["case"]]
    assert drawn == ["strides is malformed"]
    assert "Failed: 2 findings" in done.stdout


def test_numpy_passes_drawn_cases_in_both_roles(tmp_path):
    done = Project(tmp_path).check(
        "numpy",
        "--select",
        "dlpack.values",
        "--select",
        "dlpack.import.values",
        "--explore",
        "25",
        "--seed",
        "1",
    )
    assert done.returncode == 0, done.stdout
    drawn = {result["case"] for result in having(done.report, "pass") if ":" in result["case"]}
    assert {case.startswith("consumer/") for case in drawn} == {True, False}


def test_the_default_run_is_deterministic(tmp_path):
    project = Project(tmp_path, FORGETS_STEPS)
    assert json.dumps(project.check(*QUICK).report) == json.dumps(project.check(*QUICK).report)


@given(strategies.cases())
def test_a_drawn_case_has_the_layout_that_its_name_spells(case):
    values = Case.named(case.name).values()
    assert (values.dtype.name, values.shape, values.flags.writeable) == (
        case.dtype,
        case.shape,
        not case.readonly,
    )
    assert values.size == 0 or case.strides in (None, values.strides)
    assert values.size <= 2048


@pytest.mark.parametrize(
    "kind",
    [
        lambda a: a.ndim == 0,
        lambda a: a.ndim > 4,
        lambda a: a.size == 0,
        lambda a: a.size > 1 and min(a.strides) < 0,
        lambda a: a.size > 1 and 0 in a.strides,
        lambda a: a.flags.f_contiguous and not a.flags.c_contiguous,
        lambda a: not a.flags.aligned,
        lambda a: not a.flags.writeable,
        lambda a: a.dtype == np.complex64,
    ],
)
def test_the_strategies_reach_each_kind_of_array(kind):
    assert kind(
        find(strategies.arrays(), kind, settings=settings(max_examples=2000, phases=[Phase.generate]))
    )
