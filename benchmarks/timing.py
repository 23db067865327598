"""Times our statement and its peers in turns, so that noise strikes both alike."""

import statistics
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ROUNDS = 31
SECONDS_PER_TURN = 0.004

Timer = Callable[[], float]  # runs one turn, and gives the seconds for one call


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    ours: float
    theirs: float
    ratios: Sequence[float]

    def __str__(self) -> str:
        low, *_, high = statistics.quantiles(self.ratios, n=10)
        ratio = statistics.median(self.ratios)
        cells = (self.work, self.peer, duration(self.ours), duration(self.theirs))
        return f"| {' | '.join(cells)} | {ratio:.2f} ({low:.2f} to {high:.2f}) |"


HEADER = "| Work | Against | Ours | Theirs | Ratio (10th to 90th percentile) |\n" + "|---" * 5 + "|"


def duration(seconds: float) -> str:
    return f"{seconds * 1e9:,.0f} ns" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def per_item(statement: str, items: Sequence[Any], names: Mapping[str, Any]) -> Timer:
    """A timer for a statement about `x`, which runs through the items."""
    timer = timeit.Timer(f"for x in items: {statement}", globals={**names, "items": items})
    timer.timeit(2)
    loops = max(1, round(SECONDS_PER_TURN / timer.timeit(1)))
    return lambda: timer.timeit(loops) / loops / len(items)


def compare(work: str, ours: Timer, peers: Mapping[str, Timer], rounds: int = ROUNDS) -> Row:
    """Our time against that of the fastest peer."""
    timers = {"": ours, **peers}
    times: dict[str, list[float]] = {name: [] for name in timers}
    for turn in range(rounds):
        for name in list(timers)[:: 1 if turn % 2 else -1]:
            times[name].append(timers[name]())
    peer = min(peers, key=lambda name: statistics.median(times[name]))
    ratios = [mine / theirs for mine, theirs in zip(times[""], times[peer], strict=True)]
    return Row(work, peer, statistics.median(times[""]), statistics.median(times[peer]), ratios)


def compare_statements(
    work: str,
    items: Sequence[Any],
    names: Mapping[str, Any],
    check: Callable[[Any, Any], bool],
    ours: str,
    peers: Mapping[str, str],
) -> Row:
    """As `compare`, after `check(item, result)` has passed for every statement and item."""
    for statement in (ours, *peers.values()):
        for item in items:
            if not check(item, eval(statement, {**names, "x": item})):
                raise AssertionError(f"{work}: `{statement}` gives a wrong result")
    timers = {name: per_item(statement, items, names) for name, statement in peers.items()}
    return compare(work, per_item(ours, items, names), timers)
