"""A released edition runs exactly the checks and cases that it was released with."""

import json
from dataclasses import replace

from conformance.cases import STANDARD
from conformance.engine.case_selection import Plan, case_name
from conformance.engine.in_worker import SubjectInfo
from conformance.engine.options import Options
from conformance.rules import CHECKS
from conformance.subject import PROTOCOLS

from support.isolation import TESTS

EVERYTHING = SubjectInfo("all", ("",), (), PROTOCOLS)


def planned(edition):
    """For each check, how it runs and on which cases. Most producers' checks run on all the standard ones."""
    plan, rules = Plan(EVERYTHING, edition=edition), Options(edition=edition).rules()
    standard = [name for name, case in STANDARD.items() if case.since <= edition]
    checks = {}
    for (rule, role), check in sorted(CHECKS.items()):
        names = [case_name(check, case) for group in plan.groups(check)[:1] for case in group]
        if rule in rules and names:
            cases = "*" if names == standard else " ".join(names).replace("consumer/", "")
            checks[f"{rule} {role}"] = f"{check.runs_on.name}: {cases}"
    return {"*": " ".join(standard)} | checks


def test_edition_1_runs_what_it_was_released_with():
    assert planned(1) == json.loads((TESTS / "project/stored/edition-1-checks.json").read_text())


def test_a_later_case_is_no_scenario_of_an_earlier_edition(monkeypatch):
    monkeypatch.setitem(STANDARD, "reversed", replace(STANDARD["reversed"], since=2))
    assert not [name for name in Plan(EVERYTHING, edition=1).case_names() if name.endswith("reversed")]
    assert "consumer/reversed" in Plan(EVERYTHING, edition=2).case_names()
