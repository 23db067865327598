"""Which cases each check runs on, and what they are called."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

from conformance.cases import STANDARD, Case
from conformance.engine.in_worker import STREAM_CASE, Outline, Site
from conformance.registry import RULES
from conformance.rules import CHECKS, Check, Scope
from conformance.rules.harness.attempt import ARRAY_IMPORT_RULES, MEMORY_GROUPS
from conformance.subject import CUDA_STREAM


def case_name(check: Check, site: Site) -> str:
    """Such as "reversed", "cuda/reversed" or "consumer/cuda/reversed"."""
    return "/".join(filter(None, ("consumer" * (check.role == "consumer"), site.group, site.label)))


class Plan:
    """Cases come in groups, one for each maker or kind of memory, with the plainest case first.

    `only` keeps just the cases of those names. With `standard` false, just the `extra` cases run.
    """

    def __init__(
        self,
        outline: Outline,
        *,
        edition: int,
        only: Sequence[str] = (),
        extra: Iterable[Case] = (),
        standard: bool = True,
    ) -> None:
        self._outline = outline
        self._only = frozenset(only)
        self._standard = [case for case in STANDARD.values() if standard and case.since <= edition]
        extras = {case.name: case for case in (*extra, *_spelled_out(only))}
        self._extra = [case for case in extras.values() if not (standard and case.name in STANDARD)]
        self._groups: dict[Check, list[list[Site]]] = {}
        self._peers: dict[Check, dict[Site, list[Site]]] = {}

    def groups(self, check: Check) -> list[list[Site]]:
        if check not in self._groups:
            groups = (
                self._producer_groups(check) if check.role == "producer" else self._consumer_groups(check)
            )
            if self._only:
                groups = [
                    [site for site in group if case_name(check, site) in self._only] for group in groups
                ]
            self._groups[check] = [group for group in groups if group]
        return self._groups[check]

    def peers(self, check: Check, site: Site) -> list[Site]:
        """The group that holds `site`."""
        if check not in self._peers:
            self._peers[check] = {member: group for group in self.groups(check) for member in group}
        return self._peers[check].get(site, [site])

    def case_names(self) -> set[str]:
        return {case_name(c, site) for c in CHECKS.values() for group in self.groups(c) for site in group}

    def _producer_groups(self, check: Check) -> list[list[Site]]:
        outline = self._outline
        cases = self._standard + (self._extra if check.scope is Scope.EVERY else [])
        shadowed = set(outline.specials)
        groups = [
            [Site(maker, case.name, case) for case in cases if maker or case.name not in shadowed]
            for maker in outline.makers
        ]
        about_streams = RULES[check.rule].protocol == CUDA_STREAM
        specials = [name for name in outline.specials if self._standard]
        if not about_streams and len(outline.specials) > 1:
            specials = [name for name in specials if name != STREAM_CASE]
        if about_streams:
            groups = [group[:1] for group in groups]
        elif outline.makers and check.scope is Scope.FIRST and not self._only:
            specials = []
        return groups + [[Site("", name)] for name in specials]

    def _consumer_groups(self, check: Check) -> list[list[Site]]:
        protocol = RULES[check.rule].protocol
        if protocol not in self._outline.consumes:
            return []
        scenarios = check.scenarios if self._standard else ()
        extra = [c for c in self._extra if check.rule in ARRAY_IMPORT_RULES and c.name not in scenarios]
        return [
            [Site(group, name) for name in scenarios] + [Site(group, case.name, case) for case in extra]
            for group in MEMORY_GROUPS[protocol]
        ]


def _spelled_out(names: Iterable[str]) -> list[Case]:
    """The cases, other than the standard ones, that can be rebuilt from their names."""
    cases = []
    for name in names:
        with suppress(ValueError):
            cases.append(Case.named(name.rpartition("/")[2]))
    return [case for case in cases if not case.label]
