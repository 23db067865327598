"""Runs every hand-off, a pair of frameworks at a time, in workers that may die."""

from __future__ import annotations

import os
import queue
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from conformance.engine.environment import describe_machine, gpus
from conformance.engine.targets import installed_builtins
from conformance.isolation.threads import in_parallel
from conformance.isolation.worker import DEFAULT_TIMEOUT, START_TIMEOUT, Crashed, TimedOut, Worker
from conformance.matrix import in_worker
from conformance.matrix.recipes import FRAMEWORKS, Framework, Source
from conformance.matrix.results import Matrix, Trial
from conformance.matrix.snippets import HandOff, hand_offs
from conformance.results import UsageError, suggest

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 8  # Each may hold every framework, and a CUDA context.


def run_matrix(
    names: Sequence[str] = (),
    *,
    timeout: float | None = None,
    jobs: int | None = None,
    progress: Callable[[str, int, int], object] = lambda label, done, total: None,
) -> Matrix:
    """The matrix of the frameworks of these names, or of all that work here."""
    frameworks, installed = _chosen(names), installed_builtins()
    untried = [f"{each.title}: not installed" for each in frameworks if each.name not in installed]
    candidates = [Source(f, device) for device in ("CPU", "GPU") for f in frameworks if device in f.uploads]
    candidates = [source for source in candidates if source.framework.name in installed]
    with _workers(jobs or min(os.cpu_count() or 1, _MOST_WORKERS)) as each:
        sources, versions = [], {}
        for source, (works, text) in zip(candidates, each(_probe, candidates), strict=True):
            if works:
                sources.append(source)
                versions[source.framework.distribution] = text
            else:
                untried.append(f"{source.title}: {text}")
        destinations = [f for f in frameworks if any(source.framework is f for source in sources)]
        if len(destinations) < 2:
            raise UsageError("\n".join(["a matrix needs two frameworks that work here", *untried]))
        pairs = [list(hand_offs(s, d)) for s in sources for d in destinations if s.framework is not d]
        done: list[None] = []

        def run_pair(worker: Worker, pair: list[HandOff]) -> list[Trial]:
            progress("handing arrays over", len(done), sum(map(len, pairs)))
            trials = [_try(worker, hand_off, timeout or DEFAULT_TIMEOUT) for hand_off in pair]
            done.extend([None] * len(trials))
            return trials

        trials = [trial for batch in each(run_pair, pairs) for trial in batch]
        (cuda,) = each(lambda worker, _: worker.call(gpus), [None])
    return Matrix(
        describe_machine(versions, cuda),
        [source.title for source in sources],
        [framework.title for framework in destinations],
        [trial for trial in trials if trial.outcome != in_worker.UNTRIED],
        untried + _reasons([trial for trial in trials if trial.outcome == in_worker.UNTRIED]),
    )


def _chosen(names: Sequence[str]) -> list[Framework]:
    valid = [framework.name for framework in FRAMEWORKS]
    for name in names:
        if name not in valid:
            raise UsageError(f"unknown framework {name!r}{suggest(name, valid, always=True)}")
    return [framework for framework in FRAMEWORKS if not names or framework.name in names]


@contextmanager
def _workers(count: int) -> Iterator[Callable[[Callable[[Worker, Any], Any], Sequence[Any]], list[Any]]]:
    """A `map` whose function is also given a worker that is free."""
    workers = [Worker() for _ in range(count)]
    idle: queue.LifoQueue[Worker] = queue.LifoQueue()
    for worker in workers:
        idle.put(worker)

    def abandon() -> None:
        for worker in workers:
            worker.abandon()

    def each(action: Callable[[Worker, T], R], items: Sequence[T]) -> list[R]:
        def with_worker(item: T) -> R:
            worker = idle.get()
            try:
                return action(worker, item)
            finally:
                idle.put(worker)

        return in_parallel(with_worker, items, jobs=count, abandon=abandon)

    try:
        yield each
    finally:
        for worker in workers:
            worker.close()


def _probe(worker: Worker, source: Source) -> tuple[bool, str]:
    try:
        return worker.call(in_worker.probe, source, timeout=START_TIMEOUT)
    except (Crashed, TimedOut) as death:
        return False, str(death)


def _try(worker: Worker, hand_off: HandOff, timeout: float) -> Trial:
    try:
        worker.call(in_worker.warm_up, hand_off, timeout=START_TIMEOUT)
        outcome, detail = worker.call(in_worker.judge, hand_off, timeout=timeout)
    except (Crashed, TimedOut) as death:
        outcome, detail = "crashed", str(death)
    else:
        if outcome == "crashed":
            worker.restart()
    names = hand_off.source.title, hand_off.destination.title, hand_off.route, hand_off.array.name
    return Trial(*names, outcome, detail, hand_off.snippet)


def _reasons(trials: Sequence[Trial]) -> list[str]:
    routes = defaultdict(list)
    for trial in trials:
        routes[trial.case, trial.source, trial.detail].append(trial.route)
    return [
        f"{case} from {source} by {', '.join(names)}: {why}" for (case, source, why), names in routes.items()
    ]
