"""Runs the suite: `check` for one call, `Session` for many on the same warm workers."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from conformance.cases import Case
from conformance.engine import in_worker
from conformance.engine.case_selection import Plan
from conformance.engine.scheduler import Scheduler, summarize
from conformance.engine.targets import Target, installed_builtins, resolve
from conformance.isolation import importing
from conformance.isolation.worker import DEFAULT_TIMEOUT, START_TIMEOUT, Crashed, TimedOut, Worker
from conformance.registry import EDITION, RULES
from conformance.results import NO_CASE, Report, Result, UsageError, suggest
from conformance.rules import CHECKS
from conformance.subject import PROTOCOLS

T = TypeVar("T")

# Freed memory is overwritten at once, and Python's allocator aborts if it is entered without the GIL.
WORKER_ENVIRONMENT = {
    "PYTHONMALLOC": "debug",
    "MALLOC_PERTURB_": "165",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    "PYTHONHASHSEED": "0",
}


@dataclass(frozen=True)
class Options:
    """What to run.

    protocols: keep the rules of these protocols. Rules that compare protocols need two, or none named.
    select, ignore: prefixes of rule ids.
    cases: keep the cases of exactly these names.
    timeout: seconds for one check. Importing the subject does not count.
    edition: leave out rules and cases that are newer than this edition.
    jobs: how many subjects run at once; by default, one for each core.
    extra_cases: layouts to run besides the standard ones.
    """

    protocols: Sequence[str] = ()
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    cases: Sequence[str] = ()
    timeout: float = DEFAULT_TIMEOUT
    edition: int | None = None
    jobs: int | None = None
    extra_cases: Sequence[Case] = ()

    def __post_init__(self) -> None:
        for name in ("protocols", "select", "ignore", "cases", "extra_cases"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str | Case) else tuple(value or ()))
        for protocol in self.protocols:
            if protocol not in PROTOCOLS:
                hint = suggest(protocol, PROTOCOLS) or f"; choose from {', '.join(PROTOCOLS)}"
                raise UsageError(f"unknown protocol {protocol!r}{hint}")
        for prefix in (*self.select, *self.ignore):
            if not any(rule.startswith(prefix) for rule in RULES):
                stems = {rule.rsplit(".", cut)[0] for rule in RULES for cut in range(3)}
                raise UsageError(f"no rule starts with {prefix!r}{suggest(prefix, sorted(stems))}")
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise UsageError(f"the timeout must be a positive number of seconds, not {self.timeout!r}")
        if self.edition is not None and self.edition not in range(1, EDITION + 1):
            raise UsageError(f"there is no edition {self.edition!r}; the newest in this release is {EDITION}")
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"jobs must be 1 or more, not {self.jobs!r}")

    def rules(self) -> list[str]:
        """The ids of the rules that these options keep."""
        protocols = {*self.protocols, *["all"] * (len(set(self.protocols)) > 1)}
        return [
            rule.id
            for rule in RULES.values()
            if (not protocols or rule.protocol in protocols)
            and rule.id.startswith(tuple(self.select) or "")
            and not rule.id.startswith(tuple(self.ignore))
            and rule.since <= (self.edition or EDITION)
        ]


class Session:
    """Owns a worker for each subject: the target and the consumer or, given neither, every built-in."""

    def __init__(
        self, target: object = None, *, consumer: object = None, options: Options | None = None
    ) -> None:
        importing.stop_if_importing()
        self.options = options or Options()
        targets = [] if target is None else [resolve(target)]
        targets += [] if consumer is None else [resolve(consumer, as_consumer=True)]
        self._runs = [
            _SubjectRun(each, self.options) for each in targets or map(resolve, installed_builtins())
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for run in self._runs:
            run.worker.close()

    def abandon(self) -> None:
        """Closes for good, also from another thread: a run in progress raises RuntimeError."""
        for run in self._runs:
            run.worker.abandon()

    @property
    def names(self) -> list[str]:
        """The name of each subject. A `Subject` knows its own, so this loads the user's code."""
        return self._each(lambda run: run.scheduler.info.name)

    @property
    def name(self) -> str:
        return self.names[0]

    def run(
        self,
        rules: Iterable[str] | None = None,
        *,
        extra_cases: Iterable[Case] | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> list[Result]:
        """Runs the rules that the options keep, or only `rules`; on their cases, or only on `extra_cases`.

        Rules that these depend on run too, unreported. No check runs twice in a session.
        """
        chosen = self.options.rules() if rules is None else list(rules)
        for rule in chosen:
            if rule not in RULES:
                raise UsageError(f"unknown rule {rule!r}{suggest(rule, RULES)}")
        extra = None if extra_cases is None else tuple(extra_cases)
        if extra is None:
            self._reject_unknown_cases()
        lock, done = threading.Lock(), iter(range(1, len(chosen) * len(self._runs) + 1))

        def advance() -> None:
            with lock:
                if on_progress:
                    on_progress(next(done), len(chosen) * len(self._runs))

        results: dict[tuple[str, str, str], Result] = {}
        for batch in self._each(lambda run: run.results(chosen, extra, advance)):
            for result in batch:
                results.setdefault((result.subject, result.rule, result.case), result)
        return list(results.values())

    def environment(self) -> dict[str, Any]:
        parts = self._each(lambda run: run.environment)
        versions = {name: version for part in parts for name, version in part["versions"].items()}
        gates_worked = sum(run.scheduler.gates_worked for run in self._runs)
        return {
            **parts[0],
            "versions": versions,
            "edition": self.options.edition or EDITION,
            "gates_worked": gates_worked,
        }

    def _reject_unknown_cases(self) -> None:
        if self.options.cases:
            known = set().union(*self._each(lambda run: run.plan().case_names()))
            for name in set(self.options.cases) - known - {NO_CASE}:
                choices = set().union(*self._each(lambda run: run.plan(only=()).case_names()))
                raise UsageError(f"unknown case {name!r}{suggest(name, sorted(choices))}")

    def _each(self, action: Callable[[_SubjectRun], T]) -> list[T]:
        jobs = min(self.options.jobs or os.cpu_count() or 1, len(self._runs))
        if jobs == 1:
            return [action(run) for run in self._runs]
        with ThreadPoolExecutor(jobs) as pool:
            futures = [pool.submit(action, run) for run in self._runs]
            try:
                return [future.result() for future in futures]
            except BaseException:
                # Or else Ctrl-C would wait here for every other subject to finish.
                self.abandon()
                raise


class _SubjectRun:
    def __init__(self, target: Target, options: Options) -> None:
        self.target = target
        self.options = options
        self.worker = Worker(partial(in_worker.load, target, not options.cases), WORKER_ENVIRONMENT)
        self._scheduler: Scheduler | None = None

    @cached_property
    def _default_plan(self) -> Plan:
        return self.plan()

    @property
    def scheduler(self) -> Scheduler:
        # Not a cached_property, which before Python 3.12 would let only one subject load at a time.
        if self._scheduler is None:
            self._scheduler = Scheduler(self.worker, self._ask(in_worker.subject_info), self.options.timeout)
        return self._scheduler

    @property
    def environment(self) -> dict[str, Any]:
        return self._ask(in_worker.environment)

    def plan(self, **overrides: Any) -> Plan:
        options = self.options
        settings: dict[str, Any] = {
            "edition": options.edition or EDITION,
            "only": options.cases,
            "extra": options.extra_cases,
        }
        return Plan(self.scheduler.info, **(settings | overrides))

    def results(
        self, rules: Sequence[str], extra: Sequence[Case] | None, advance: Callable[[], None]
    ) -> list[Result]:
        scheduler = self.scheduler
        plan = self._default_plan if extra is None else self.plan(only=(), extra=extra, standard=False)
        explain = extra is None and not self.options.cases
        roles = ("consumer",) if self.target.as_consumer else ("producer", "consumer")
        results = []
        for rule in rules:
            checks = [check for (name, role), check in CHECKS.items() if name == rule and role in roles]
            verdicts = [pair for check in checks for pair in scheduler.results(check, plan)]
            results += summarize(scheduler.info.name, rule, verdicts, explain=explain and bool(checks))
            advance()
        return results

    def _ask(self, question: Callable[[], T]) -> T:
        try:
            return self.worker.call(question, timeout=START_TIMEOUT)
        except (Crashed, TimedOut) as death:
            raise UsageError(f"cannot load {self.target.name}: {death}\n{death.stderr}".rstrip()) from None
        except UsageError as error:
            raise UsageError(str(error)) from None


def check(target: object = None, *, consumer: object = None, **options: Any) -> Report:
    """Judges a built-in subject, "file.py:name", "module:name", or a live object, function or `Subject`.

    `consumer` names a function that imports arrays. The other keywords are those of `Options`.
    """
    valid = [option.name for option in fields(Options)]
    for keyword in options.keys() - valid:
        raise UsageError(f"unknown option {keyword!r}{suggest(keyword, valid)}")
    with Session(target, consumer=consumer, options=Options(**options)) as session:
        return Report(session.run(), session.environment())
