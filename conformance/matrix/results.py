"""What the matrix records, and its JSON form."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from conformance.reports.json_report import SCHEMA


class Look(NamedTuple):
    """How an outcome is shown: its symbol, the name of its colour, and its line in the legend."""

    symbol: str
    tone: str
    meaning: str


# The worst first.
OUTCOMES = {
    "crashed": Look("‼", "fatal", "the process died or hung"),
    "wrong": Look("✗", "bad", "other values arrived"),
    "racing": Look("≈", "bad", "read before the producer's write"),
    "read-only lost": Look("▲", "hazard", "immutable memory became writable"),
    "shared": Look("●", "good", "same values, same memory"),
    "copied": Look("◐", "fair", "same values, new memory"),
    "refused": Look("○", "neutral", "an exception"),
}
FAULTS = ("crashed", "wrong", "racing", "read-only lost")


@dataclass(frozen=True)
class Trial:
    """One array, handed from a source to a destination by one route, and what became of it."""

    source: str
    destination: str
    route: str
    case: str
    outcome: str
    detail: str
    snippet: str


@dataclass(frozen=True)
class Cell:
    """Every case of one route between two frameworks."""

    trials: list[Trial]

    @property
    def counts(self) -> Counter[str]:
        return Counter(trial.outcome for trial in self.trials)

    @property
    def outcomes(self) -> list[str]:
        """What the cell is named after: its gravest faults or, if it has none, what happens most."""
        counts = self.counts
        faults = [fault for fault in FAULTS if counts[fault]]
        grave = [fault for fault in faults if OUTCOMES[fault].tone != "hazard"]
        return grave or faults or [max(OUTCOMES, key=lambda name: counts[name])]

    @property
    def tone(self) -> str:
        return OUTCOMES[self.outcomes[0]].tone

    @property
    def label(self) -> str:
        return ", ".join(self.outcomes)

    @property
    def share(self) -> str:
        return f"{sum(self.counts[name] for name in self.outcomes)}/{len(self.trials)}"


@dataclass
class Matrix:
    environment: dict[str, Any]
    sources: list[str]
    destinations: list[str]
    trials: list[Trial]
    untried: list[str] = field(default_factory=list)

    @cached_property
    def cells(self) -> dict[tuple[str, str], dict[str, Cell]]:
        """By source and destination, and then by route."""
        cells: dict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
        for trial in self.trials:
            cells[trial.source, trial.destination].setdefault(trial.route, Cell([])).trials.append(trial)
        return dict(cells)

    def tally(self) -> list[str]:
        """A sentence for the frameworks' own entry points, and one for ours."""
        lines = []
        for title, ours in (("The frameworks' own entry points", False), ("interop.to_*", True)):
            cell = Cell([trial for trial in self.trials if trial.route.startswith("interop.") == ours])
            counts = ", ".join(f"{cell.counts[name]} {name}" for name in OUTCOMES if cell.counts[name])
            lines.append(f"{title}, {len(cell.trials)} hand-offs: {counts}")
        return lines

    def to_json(self) -> str:
        return json.dumps({"schema": SCHEMA, **asdict(self)}, indent=1) + "\n"

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Matrix:
        trials = [Trial(*(str(trial[key]) for key in Trial.__match_args__)) for trial in document["trials"]]
        for trial in trials:
            if trial.outcome not in OUTCOMES:
                raise ValueError(f"unknown outcome {trial.outcome!r}")
        sources, destinations, untried = (
            [str(name) for name in document[key]] for key in ("sources", "destinations", "untried")
        )
        return cls(dict(document["environment"]), sources, destinations, trials, untried)
