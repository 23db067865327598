"""Which cases each check runs on, and what they are called."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from conformance.cases import STANDARD, Case
from conformance.engine.in_worker import STREAM_CASE, CaseId, SubjectInfo
from conformance.registry import RULES
from conformance.rules import CHECKS, Check, RunsOn
from conformance.rules.harness.attempt import ARRAY_IMPORT_RULES, MEMORY_GROUPS, STRIDE_RULES
from conformance.subject import CUDA_STREAM


def case_name(check: Check, case_id: CaseId) -> str:
    """Such as "reversed", "cuda/reversed" or "consumer/cuda/reversed"."""
    return "/".join(filter(None, ("consumer" * (check.role == "consumer"), case_id.group, case_id.label)))


def controls_of(check: Check, case_id: CaseId) -> list[tuple[str, CaseId]]:
    """The rules, and their cases, that differ from a consumer's case in just the thing that it is about."""
    if case_id.case is None:
        controls = (control.partition("/") for control in check.controls.get(case_id.label, ()))
        return [(rule, CaseId(case_id.group, scenario)) for rule, _, scenario in controls]
    if check.role == "consumer" and check.rule in STRIDE_RULES:
        return [(STRIDE_RULES[check.rule], replace(case_id, case=replace(case_id.case, strides=None)))]
    return []


class Plan:
    """Cases come in groups, one for each maker or kind of memory, with the plainest case first.

    `only` keeps just the cases of those names. With `standard` false, just the `extra` cases run.
    """

    def __init__(
        self,
        info: SubjectInfo,
        *,
        edition: int,
        only: Sequence[str] = (),
        extra: Iterable[Case] = (),
        standard: bool = True,
    ) -> None:
        self._info = info
        self._edition = edition
        self._only = frozenset(only)
        self._standard = [case for case in STANDARD.values() if standard and case.since <= edition]
        extras = {case.name: case for case in (*extra, *_spelled_out(only))}
        self._extra = [case for case in extras.values() if not (standard and case.name in STANDARD)]
        self._groups: dict[Check, list[list[CaseId]]] = {}
        self._peers: dict[Check, dict[CaseId, list[CaseId]]] = {}

    def includes(self, check: Check) -> bool:
        return max(check.since, RULES[check.rule].since) <= self._edition

    def groups(self, check: Check) -> list[list[CaseId]]:
        if not self.includes(check):
            return []
        if check not in self._groups:
            groups = (
                self._producer_groups(check) if check.role == "producer" else self._consumer_groups(check)
            )
            if self._only:
                groups = [
                    [case_id for case_id in group if case_name(check, case_id) in self._only]
                    for group in groups
                ]
            self._groups[check] = [group for group in groups if group]
        return self._groups[check]

    def peers(self, check: Check, case_id: CaseId) -> list[CaseId]:
        """The group that holds `case_id`."""
        if check not in self._peers:
            self._peers[check] = {member: group for group in self.groups(check) for member in group}
        return self._peers[check].get(case_id, [case_id])

    def case_names(self) -> set[str]:
        return {
            case_name(c, case_id) for c in CHECKS.values() for group in self.groups(c) for case_id in group
        }

    def _producer_groups(self, check: Check) -> list[list[CaseId]]:
        info = self._info
        cases = [case for case in self._standard if not check.scenarios or case.name in check.scenarios]
        cases += self._extra if check.runs_on is RunsOn.EVERY_CASE else []
        shadowed = set(info.own_cases)
        groups = [
            [CaseId(maker, case.name, case) for case in cases if maker or case.name not in shadowed]
            for maker in info.makers
        ]
        about_streams = RULES[check.rule].protocol == CUDA_STREAM
        own_cases = [name for name in info.own_cases if self._standard]
        if not about_streams and len(info.own_cases) > 1:
            own_cases = [name for name in own_cases if name != STREAM_CASE]
        if about_streams:
            groups = [group[:1] for group in groups]
        elif info.makers and check.runs_on is RunsOn.FIRST_CASE and not self._only:
            own_cases = []
        return groups + [[CaseId("", name)] for name in own_cases]

    def _consumer_groups(self, check: Check) -> list[list[CaseId]]:
        protocol = RULES[check.rule].protocol
        if protocol not in self._info.consumes:
            return []
        scenarios = [name for name in check.scenarios if self._standard and self._is_released(check, name)]
        extra = {
            name: case for name, case in self._extra_imports(check.rule).items() if name not in scenarios
        }
        return [
            [CaseId(group, name) for name in scenarios] + [CaseId(group, *each) for each in extra.items()]
            for group in MEMORY_GROUPS[protocol]
        ]

    def _extra_imports(self, rule: str) -> dict[str, Case]:
        """By name. The rule on values gets each in C order, so that a fault of strides has its own rule."""
        if self._edition == 1:
            return {case.name: case for case in self._extra if rule in ARRAY_IMPORT_RULES}
        if rule in ARRAY_IMPORT_RULES:
            return {case.name: replace(case, strides=None) for case in self._extra}
        return {case.name: case for case in self._extra if case.strides and rule in STRIDE_RULES}

    def _is_released(self, check: Check, scenario: str) -> bool:
        case = STANDARD.get(scenario)
        return max(check.added.get(scenario, 1), case.since if case else 1) <= self._edition


def _spelled_out(names: Iterable[str]) -> list[Case]:
    """The cases, other than the standard ones, that can be rebuilt from their names."""
    cases = []
    for name in names:
        with suppress(ValueError):
            cases.append(Case.named(name.rpartition("/")[2]))
    return [case for case in cases if not case.label]
