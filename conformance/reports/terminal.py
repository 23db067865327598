"""The report for people. All text is printed as `Text`, so Rich never reads a subject's words as markup."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from conformance.reports.coverage import closing_lines
from conformance.reports.run_report import Group, RunReport, explanation, overall_status
from conformance.reports.text import one_line, printable, versions_line
from conformance.results import FINDINGS, Status

_STYLES: dict[str, str] = {
    "crash": "bold magenta",
    "timeout": "bold magenta",
    "fail": "bold red",
    "warn": "bold yellow",
    "xfail": "cyan",
    "pass": "green",
    "unsupported": "dim",
    "skipped": "dim",
}


def make_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if console.no_color:
        # Rich would keep bold and dim, but those who set NO_COLOR mostly want no escapes at all.
        console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, color_system=None)
    if not console.is_terminal:
        console.width = max(console.width, 110)
    return console


def print_line(console: Console, text: str = "", style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def print_fields(console: Console, fields: Iterable[tuple[str, str]], indent: int = 2) -> None:
    """Labels in a column, and text beside them. A command stays on one line, to be copied."""
    fields = [(one_line(label), printable(text)) for label, text in fields]
    margin = indent + max((len(label) for label, _ in fields), default=0) + 2
    width = max(min(console.width, 110) - margin, 30)
    for label, text in fields:
        lines = text.split("\n")
        if label != "reproduce":
            lines = [part for line in lines for part in _wrap(line, width)]
        heading = Text(f"{' ' * indent}{label}".ljust(margin), "dim")
        console.print(Text.assemble(heading, f"\n{' ' * margin}".join(lines)), soft_wrap=True)


def print_outcome(console: Console, report: RunReport, *, verbose: bool = False) -> None:
    if versions := versions_line(report.environment):
        print_line(console, versions, "dim")
    in_full = FINDINGS if verbose else report.red
    if report.groups(in_full):
        console.print()
    for group in report.groups(in_full):
        for shown in [Group([record], group.clause) for record in group.records] if verbose else [group]:
            _print_heading(console, shown.first.status, shown.title)
            print_fields(console, shown.fields())
            console.print()
    if warnings := report.groups(FINDINGS - in_full):
        for group in warnings:
            _print_heading(console, "warn", group.title, group.first.message)
        print_line(console, "-v shows each warning in full\n", "dim")
    if verbose:
        _print_rules(console, report)
    _print_baseline(console, report)
    if report.records:
        console.print(_summary(report))
    for line in closing_lines(report, verbose=verbose):
        print_line(console, line)
    if report.seed is not None:
        print_line(console, f"Explored with --seed {report.seed}")
    print_line(console, report.headline(), "bold red" if report.exit_code() else "bold green")


def _wrap(line: str, width: int) -> list[str]:
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) or [""]


def _print_heading(console: Console, status: Status, title: str, remark: str = "") -> None:
    heading = Text.assemble((status.upper(), _STYLES[status]), " ", (one_line(title), "bold"))
    console.print(heading + (f": {one_line(remark)}" if remark else ""), soft_wrap=True)


def _print_rules(console: Console, report: RunReport) -> None:
    for subject in report.subjects:
        print_line(console, subject, "bold")
        for rule, records in report.by_rule(subject).items():
            status = overall_status(records)
            note = one_line(explanation(records, status))
            line = Text.assemble((f"  {status:<12}", _STYLES[status]), rule, (f"  {note}".rstrip(), "dim"))
            console.print(line, soft_wrap=True)
        console.print()


def _print_baseline(console: Console, report: RunReport) -> None:
    known = sorted(report.groups({"xfail"}), key=lambda group: group.first.subject)
    for group in known:
        remark = f"{group.first.reason or group.first.message} ({group.first.known_as})"
        _print_heading(console, "xfail", group.title, remark.removesuffix(" ()"))
    for line in report.stale_lines():
        console.print(Text.assemble(("STALE", "bold cyan"), " ", one_line(line)), soft_wrap=True)
    if report.stale:
        print_line(
            console, f"Stale cases no longer fail; --update-baseline takes them out of {report.baseline}"
        )
    elif known:
        print_line(console, f"These are listed in {report.baseline}", "dim")
    if known or report.stale:
        console.print()


def _summary(report: RunReport) -> Table:
    headings, rows = report.summary()
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("subject", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right")
    for subject, numbers in rows.items():
        styles = (_STYLES.get(heading, "") for heading in headings)
        cells = (Text(str(n), style if n else "dim") for n, style in zip(numbers, styles, strict=True))
        table.add_row(Text(one_line(subject), "bold"), *cells)
    return table
