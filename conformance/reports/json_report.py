"""The JSON report, as `report.schema.json` describes it. Keys may be added; none changes its meaning."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, TypeVar

from conformance.reports.coverage import closing_lines
from conformance.reports.run_report import Clause, ReportRecord, RunReport
from conformance.results import STATUSES

SCHEMA = 1

_ALWAYS_WRITTEN = ("subject", "rule", "case", "status", "message", "expected", "observed")
_T = TypeVar("_T", ReportRecord, Clause)


def to_json(report: RunReport) -> str:
    counts = report.counts()
    document = {
        "schema": SCHEMA,
        "environment": report.environment,
        "exit_code": report.exit_code(),
        "counts": {status: counts[status] for status in STATUSES},
        "strict": report.strict,
        "seed": report.seed,
        "errors": report.errors,
        "baseline": report.baseline,
        "stale": [{"subject": subject, "rule": rule, "case": case} for subject, rule, case in report.stale],
        "rules": {rule: asdict(clause) for rule, clause in sorted(report.clauses.items())},
        "results": [
            {key: value for key, value in vars(record).items() if value or key in _ALWAYS_WRITTEN}
            for record in report.records
        ],
        "rule_count": report.rule_count,
        "notes": report.notes,
        "libraries": report.libraries,
        "coverage": closing_lines(report, verbose=True),
    }
    return json.dumps(document, indent=1) + "\n"


def from_json(document: Mapping[str, Any]) -> RunReport:
    """Open a stored report. A malformed one raises KeyError, TypeError, AttributeError or ValueError."""
    report = RunReport(
        records=[_build(ReportRecord, result) for result in document["results"]],
        clauses={rule: _build(Clause, clause) for rule, clause in document["rules"].items()},
        environment=dict(document["environment"]),
        strict=document["strict"],
        baseline=document["baseline"],
        stale=[(entry["subject"], entry["rule"], entry["case"]) for entry in document["stale"]],
        errors=[str(error) for error in document["errors"]],
        seed=document["seed"],
        rule_count=int(document.get("rule_count", 0)),
        notes=[str(note) for note in document.get("notes", ())],
        libraries={name: list(map(str, names)) for name, names in document.get("libraries", {}).items()},
    )
    for record in report.records:
        if record.status not in STATUSES:
            raise ValueError(f"unknown status {record.status!r}")
        if record.rule not in report.clauses:
            raise ValueError(f"{record.rule!r} is missing from its rules")
    return report


def _build(kind: type[_T], values: Mapping[str, Any]) -> _T:
    known = {field.name: values[field.name] for field in fields(kind) if field.name in values}
    for name, value in known.items():
        if not isinstance(value, str):
            raise TypeError(f"{name} is {value!r}, not a string")
    return kind(**known)
