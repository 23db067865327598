"""The HTML report of `interop check`: the findings in full, then every rule for every subject."""

from __future__ import annotations

from collections import Counter
from xml.etree.ElementTree import Element

from conformance.reports.coverage import closing_lines
from conformance.reports.page import asset, definitions, environment_section, page, tag
from conformance.reports.run_report import Group, ReportRecord, RunReport, explanation, overall_status
from conformance.results import STATUSES, Status

# A symbol and a tone for each status; the word is always there too.
_LOOKS: dict[Status, tuple[str, str]] = {
    "crash": ("‼", "fatal"),
    "timeout": ("‼", "fatal"),
    "fail": ("✗", "bad"),
    "warn": ("▲", "hazard"),
    "xfail": ("◆", "fair"),
    "pass": ("✓", "good"),
    "unsupported": ("○", "neutral"),
    "skipped": ("·", "neutral"),
}


def to_html(report: RunReport) -> str:
    verdict = tag("p", report.headline(), class_=f"verdict {'bad' if report.exit_code() else 'good'}")
    header = tag("header", tag("h1", "Protocol conformance"), verdict)
    header.extend(tag("pre", error, role="alert") for error in report.errors)
    if report.seed is not None:
        header.append(tag("p", f"Explored with --seed {report.seed}"))
    header.append(tag("pre", "\n".join(closing_lines(report)), class_="coverage"))
    search = tag("input", type="search", id="filter", placeholder="rule, subject, case or any other text")
    main = tag("main", _summary(report), tag("label", "Filter ", search, class_="filter"))
    if findings := report.groups():
        main.append(tag("h2", "Findings"))
        main.extend(_finding(group, opened=group.first.status in report.red) for group in findings)
    if known := report.groups({"xfail"}):
        main.append(tag("h2", f"Known findings, from {report.baseline}"))
        main.extend(_finding(group, opened=False) for group in known)
    if report.stale:
        main.append(tag("h2", "Stale baseline entries"))
        main.append(tag("ul", *(tag("li", line) for line in report.stale_lines())))
    main.extend([tag("h2", "Rules"), _rules(report)])
    return page(
        f"interop check: {', '.join(report.subjects)}",
        header,
        main,
        environment_section(report.environment),
        script=asset("conformance.reports", "filter.js"),
    )


def _badge(status: Status) -> Element:
    symbol, tone = _LOOKS[status]
    return tag("span", tag("span", symbol, aria_hidden="true"), f" {status}", class_=f"badge {tone}")


def _table(headings: list[Element | str], rows: list[Element], name: str) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings)))
    return tag("div", tag("table", head, tag("tbody", *rows), class_=name), class_="scroll")


def _summary(report: RunReport) -> Element:
    headings, subjects = report.summary()
    rows = [
        tag("tr", tag("th", subject, scope="row"), *(tag("td", str(number)) for number in numbers))
        for subject, numbers in subjects.items()
    ]
    badges = {str(status): _badge(status) for status in STATUSES}
    return _table(["subject", *(badges.get(heading, heading) for heading in headings)], rows, "numbers")


def _finding(group: Group, *, opened: bool) -> Element:
    fields: list[tuple[str, Element | str]] = []
    for label, text in group.fields():
        if label == "also in":
            others = definitions(
                (record.case, record.observed or record.message) for record in group.records[1:]
            )
            fields.append((label, tag("details", tag("summary", text), others)))
        else:
            fields.append((label, tag("pre", text, class_="snippet") if label == "reproduce" else text))
    summary = tag("summary", _badge(group.first.status), " ", tag("strong", group.title))
    summary.append(tag("small", group.first.reason or group.first.message))
    finding = tag("details", summary, definitions(fields), class_="finding searchable")
    if opened:
        finding.set("open", "")
    return finding


def _rules(report: RunReport) -> Element:
    subjects = [report.by_rule(subject) for subject in report.subjects]
    rows = []
    for rule, clause in sorted(report.clauses.items()):
        name = tag("th", tag("code", rule), tag("small", f"{clause.level}: {clause.summary}"), scope="row")
        rows.append(tag("tr", name, *(_cell(rules.get(rule, [])) for rules in subjects), class_="searchable"))
    return _table(["rule", *report.subjects], rows, "rules")


def _cell(records: list[ReportRecord]) -> Element:
    if not records:
        return tag("td")
    status = overall_status(records)
    counts = Counter(record.status for record in records)
    tally = ", ".join(f"{counts[each]} {each}" for each in STATUSES if counts[each])
    notes = tag("small", f"{tally}\n{explanation(records, status)}".strip())
    return tag("td", tag("details", tag("summary", _badge(status)), notes))
