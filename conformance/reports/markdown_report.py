"""The Markdown report: for each finding, an issue that is complete in itself and can be pasted upstream."""

from __future__ import annotations

from conformance.reports.coverage import closing_lines
from conformance.reports.markdown_text import code_span, fenced, inline
from conformance.reports.run_report import Group, RunReport
from conformance.reports.text import versions_line
from conformance.results import FINDINGS

# A known finding is still worth reporting to the library's authors.
ISSUE_STATUSES = frozenset({*FINDINGS, "xfail"})


def to_markdown(report: RunReport) -> str:
    blocks = ["# interop check", f"**{report.headline()}**", *map(fenced, report.errors)]
    for group in report.groups(ISSUE_STATUSES):
        blocks += _issue(group, report)
    closing = [versions_line(report.environment), *closing_lines(report, verbose=True)]
    return "\n\n".join([*blocks, "---", fenced("\n".join(closing))]) + "\n"


def _issue(group: Group, report: RunReport) -> list[str]:
    first, fields = group.first, dict(group.fields())
    status = first.known_as if first.status == "xfail" else first.status
    facts = {
        "Status": code_span(status) + ", known in the baseline" * (first.status == "xfail"),
        "Versions": code_span(versions_line(report.environment_of(first.subject))),
        "Platform": code_span(str(report.environment.get("platform", "unknown"))),
        "Cases": ", ".join(map(code_span, group.cases)),
    }
    seen = [
        f"{label}: {fields[label]}"
        for label in ("problem", "expected", "observed", "reason")
        if label in fields
    ]
    blocks = [
        f"## {code_span(first.subject)}: {code_span(first.rule)} on {code_span(first.case)}",
        "\n".join(f"- **{label}:** {text}" for label, text in facts.items()),
        fenced("\n".join(seen)),
        *(
            f"**{label.capitalize()}.** {inline(fields[label])}"
            for label in ("clause", "leeway", "fix")
            if label in fields
        ),
    ]
    if first.snippet:
        blocks += ["This program shows the fault:", fenced(first.snippet.rstrip("\n"), "python")]
        blocks += ["It ended with:", fenced(first.snippet_note)]
    elif first.snippet_note:
        blocks.append(f"There is no program that stands alone: {code_span(first.snippet_note)}")
    if first.reproduce:
        blocks += [
            "With array-interop installed, this command gives the finding:",
            fenced(first.reproduce, "sh"),
        ]
    return blocks
