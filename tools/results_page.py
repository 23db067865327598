"""Rewrites the tables of docs/results.md from two JSON reports and a JSON matrix, given in any order.

One report is from a machine with no GPU, and the other from a machine with one. The page says how to make
them. Only the text between a `<!-- begin NAME -->` line and the next `<!-- end -->` line is replaced.
"""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from conformance.cli.show import read_stored
from conformance.matrix.results import OUTCOMES, Matrix
from conformance.reports.files import write_atomically
from conformance.reports.run_report import ReportRecord, RunReport, overall_status
from conformance.reports.text import counted, gpu_line, one_line
from conformance.results import FAILURES, UsageError

PAGE = Path(__file__).resolve().parents[1] / "docs" / "results.md"

# The package whose version stands for a subject, where their names differ.
_PACKAGES = {"numba": "numba-cuda", "cuda.core": "cuda-core", "interop": "array-interop"}
_LISTED_OUTCOMES = ("crashed", "wrong", "racing")


def table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """A Markdown table, with the columns of numbers aligned to the right."""
    body = list(rows)
    if not body:
        return "There are none."
    rule = "".join("--:|" if isinstance(cell, int) else "---|" for cell in body[0])
    head, *lines = (f"| {' | '.join(map(str, row))} |" for row in (headings, *body))
    return "\n".join([head, f"|{rule}", *lines])


def plain(text: str) -> str:
    """Text that a Markdown cell shows as it is. `__dlpack__` would otherwise turn bold."""
    return re.sub(r"\b_+|_+\b|[*<\[|`\\]", lambda found: "\\" + "\\".join(found[0]), one_line(text))


def subjects(report: RunReport) -> str:
    environment = report.environment
    versions, cuda = environment["versions"], environment["cuda"]
    caption = (
        f"array-interop {versions['array-interop']} with rule edition {environment['edition']}, "
        f"on Python {environment['python']}."
    )
    if cuda:
        worked = counted(environment["gates_worked"], "check")
        caption += f" The driver is {gpu_line(cuda)}.\nStream order was tested in {worked}."
    rows: list[Sequence[str | int]] = []
    for subject in report.subjects:
        rules = Counter(overall_status(records) for records in report.by_rule(subject).values())
        version = versions.get(_PACKAGES.get(subject, subject), "unknown")
        rows.append([subject, version, rules["pass"], sum(rules[each] for each in FAILURES), rules["warn"]])
    headings = ["Subject", "Version", "Rules passed", "Rules failed or crashed", "Rules with a warning"]
    return f"{caption}\n\n{table(headings, rows)}"


def failures(reports: Mapping[str, RunReport]) -> str:
    """A row for each subject and rule. `reports` are by the name of their machine."""
    found: dict[tuple[str, str], dict[str, ReportRecord]] = defaultdict(dict)
    for machine, report in reports.items():
        for record in report.records:
            if record.status in FAILURES:
                found[record.subject, record.rule].setdefault(machine, record)
    order = [*reports["GPU"].subjects, *reports["CPU"].subjects]
    rows = []
    for subject, rule in sorted(found, key=lambda key: (order.index(key[0]), key[1])):
        machines = found[subject, rule]
        first = next(iter(machines.values()))
        problem = f"**{first.status}**: " * (first.status != "fail") + plain(first.message)
        rows.append([subject, f"`{rule}`", f"`{first.case}`", problem, ", ".join(machines)])
    return table(["Subject", "Rule", "Case", "Problem", "Machine"], rows)


def outcomes(matrix: Matrix) -> str:
    rows: list[Sequence[str | int]] = []
    for title, ours in (("The frameworks' own", False), ("`interop.to_*`", True)):
        counts = Counter(each.outcome for each in matrix.trials if each.route.startswith("interop.") == ours)
        rows.append([title, counts.total(), *(counts[name] for name in OUTCOMES)])
    return table(["Functions", "Hand-offs", *OUTCOMES], rows)


def faults(matrix: Matrix) -> str:
    rows = []
    for outcome in _LISTED_OUTCOMES:
        arrays: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for trial in matrix.trials:
            if trial.outcome == outcome:
                arrays[trial.case][trial.source].append(f"`{trial.route}`")
        for array, sources in sorted(arrays.items()):
            routes = "; ".join(f"{source}: {', '.join(names)}" for source, names in sources.items())
            rows.append([outcome, array, routes])
    return table(["Outcome", "Array", "Its source, and the functions that it was given to"], rows)


def read_inputs(paths: Sequence[Path]) -> tuple[dict[str, RunReport], Matrix]:
    reports, matrices = {}, []
    for path in paths:
        stored = read_stored(path)
        if isinstance(stored, Matrix):
            matrices.append(stored)
        elif stored.errors:
            raise UsageError(f"{path} is from a run that does not count: {stored.errors[0]}")
        elif stored.counts()["xfail"]:
            raise UsageError(f"{path} has findings that a baseline hides; run the check with --isolated")
        else:
            reports["GPU" if stored.environment["cuda"] else "CPU"] = stored
    if len(reports) != 2 or len(matrices) != 1:
        raise UsageError("give one report made without a GPU, one made with a GPU, and one matrix")
    return dict(sorted(reports.items())), matrices[0]


def regenerate(page: str, reports: Mapping[str, RunReport], matrix: Matrix) -> str:
    blocks = {
        "without-gpu": subjects(reports["CPU"]),
        "with-gpu": subjects(reports["GPU"]),
        "failures": failures(reports),
        "matrix-outcomes": outcomes(matrix),
        "matrix-faults": faults(matrix),
    }
    for name, text in blocks.items():
        before, begin, rest = page.partition(f"<!-- begin {name} -->\n")
        _, end, after = rest.partition("<!-- end -->\n")
        if not end:
            raise UsageError(f"the page has no block named {name}")
        page = f"{before}{begin}\n{text}\n\n{end}{after}"
    return page


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs=3, type=Path, metavar="FILE", help="a JSON report or matrix")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page to rewrite")
    arguments = parser.parse_args()
    try:
        page = arguments.page.read_text(encoding="utf-8")
        write_atomically(arguments.page, regenerate(page, *read_inputs(arguments.inputs)))
    except (UsageError, OSError) as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
