"""The report of `.ci/outside`, held against the reproductions in `faults/` and the results page."""

import json
import runpy
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SETTINGS = tomllib.loads((HERE / "pyproject.toml").read_text())["tool"]["interop"]
REPORT = HERE / SETTINGS["json"]


@pytest.fixture(scope="module")
def results():
    return json.loads(REPORT.read_text())["results"]


@pytest.fixture(scope="module")
def failures(results):
    return [result for result in results if result.get("known_as", result["status"]) in ("fail", "crash")]


@pytest.fixture(scope="module")
def reproduced():
    """The subject, rule and case of each `shows` mark. The case is None where it stands for all."""
    marks = [
        mark.args
        for path in HERE.glob("faults/test_*.py")
        for test in runpy.run_path(str(path)).values()
        for mark in getattr(test, "pytestmark", ())
        if mark.name == "shows"
    ]
    return {(subject, rule, case) for subject, rule, *cases in marks for case in cases or [None]}


def names_of(result):
    return {(result["subject"], result["rule"], case) for case in (result["case"], None)}


def test_every_library_is_checked(results):
    passing = {result["subject"] for result in results if result["status"] == "pass"}
    assert len(passing) == len(SETTINGS["targets"])


def test_every_failure_is_reproduced_without_the_suite(failures, reproduced):
    unproven = [failure for failure in failures if not names_of(failure) & reproduced]
    assert [(failure["subject"], failure["rule"], failure["case"]) for failure in unproven] == []


def test_every_reproduced_fault_is_still_found(failures, reproduced):
    assert reproduced - set().union(*map(names_of, failures)) == set()


def test_every_failure_has_a_reason(failures):
    unexplained = [failure for failure in failures if not failure.get("reason")]
    assert {(failure["subject"], failure["rule"]) for failure in unexplained} == set()


def test_the_results_page_lists_every_failure():
    blocks_from = runpy.run_path(str(ROOT / "tools/results_page.py"))["blocks_from"]
    table = blocks_from(REPORT, outside=True)["outside-failures"]
    assert table in (ROOT / "docs/results.md").read_text(), "run .ci/outside --update"
