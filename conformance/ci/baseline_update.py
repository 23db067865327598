"""Rewrites a baseline to match a run, keeping what the user wrote and what the run could not reach."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance.ci.baseline import FORMAT, Baseline, Key
from conformance.ci.toml_file import TomlFile
from conformance.reports.files import exclusive, write_atomically
from conformance.results import FINDINGS, Result, Status, UsageError

try:
    import tomlkit
    from tomlkit.items import AoT, Array, Comment, Table, Whitespace
except ModuleNotFoundError as error:
    raise UsageError("updating a baseline needs tomlkit: pip install tomlkit") from error

_NEW_FILE = f"""\
# Findings that this project knows of: `interop check` stays green on these, and on no others.
# `interop check --update-baseline` brings the list up to date, and keeps your reasons and comments.
format = {FORMAT}
"""


@dataclass
class _Entry:
    """One [[known]] table, with the comments above it, which must move when it does."""

    table: Table
    above: str = ""

    @property
    def group(self) -> tuple[str, str, str]:
        return str(self.table["subject"]), str(self.table["rule"]), str(self.table["status"])

    @property
    def cases(self) -> Array:
        cases = self.table["cases"]
        assert isinstance(cases, Array)
        return cases

    @property
    def keys(self) -> list[Key]:
        return [Key(*self.group[:2], str(case)) for case in self.cases]

    def as_string(self) -> str:
        header = tomlkit.dumps({"known": AoT([self.table], parsed=True)})
        return self.above + header.strip("\n")


def update_baseline(path: Path, results: Sequence[Result]) -> Baseline:
    """Make the file at `path` list today's findings, creating it if need be."""
    with exclusive(path):
        return _update(path, results)


def _update(path: Path, results: Sequence[Result]) -> Baseline:
    stored = TomlFile.read(path) if path.exists() else TomlFile(path, "", {})
    file = stored if stored.text.strip() else TomlFile(path, _NEW_FILE, tomllib.loads(_NEW_FILE))
    old = Baseline.parse(file)
    head, entries, tail = _split(file)

    findings = {Key.of(result): result.status for result in results if result.status in FINDINGS}
    _remove(entries, set(old.stale(results)))
    _list_findings(entries, findings, old)
    # A fixed fault takes its comments along, but not a note that a blank line sets apart from it.
    notes = [entry.above.rpartition("\n\n")[0] for entry in entries if not entry.cases]
    entries = sorted((entry for entry in entries if entry.cases), key=lambda entry: entry.group)

    text = "\n\n".join(filter(None, [head, *(entry.as_string() for entry in entries), *notes, tail])) + "\n"
    new = Baseline.parse(TomlFile(path, text, tomllib.loads(text)))
    if text != stored.text:
        uses_crlf = path.exists() and b"\r\n" in path.read_bytes()
        write_atomically(path, text.replace("\n", "\r\n") if uses_crlf else text)
    return new


def _split(file: TomlFile) -> tuple[str, list[_Entry], str]:
    """The text before the entries, the entries, and the comments after them."""
    document = tomlkit.parse(file.text)
    tables = document.get("known", [])
    if "known" in document and not isinstance(tables, AoT):
        raise file.mistake(("known",), "to be updated, each entry must be a table that starts with [[known]]")
    head = "\n".join(file.text.split("\n")[: file.line_of(("known",)) - 1]) if tables else file.text
    lines = head.split("\n")
    attached = len(lines)
    while tables and lines[attached - 1].lstrip().startswith("#"):
        attached -= 1
    head, comments = "\n".join(lines[:attached]), "".join(f"{line}\n" for line in lines[attached:])
    entries = []
    for table in tables:
        entries.append(_Entry(table, comments))
        comments = _detach_trailing_comments(table)
    return head.rstrip("\n"), entries, comments.rstrip("\n")


def _detach_trailing_comments(table: Table) -> str:
    """tomlkit files the comments above a header under the table before it; take them back."""
    body, trailing = table.value.body, []
    while isinstance(body[-1][1], Comment | Whitespace):
        trailing.append(body.pop()[1].as_string())
    # Those that touch the last key are about this entry, unless they touch the next header too.
    own, blank, following = f"\n{''.join(reversed(trailing))}".partition("\n\n")
    if not blank:
        return own.lstrip("\n")
    for line in own.split("\n")[1:]:
        body.append((None, Whitespace(f"{line}\n")))
    return following.lstrip("\n")


def _list_findings(entries: list[_Entry], findings: dict[Key, Status], old: Baseline) -> None:
    for entry in entries:
        # Where all its cases agree, an entry changes in place, and so keeps every comment.
        statuses = {findings.get(key) for key in entry.keys}
        if len(statuses) == 1 and (agreed := statuses.pop()) and agreed != entry.group[2]:
            entry.table["status"] = agreed
    listed = {key: entry.group[2] for entry in entries for key in entry.keys}
    misplaced = {key for key, status in findings.items() if listed.get(key) != status}
    _remove(entries, misplaced)
    for key in sorted(misplaced):
        reason = old.known[key].reason if key in old.known else ""
        _add(entries, (key.subject, key.rule, findings[key]), reason, key.case)


def _remove(entries: list[_Entry], keys: set[Key]) -> None:
    for entry in entries:
        for index, key in reversed(list(enumerate(entry.keys))):
            if key in keys:
                del entry.cases[index]


def _add(entries: list[_Entry], group: tuple[str, str, str], reason: str, case: str) -> None:
    """A new case never joins an entry with a reason, since nobody has said that it explains this case too."""
    entry = next((e for e in entries if e.group == group and e.table.get("reason", "") == reason), None)
    if entry is None:
        table = tomlkit.table()
        table.update(zip(("subject", "rule", "status", "reason"), (*group, reason), strict=True))
        table["cases"] = tomlkit.array().multiline(True)
        entry = _Entry(table)
        entries.append(entry)
    entry.cases.insert(sum(listed < case for listed in entry.cases), case)
