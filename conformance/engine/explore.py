"""`--explore`: runs the rules on drawn layouts, and shrinks each fault to its smallest case."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from random import Random

from conformance.cases import STANDARD, Case
from conformance.engine.causes import cause_of
from conformance.engine.subject_run import SubjectRun
from conformance.results import FINDINGS, Result, UsageError

try:
    import hypothesis
    from hypothesis import configuration

    from conformance import strategies
except ModuleNotFoundError as error:
    raise UsageError("--explore needs Hypothesis: pip install hypothesis") from error

# The subject, the rule, the role and kind of memory, and the outcome: what tells one cause from another.
Fault = tuple[str, str, str, tuple[str, ...]]


def explore(
    subject: SubjectRun,
    earlier: Sequence[Result],
    *,
    count: int,
    seed: int,
    on_progress: Callable[[int, int], object],
) -> list[Result]:
    """The passes and refusals of `count` drawn cases, and one finding for each fault not in `earlier`."""
    drawn: list[Case] = []
    results: dict[Case, list[Result]] = {}

    def run(case: Case) -> bool:
        drawn.append(case)
        results[case] = subject.run(extra_cases=[case])
        on_progress(len(drawn), count)
        return False

    def finding(fault: Fault, case: Case) -> Result | None:
        return next((r for r in subject.run([fault[1]], extra_cases=[case]) if _fault(r) == fault), None)

    with _private_storage():
        _search(run, count, seed)
        everything = [result for batch in results.values() for result in batch]
        kept = [result for result in everything if result.status in ("pass", "unsupported")]
        # A fault that the fixed layouts show would only come back under a new name, which no baseline lists.
        seen = {_fault(result) for result in earlier if _is_about_a_layout(result)}
        for result in everything:
            if result.status in FINDINGS and (fault := _fault(result)) not in seen:
                seen.add(fault)
                # The same seed draws the same cases again, whose verdicts are remembered, and then shrinks.
                smallest = _search(partial(finding, fault), count, seed)
                kept.append((smallest and finding(fault, smallest)) or result)
    return kept


def _search(condition: Callable[[Case], object], count: int, seed: int) -> Case | None:
    settings = hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with suppress(hypothesis.errors.NoSuchExample):
        return hypothesis.find(
            strategies.cases(), lambda case: bool(condition(case)), settings=settings, random=Random(seed)
        )
    return None


@contextmanager
def _private_storage() -> Iterator[None]:
    """Or else Hypothesis leaves a folder of caches in the user's project."""
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(None)


def _fault(result: Result) -> Fault:
    return result.subject, result.rule, result.case.rpartition("/")[0], cause_of(result)


def _is_about_a_layout(result: Result) -> bool:
    """As opposed to one of the subject's own cases, whose fault says nothing of drawn ones."""
    return result.case.startswith("consumer/") or result.case.rpartition("/")[2] in STANDARD
