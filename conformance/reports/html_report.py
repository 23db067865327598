"""The HTML report of `interop check`: the findings in full, then every rule for every subject."""

from __future__ import annotations

from collections import Counter
from xml.etree.ElementTree import Element

from conformance.reports.page import asset, definitions, environment_section, page, tag
from conformance.reports.run_report import Group, Outcome, Record, explanation, overall_status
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


def to_html(outcome: Outcome) -> str:
    verdict = tag("p", outcome.headline(), class_=f"verdict {'bad' if outcome.exit_code() else 'good'}")
    header = tag("header", tag("h1", "Protocol conformance"), verdict)
    header.extend(tag("pre", error, role="alert") for error in outcome.errors)
    if outcome.seed is not None:
        header.append(tag("p", f"Explored with --seed {outcome.seed}"))
    search = tag("input", type="search", id="filter", placeholder="rule, subject, case or any other text")
    main = tag("main", _summary(outcome), tag("label", "Filter ", search, class_="filter"))
    if findings := outcome.groups():
        main.append(tag("h2", "Findings"))
        main.extend(_finding(group, opened=group.first.status in outcome.red) for group in findings)
    if known := outcome.groups({"xfail"}):
        main.append(tag("h2", f"Known findings, from {outcome.baseline}"))
        main.extend(_finding(group, opened=False) for group in known)
    if outcome.stale:
        main.append(tag("h2", "Stale baseline entries"))
        main.append(tag("ul", *(tag("li", line) for line in outcome.stale_lines())))
    main.extend([tag("h2", "Rules"), _rules(outcome)])
    return page(
        f"interop check: {', '.join(outcome.subjects)}",
        header,
        main,
        environment_section(outcome.environment),
        script=asset("conformance.reports", "filter.js"),
    )


def _badge(status: Status) -> Element:
    symbol, tone = _LOOKS[status]
    return tag("span", tag("span", symbol, aria_hidden="true"), f" {status}", class_=f"badge {tone}")


def _table(headings: list[Element | str], rows: list[Element], name: str) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings)))
    return tag("div", tag("table", head, tag("tbody", *rows), class_=name), class_="scroll")


def _summary(outcome: Outcome) -> Element:
    statuses = [status for status in STATUSES if outcome.counts()[status]]
    rows = []
    for subject in outcome.subjects:
        counts = outcome.counts(subject)
        numbers = [outcome.rules_passed(subject), *(counts[status] for status in statuses)]
        rows.append(tag("tr", tag("th", subject, scope="row"), *(tag("td", str(n)) for n in numbers)))
    return _table(["subject", "rules passed", *map(_badge, statuses)], rows, "numbers")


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


def _rules(outcome: Outcome) -> Element:
    subjects = [outcome.by_rule(subject) for subject in outcome.subjects]
    rows = []
    for rule, clause in sorted(outcome.clauses.items()):
        name = tag("th", tag("code", rule), tag("small", f"{clause.level}: {clause.summary}"), scope="row")
        rows.append(tag("tr", name, *(_cell(rules.get(rule, [])) for rules in subjects), class_="searchable"))
    return _table(["rule", *outcome.subjects], rows, "rules")


def _cell(records: list[Record]) -> Element:
    if not records:
        return tag("td")
    status = overall_status(records)
    counts = Counter(record.status for record in records)
    tally = ", ".join(f"{counts[each]} {each}" for each in STATUSES if counts[each])
    notes = tag("small", f"{tally}\n{explanation(records, status)}".strip())
    return tag("td", tag("details", tag("summary", _badge(status)), notes))
