"""Runs one subject's checks in dependency order, so that one cause gives one finding."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from conformance.engine import in_worker
from conformance.engine.case_selection import Plan, case_name
from conformance.engine.in_worker import Outline, Site
from conformance.isolation.worker import Crashed, TimedOut, Worker
from conformance.probes import native
from conformance.registry import RULES
from conformance.results import FAILURES, FINDINGS, NO_CASE, Result, Status
from conformance.rules import CHECKS, Check, Scope
from conformance.rules.harness.attempt import PLAIN, PLAIN_RULES
from conformance.verdicts import Verdict, without_addresses

_DEATHS = ("crash", "timeout")
_DEATHS_PER_CASE = 2
_TIMEOUTS_PER_CHECK = 3
_EXIT_TIMEOUT = 10.0
# From here on come stack frames and thread ids, which differ from run to run.
_STACK_DUMP = re.compile(r"\n(?:Python runtime state|Current thread|Exception raised from|\*\*\* )")


class Schedule:
    """Remembers every verdict, so rules can be asked for one at a time and in any order."""

    def __init__(self, worker: Worker, outline: Outline, timeout: float) -> None:
        self.worker = worker
        self.outline = outline
        self.timeout = timeout
        self.gates_worked = 0
        self._is_tainted = False
        self._verdicts: dict[tuple[Check, Site], Verdict] = {}
        self._representatives: dict[tuple[Check, Site], Site | None] = {}
        self._made: dict[Site, Verdict] = {}
        self._deaths: Counter[tuple[str, str]] = Counter()
        self._timeouts: Counter[Check] = Counter()

    def results(self, check: Check, plan: Plan) -> Iterator[tuple[str, Verdict]]:
        for group in plan.groups(check):
            for site, verdict in self._run_group(check, group, plan):
                yield case_name(check, site), verdict

    def _run_group(self, check: Check, group: Sequence[Site], plan: Plan) -> Iterator[tuple[Site, Verdict]]:
        if check.scope is Scope.EVERY:
            yield from ((site, self._verdict(check, site, plan)) for site in group)
            return
        obstacles = []
        for site in group:
            if not (obstacle := self._obstacle(check, site, plan)):
                yield site, self._verdict(check, site, plan)
                return
            obstacles.append((site, obstacle))
        # What stopped the most cases is the reason that the check did not run.
        votes = Counter(obstacle.message for _, obstacle in obstacles)
        yield max(obstacles, key=lambda pair: votes[pair[1].message])

    def _verdict(self, check: Check, site: Site, plan: Plan) -> Verdict:
        if (check, site) not in self._verdicts:
            self._verdicts[check, site] = self._obstacle(check, site, plan) or self._decide(check, site, plan)
        return self._verdicts[check, site]

    def _obstacle(self, check: Check, site: Site, plan: Plan) -> Verdict | None:
        """The verdict of a check that cannot run because of an earlier one."""
        opens_role = check.rule in PLAIN_RULES and site.label != PLAIN
        needs = (check.rule,) if opens_role else check.needs
        for rule in (*needs, *check.after):
            earlier = CHECKS[rule, check.role]
            verdicts = [
                self._verdict(earlier, other, plan) for other in self._counterparts(earlier, site, plan)
            ]
            for verdict in verdicts:
                if verdict.blocks and verdict.status == "skipped":
                    return verdict
                if verdict.blocks or verdict.status in FAILURES:
                    return _not_run(f"depends on {rule}, which gave {verdict.status}")
            if rule in needs and verdicts[0].status in ("skipped", "unsupported"):
                return Verdict(verdicts[0].status, verdicts[0].message, applies=False)
        return None

    def _counterparts(self, earlier: Check, site: Site, plan: Plan) -> list[Site]:
        """The cases of a prerequisite that speak for `site`."""
        if earlier.role == "consumer":
            scenarios = (PLAIN,) if earlier.rule in PLAIN_RULES else earlier.scenarios
            return [Site(site.group, scenario) for scenario in scenarios]
        if earlier.scope is Scope.FIRST and site.case:
            peers = plan.peers(earlier, site)
            if (earlier, peers[0]) not in self._representatives:
                viable = (peer for peer in peers if not self._obstacle(earlier, peer, plan))
                self._representatives[earlier, peers[0]] = next(viable, None)
            return [self._representatives[earlier, peers[0]] or site]
        return [site]

    def _decide(self, check: Check, site: Site, plan: Plan) -> Verdict:
        leaders = []
        if check.role == "producer":
            if check.scope is Scope.EVERY:
                leaders = list(takewhile(site.__ne__, plan.peers(check, site)[:2]))
            if unmade := self._make(site, leaders):
                return replace(unmade, applies=False) if check.needs or check.after else unmade
        leads = [self._verdict(check, leader, plan) for leader in leaders]
        if len(leads) == 2 and leads[0].status in _DEATHS and leads[1].blocks:
            return _not_run(f"not tried: {check.rule} gave {leads[0].status} for the two plainest cases")
        if self._deaths[_victim(check, site)] >= _DEATHS_PER_CASE:
            return _not_run("not tried: this case has crashed or hung twice")
        if self._timeouts[check] >= _TIMEOUTS_PER_CHECK:
            return _not_run(f"not tried: {check.rule} has hung {_TIMEOUTS_PER_CHECK} times")
        verdict = self._execute(check, site)
        if leads and verdict.status in _DEATHS and verdict.message == leads[0].message:
            return _not_run(f"{check.rule} gave the same {verdict.status} for {case_name(check, leaders[0])}")
        return verdict

    def _make(self, site: Site, leaders: Sequence[Site]) -> Verdict | None:
        """Why a producer's case cannot be made, if it cannot. A crash in `make` is reported once."""
        if site in self._made:
            verdict = self._made[site]
            if verdict.status in _DEATHS:
                return _not_run(f"not tried: making this case gave {verdict.status}")
            return None if verdict.status == "pass" else verdict
        leads = [self._made[leader].status for leader in leaders if leader in self._made]
        if len(leads) == 2 and all(status in _DEATHS for status in leads):
            return _not_run("not tried: making the two plainest cases crashed or hung")
        if sum(verdict.status == "timeout" for verdict in self._made.values()) >= _TIMEOUTS_PER_CHECK:
            return _not_run(f"not tried: making a case has hung {_TIMEOUTS_PER_CHECK} times")
        verdict = self._call(in_worker.make_once, site)
        if verdict.status in _DEATHS:
            verdict = replace(verdict, message=f"{verdict.message} while making the case")
        elif verdict.status == "skipped" and leads[:1] == ["skipped"]:
            verdict = replace(verdict, applies=False)  # a whole group lacks a GPU; once is enough to say so
        self._made[site] = verdict
        return None if verdict.status == "pass" else verdict

    def _execute(self, check: Check, site: Site) -> Verdict:
        verdict = self._call(in_worker.run_check, check.rule, check.role, site)
        self.gates_worked += verdict.gated
        if check.at_exit and verdict.status == "pass":
            verdict = self._shut_down()
        elif check.taints and verdict.status in ("fail", "warn"):
            self._is_tainted = True
        self._timeouts[check] += verdict.status == "timeout"
        if verdict.status in _DEATHS and check.lenient:
            return replace(verdict, status="warn", blocks=True)
        self._deaths[_victim(check, site)] += verdict.status in _DEATHS
        return verdict

    def _call(self, function: Callable[..., Verdict], *arguments: object) -> Verdict:
        """A restart is dear once CUDA is up, so a tainted process serves until it reports a failure."""
        try:
            verdict = self.worker.call(function, *arguments, timeout=self.timeout)
        except (Crashed, TimedOut) as death:
            verdict = _obituary(death)
        is_suspect = self._is_tainted and (verdict.status in FAILURES or verdict.ruined)
        if is_suspect or verdict.ruined:
            self.worker.restart()
            self._is_tainted = False
        return self._call(function, *arguments) if is_suspect else verdict

    def _shut_down(self) -> Verdict:
        ending: Crashed | TimedOut
        self._is_tainted = False
        try:
            ending = self.worker.shut_down(min(self.timeout, _EXIT_TIMEOUT))
        except TimedOut as hang:
            ending = hang
        _, began, rest = ending.stderr.partition(native.EXIT_CALL_BEGAN)
        if not began:
            return Verdict("skipped", "the process did not reach the end of its shutdown")
        ending.stderr = rest
        return Verdict("pass") if native.EXIT_CALL_RETURNED in rest else _obituary(ending)


