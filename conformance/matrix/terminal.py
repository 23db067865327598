"""The matrix in a terminal."""

from __future__ import annotations

from collections import defaultdict

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from conformance.matrix.results import FAULTS, OUTCOMES, Cell, Matrix
from conformance.reports.terminal import print_line
from conformance.reports.text import one_line

_STYLES = {
    "fatal": "bold magenta",
    "bad": "bold red",
    "hazard": "yellow",
    "good": "green",
    "fair": "blue",
    "neutral": "dim",
}


def print_matrix(console: Console, matrix: Matrix) -> None:
    """A table for each destination, since five destinations side by side would not fit."""
    for destination in matrix.destinations:
        pairs = {source: matrix.cells.get((source, destination), {}) for source in matrix.sources}
        routes = list(dict.fromkeys(route for cells in pairs.values() for route in cells))
        if not routes:
            continue
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in (f"to {destination}, from", *routes):
            table.add_column(Text(one_line(heading)), min_width=16, overflow="fold")
        for source, cells in pairs.items():
            if cells:
                table.add_row(Text(one_line(source)), *(_entry(cells.get(route)) for route in routes))
        console.print(table)
        console.print()
    _print_faults(console, matrix)
    for line in [*(f"Not tried: {line}" for line in matrix.untried), *matrix.tally()]:
        print_line(console, line)


def _entry(cell: Cell | None) -> Text:
    return Text(f"{cell.label} {cell.share}", _STYLES[cell.tone]) if cell else Text()


def _print_faults(console: Console, matrix: Matrix) -> None:
    for fault in FAULTS:
        cases = defaultdict(list)
        for trial in matrix.trials:
            if trial.outcome == fault:
                cases[f"{trial.route} of {trial.source}"].append(trial.case)
        if cases:
            print_line(console, f"{fault}: {OUTCOMES[fault].meaning}", _STYLES[OUTCOMES[fault].tone])
            for hand_off, names in cases.items():
                print_line(console, one_line(f"  {hand_off}: {', '.join(names)}"))
            console.print()
