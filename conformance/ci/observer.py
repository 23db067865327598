"""Turns the verdicts of one subject into the observations that a baseline's support is compared with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from conformance.ci.support import EXPORTED_VALUES, MAIN_GROUPS, Claim, Observation, Scope
from conformance.engine.case_selection import case_name
from conformance.engine.subject_run import SubjectRun
from conformance.registry import EDITION
from conformance.results import FAILURES
from conformance.rules import CHECKS, Check, RunsOn
from conformance.rules.dlpack.fields import VALUE_RULES
from conformance.rules.interfaces.fields import value_rules
from conformance.verdicts import Verdict

_ON_VALUES = (*VALUE_RULES, *value_rules("ai"), *value_rules("cai"))
# These only warn, but their usual fix is to refuse the case.
_ON_WHAT_IS_LOST = (".typestr.opaque", ".mask.dropped", ".export.mask")


class Observer:
    """Ask it only about rules that `subject` has run."""

    def __init__(self, subject: SubjectRun, *, gpu: bool) -> None:
        self._subject = subject
        self._gpu = gpu
        self._info = subject.scheduler.info
        self._plans = {
            edition: subject.plan(edition=edition, only=(), extra=()) for edition in range(1, EDITION + 1)
        }

    def observe(self, rule: str) -> Iterator[Observation]:
        for check in self._subject.checks(rule):
            groups: dict[str, dict[str, Verdict]] = defaultdict(dict)
            if not self._subject.options.cases:
                groups[MAIN_GROUPS[check.role]] = {}  # If it stays empty, the function has gone.
            for case, verdict in self._subject.verdicts(check):
                groups[case.rpartition("/")[0]][case] = verdict
            editions, misdescribed = self._editions(check), self._misdescribed(rule)
            for group, verdicts in groups.items():
                scope = Scope(self._subject.name, self._gpu, group, rule)
                tried, not_run = self._tried(check, scope, verdicts), self._not_run(check, verdicts)
                yield Observation(
                    scope, tried, verdicts, not_run, editions, misdescribed.intersection(verdicts)
                )

    def _misdescribed(self, rule: str) -> frozenset[str]:
        """The rule on a protocol's values speaks for all the rules that say which field made them wrong."""
        if not rule.endswith(EXPORTED_VALUES):
            return frozenset()
        prefix = rule.removesuffix(EXPORTED_VALUES) + "."
        return frozenset(
            case
            for other in self._subject.options.rules()
            if other.startswith(prefix) and (other in _ON_VALUES or other.endswith(_ON_WHAT_IS_LOST))
            for case, verdict in self._subject.verdicts(CHECKS[other, "producer"])
            if verdict.status in (FAILURES if other in _ON_VALUES else ("warn",)) and not verdict.passable
        )

    def _editions(self, check: Check) -> dict[str, int]:
        return {
            name: edition
            for edition, plan in reversed(self._plans.items())
            for group in plan.groups(check)
            for case_id in group
            if (name := case_name(check, case_id)) not in self._info.own_cases
        }

    def _tried(self, check: Check, scope: Scope, verdicts: Mapping[str, Verdict]) -> Claim:
        options = self._subject.options
        if options.cases:
            cases = set(verdicts)
        elif check.role == "consumer":
            cases = {scope.all_standard}
        else:
            cases = {name for name in self._info.own_cases if name.rpartition("/")[0] == scope.group}
            if scope.group in self._info.makers or not verdicts:
                cases.add(scope.all_standard)
        return Claim(options.edition or EDITION, frozenset(cases))

    def _not_run(self, check: Check, verdicts: Mapping[str, Verdict]) -> frozenset[str]:
        """The skipped cases, less the many that a producer's rule merely has nothing to say about."""
        skipped = {case for case, verdict in verdicts.items() if verdict.status == "skipped"}
        if check.role == "consumer" or check.runs_on is not RunsOn.EVERY_CASE:
            return frozenset(skipped)
        first = check
        while first.needs:
            first = CHECKS[first.needs[0], check.role]
        unmade = {case for case, verdict in self._subject.verdicts(first) if verdict.status == "skipped"}
        return frozenset(c for c in skipped if verdicts[c].applies or (first is not check and c in unmade))
