"""GitHub Actions: annotations, which are commands on standard output, and the job summary, in Markdown."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from conformance.reports.coverage import closing_lines
from conformance.reports.run_report import RunReport
from conformance.reports.text import one_line, printable
from conformance.results import STATUSES, UsageError

_SUMMARY_BYTES = 900_000  # GitHub drops a step's whole summary beyond 1 MiB.


def on_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


@contextmanager
def commands_stopped(stream: TextIO) -> Iterator[None]:
    """Keep the runner from obeying a subject's text that looks like `::error::`."""
    if not on_github_actions():
        yield
        return
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", file=stream, flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", file=stream, flush=True)


def publish(report: RunReport) -> None:
    for line in annotation_lines(report):
        print(line)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(job_summary(report))
        except OSError as error:
            raise UsageError(f"cannot write the job summary {path}: {error.strerror}") from error


def annotation_lines(report: RunReport) -> list[str]:
    """One for each group of findings, since GitHub shows only the first few of a step."""
    lines = [_command("error", "interop check", error) for error in report.errors]
    for group in report.groups():
        level = "error" if group.first.status in report.red else "warning"
        lines.append(_command(level, f"{group.first.status} {group.title}", group.as_text()))
    lines += [_command("notice", "Stale baseline entry", line) for line in report.stale_lines()]
    return lines


def job_summary(report: RunReport) -> str:
    rows = [["subject", "rules passed", *STATUSES], ["---", *["--:"] * (len(STATUSES) + 1)]]
    for subject in report.subjects:
        counts = report.counts(subject)
        numbers = [report.rules_passed(subject), *(counts[status] for status in STATUSES)]
        rows.append([_inline(subject), *map(str, numbers)])
    blocks = [f"## interop check\n\n**{report.headline()}**", *map(_fenced, report.errors)]
    blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    if report.stale:
        blocks.append("### Stale baseline entries\n\n" + _fenced("\n".join(report.stale_lines())))
    closing = _fenced("\n".join(closing_lines(report)))
    room = _SUMMARY_BYTES - sum(len(block.encode()) for block in (*blocks, closing))
    for group in report.groups():
        block = f"### {group.first.status} {_inline(group.title)}\n\n{_fenced(group.as_text())}"
        room -= len(block.encode())
        if room < 0:
            blocks.append("The log has the other findings.")
            break
        blocks.append(block)
    return "\n\n".join([*blocks, closing]) + "\n\n"


def _command(level: str, title: str, message: str) -> str:
    title = _escape(one_line(title)).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} title={title}::{_escape(printable(message))}"


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _inline(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&|~#!$:@])", r"\\\1", one_line(text))


def _fenced(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text + " ``"))))
    return f"{fence}text\n{printable(text)}\n{fence}"
