"""The gate as pytest tests, one for each rule. It is a plain decorator: no plugin is involved."""

from __future__ import annotations

import atexit
import inspect
import os
import shlex
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from conformance.ci.run import Audit, options_of
from conformance.ci.settings import Settings, find_settings
from conformance.ci.toml_file import advice
from conformance.engine.targets import resolve
from conformance.reports.run_report import Outcome, Record, explanation, overall_status
from conformance.reports.text import one_line, printable
from conformance.results import FINDINGS, ConformanceWarning, UsageError

try:
    import pytest
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "conformance.parametrize needs pytest: pip install pytest", name="pytest"
    ) from error

F = TypeVar("F", bound=Callable[..., Any])

UPDATE_SWITCH = "INTEROP_UPDATE_BASELINE"

_KEYWORDS = ("protocols", "select", "ignore", "cases", "edition", "strict", "require", "timeout", "baseline")
_MOST_WARM_GATES = 3
_warm_gates: list[_Gate] = []


def parametrize(target: object = None, *, consumer: object = None, **settings: Any) -> Callable[[F], F]:
    """Turns `def test_protocols(check): check()` into one test for each rule.

    `target` and `consumer` are as for `conformance.check`. `[tool.interop]` in the pyproject.toml above the
    test applies, also to the targets if none is given here, and keywords override it: protocols, select,
    ignore, cases, edition, strict, require, timeout and baseline.
    """
    if inspect.isfunction(target) and list(inspect.signature(target).parameters) == ["check"]:
        raise UsageError("write @conformance.parametrize(target), with the parentheses")
    for keyword in settings:
        if keyword not in _KEYWORDS:
            raise UsageError(f"unknown keyword {keyword!r}; {advice(keyword, _KEYWORDS)}")

    def decorate(test: F) -> F:
        folder = Path(inspect.getfile(inspect.unwrap(test))).parent
        gate = _Gate(
            find_settings(folder).overridden_by(**settings), _named(target, folder), _named(consumer, folder)
        )
        rules = options_of(gate.settings).rules()
        marked: F = pytest.mark.parametrize("check", [Check(rule, gate) for rule in rules], ids=rules)(test)
        return marked

    return decorate


@dataclass(frozen=True)
class Check:
    """What the test receives. Calling it passes, fails, skips or xfails the test."""

    rule: str
    _gate: _Gate = field(repr=False)

    def __call__(self) -> None:
        __tracebackhide__ = True
        outcome = self._gate.judge(self.rule)
        if outcome.errors:
            pytest.fail(printable("\n".join(outcome.errors)), pytrace=False)
        for line in outcome.stale_lines():
            _warn(f"stale in {outcome.baseline}, since it no longer fails: {line}")
        for group in outcome.groups(FINDINGS - outcome.red):
            _warn(f"{group.title}\n{group.as_text()}")
        if red := outcome.groups(outcome.red):
            blocks = [f"{group.first.status.upper()} {group.title}\n{group.as_text()}" for group in red]
            blocks.append(f"To accept it as known instead, run pytest once with {UPDATE_SWITCH}=1.")
            pytest.fail(printable("\n\n".join(blocks)), pytrace=False)
        if outcome.counts()["xfail"]:
            pytest.xfail(one_line(explanation(outcome.records, "xfail")))
        if not outcome.records:
            pytest.skip("the rule does not apply to the chosen cases")
        if (status := overall_status(outcome.records)) in ("skipped", "unsupported"):
            pytest.skip(one_line(f"{status}: {explanation(outcome.records, status)}"))


class _Gate:
    """The workers that the tests of one decorator share.

    Nothing starts before the first test: collection stays quick, and a worker can import the test module.
    """

    def __init__(self, settings: Settings, targets: list[object], consumers: list[object]) -> None:
        self.settings = settings
        self._subjects = targets, consumers
        self._home = Path.cwd()  # Paths are relative to it, and a fixture may move away.
        self._updating = os.environ.get(UPDATE_SWITCH) == "1"

    def judge(self, rule: str) -> Outcome:
        with chdir(self._home):
            self._keep_warm()
            if self._errors:
                return Outcome([], {}, {}, errors=self._errors)
            rerun = shlex.join(["pytest", os.environ.get("PYTEST_CURRENT_TEST", "").removesuffix(" (call)")])
            records = [replace(each, reproduce=each.reproduce or rerun) for each in self._audit.run([rule])]
            if self._updating:
                self._audit.update_baseline(records)
            return self._audit.outcome(records, environment={})

    def close(self) -> None:
        if "_audit" in vars(self):
            self._audit.close()

    @cached_property
    def _audit(self) -> Audit:
        return Audit(self.settings, *self._subjects, updating=self._updating)

    @cached_property
    def _errors(self) -> list[str]:
        """What would make the command exit with 2. Here it fails every test, since skips alone are green.

        Rules run only until the doubt is settled, which is mostly at the first, and none runs twice.
        """
        try:
            if missing := self._audit.missing_gpu():
                return [missing]
            records: list[Record] = []
            for rule in self._audit.options.rules():
                records += self._audit.run([rule])
                if not self._audit.errors(records):
                    return []
            return self._audit.errors(records)
        except UsageError as error:
            return [str(error)]

    def _keep_warm(self) -> None:
        """A worker may hold a whole framework, so only the gates that were used last keep theirs."""
        _warm_gates[:] = [*(gate for gate in _warm_gates if gate is not self), self]
        if len(_warm_gates) > _MOST_WARM_GATES:
            _warm_gates.pop(0).close()


@atexit.register
def _close_gates() -> None:
    while _warm_gates:
        _warm_gates.pop().close()


def _named(target: object, folder: Path) -> list[object]:
    """The target as a list of none or one. A file is looked for beside the test first."""
    if isinstance(target, str):
        file, _, name = target.rpartition(":")
        if file.endswith(".py") and (folder / file).is_file():
            target = f"{os.path.relpath(folder / file)}:{name}"
        resolve(target)  # A mistyped name is one error at collection, not a failure for each rule.
    return [] if target is None else [target]


def _warn(text: str) -> None:
    # Under `filterwarnings = error` a warning would fail the test, and `strict` is the switch for that.
    with warnings.catch_warnings():
        warnings.simplefilter("always", ConformanceWarning)
        warnings.warn(printable(text), ConformanceWarning, stacklevel=3)