def summarize(
    subject: str, rule: str, verdicts: Sequence[tuple[str, Verdict]], *, explain: bool
) -> list[Result]:
    """The verdicts that apply. If none does, one result says why, provided that `explain` is set."""
    kept = [(case, verdict) for case, verdict in verdicts if verdict.applies]
    if not kept and explain:
        role = RULES[rule].role
        lacking = f"the subject has no {'producer or consumer' if role == 'both' else role} for this rule"
        reasons = (verdict for _, verdict in verdicts if verdict.status not in FINDINGS)
        kept = [(NO_CASE, next(reasons, Verdict("skipped", lacking)))]
    return [Result(subject, rule, case, v.status, v.message, v.expected, v.observed) for case, v in kept]


def _victim(check: Check, site: Site) -> tuple[str, str]:
    return RULES[check.rule].protocol, case_name(check, site)


def _not_run(reason: str) -> Verdict:
    return Verdict("skipped", reason, blocks=True)


def _obituary(death: Crashed | TimedOut) -> Verdict:
    last_words = _STACK_DUMP.split(death.stderr)[0]
    lines = [line.strip()[:300] for line in last_words.splitlines() if line.strip()][-3:]
    observed = without_addresses("\n".join(lines)) or str(death)
    status: Status = "crash" if isinstance(death, Crashed) else "timeout"
    return Verdict(status, str(death), "a result or an exception", observed)
