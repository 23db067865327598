"""A run of the suite in CI: the settings choose what runs, and the baseline what is excused.

The command and the pytest decorator are both thin layers over `CiRun`, so they cannot disagree.
"""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from conformance.ci.baseline import Baseline, Key
from conformance.ci.settings import Settings
from conformance.engine.session import Options, Session
from conformance.engine.targets import installed_builtins
from conformance.isolation.threads import in_parallel
from conformance.registry import RULES
from conformance.reports.run_report import Clause, Record, RunReport
from conformance.results import FINDINGS, Report, Result, UsageError

Progress = Callable[[str, int, int], object]


@dataclass(frozen=True)
class _Party:
    """One target or one consumer, and the session that runs it."""

    target: object
    is_consumer: bool
    session: Session

    @property
    def label(self) -> str:
        return self.target if isinstance(self.target, str) else self.session.name


def options_of(settings: Settings) -> Options:
    names = ("protocols", "select", "ignore", "cases", "edition", "timeout")
    options = Options(**{name: value for name in names if (value := getattr(settings, name))})
    if not options.rules():
        raise UsageError("nothing to check: no rule is left by the chosen protocols, select and ignore")
    return options


class CiRun:
    """`targets` and `consumers`, which may be live objects, take the place of those in the settings."""

    def __init__(
        self,
        settings: Settings,
        targets: Sequence[object] = (),
        consumers: Sequence[object] = (),
        *,
        updating: bool = False,
    ) -> None:
        self.settings = settings
        self.options = options_of(settings)
        self.baseline = _open_baseline(settings, updating)
        if not targets and not consumers:
            targets, consumers = settings.targets, settings.consumers
        if not targets and not consumers:
            targets = installed_builtins()
        self._parties = [_Party(each, False, Session(each, options=self.options)) for each in targets]
        self._parties += [
            _Party(each, True, Session(consumer=each, options=self.options)) for each in consumers
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for party in self._parties:
            party.session.close()

    def run(self, rules: Sequence[str] | None = None, progress: Progress | None = None) -> list[Record]:
        """The results of all the rules, or of `rules`, before the baseline has a say."""

        def run_party(party: _Party) -> list[Result]:
            return party.session.run(
                rules, on_progress=progress and partial(progress, f"checking {party.label}")
            )

        return self._gather(run_party)

    def explore(self, earlier: Sequence[Record], count: int, seed: int, progress: Progress) -> list[Record]:
        """The results of `count` drawn layouts, with only the smallest case of each new fault."""
        from conformance.engine.explore import explore

        def explore_party(party: _Party) -> list[Result]:
            report = partial(progress, f"exploring {party.label}")
            return explore(party.session, earlier, count=count, seed=seed, on_progress=report)

        # Hypothesis has global state, so sessions take turns.
        return self._gather(explore_party, jobs=1)

    def update_baseline(self, records: Sequence[Record]) -> None:
        from conformance.ci.baseline_update import update_baseline

        assert self.baseline.path is not None
        self.baseline = update_baseline(self.baseline.path, records)

    def environment(self) -> dict[str, Any]:
        parts = [party.session.environment() for party in self._parties]
        versions = {name: version for part in parts for name, version in part["versions"].items()}
        return {**parts[0], "versions": versions, "gates_worked": sum(part["gates_worked"] for part in parts)}

    def missing_gpu(self) -> str | None:
        """The complaint of `--require cuda` that can be made before any rule has run."""
        if "cuda" not in self.settings.require or self.environment()["cuda"]:
            return None
        from interop import driver

        return f"cuda is required, but there is no GPU: {driver.unavailable_reason()}"

    def errors(self, records: Sequence[Record]) -> list[str]:
        """The reasons, if any, why a run with these records must not pass for a green one."""
        errors = []
        if gpu := self.missing_gpu():
            errors.append(gpu)
        elif "cuda" in self.settings.require and not self.environment()["gates_worked"]:
            errors.append("cuda is required, but no stream gate worked, so stream order went unchecked")
        if Report(list(records)).exit_code() == 2:
            errors.append(f"nothing was checked{_commonest_reason(records)}")
        elif not (self.settings.protocols or self.settings.select or self.settings.ignore):
            errors += self._unchecked_targets(records)
        return errors

    def report(self, records: Sequence[Record], **details: Any) -> RunReport:
        """Applies the baseline. `details` are further fields of the `RunReport`."""
        rules = (RULES[rule] for rule in {record.rule for record in records})
        return RunReport(
            records=[self._judged(record) for record in records],
            clauses={rule.id: Clause(rule.level, rule.summary, rule.source, rule.fix) for rule in rules},
            strict=self.settings.strict,
            baseline=str(self.baseline.path) if self.baseline.path else None,
            stale=[*self.baseline.stale(records)],
            **details,
        )

    def _unchecked_targets(self, records: Sequence[Record]) -> list[str]:
        """A user's target on which every rule was skipped must not hide behind one that passed."""
        errors = []
        for party in self._parties:
            own = [record for record in records if record.subject == party.session.name]
            if party.session.name not in installed_builtins() and Report(list(own)).exit_code() == 2:
                errors.append(f"nothing was checked for {party.label}{_commonest_reason(own)}")
        return errors

    def _gather(self, action: Callable[[_Party], list[Result]], jobs: int | None = None) -> list[Record]:
        def abandon() -> None:
            for party in self._parties:
                party.session.abandon()

        batches = in_parallel(action, self._parties, jobs=jobs or self.settings.jobs, abandon=abandon)
        records: dict[Key, Record] = {}
        owners: dict[tuple[str, bool], _Party] = {}
        for party, results in zip(self._parties, batches, strict=True):
            owner = owners.setdefault((party.session.name, party.is_consumer), party)
            if owner is not party:
                raise UsageError(
                    f"{owner.label} and {party.label} are both named {party.session.name}, so neither a "
                    "report nor a baseline could tell them apart; rename one"
                )
            for result in results:
                records.setdefault(
                    Key.of(result), Record(**vars(result), reproduce=self._command(party, result))
                )
        return list(records.values())

    def _command(self, party: _Party, result: Result) -> str:
        """The shell command that gives this one finding, whatever the project's settings and baseline say."""
        if result.status not in FINDINGS or not isinstance(party.target, str):
            return ""
        words = [
            "interop",
            "check",
            *["--consumer"] * party.is_consumer,
            party.target,
            "--select",
            result.rule,
        ]
        words += [f"--case={result.case}"] if result.case.startswith("-") else ["--case", result.case]
        if result.status == "warn":
            words.append("--strict")
        if self.settings.timeout:
            words += ["--timeout", f"{self.settings.timeout:g}"]
        return shlex.join([*words, "--isolated"])

    def _judged(self, record: Record) -> Record:
        listed = self.baseline.known.get(Key.of(record))
        if not listed or record.status not in FINDINGS:
            return record
        status = "xfail" if self.baseline.excuse(record) else record.status
        return replace(record, status=status, known_as=listed.status, reason=listed.reason)


def _open_baseline(settings: Settings, updating: bool) -> Baseline:
    path: Path | None = settings.baseline or settings.default_baseline
    if path and path.exists():
        return Baseline.read(path)
    if updating:
        if not path:
            raise UsageError("--update-baseline with --isolated needs --baseline FILE")
        return Baseline(path)
    if settings.baseline:
        raise UsageError(f"there is no baseline {path}; `interop check --update-baseline` writes it")
    return Baseline()


def _commonest_reason(records: Sequence[Record]) -> str:
    # A refusal says what is wrong with the subject; a skip mostly says what it does not offer.
    telling = [record for record in records if record.status == "unsupported"] or records
    reasons = Counter(record.message for record in telling if record.message).most_common(1)
    return f": {reasons[0][0]}" if reasons else ""
