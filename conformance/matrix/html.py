"""The matrix as a page: a grid to read at a glance, whose cells open to their cases and snippets."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from conformance.matrix.results import FAULTS, OUTCOMES, Cell, Matrix, Trial
from conformance.reports.page import asset, environment_section, page, tag


def to_html(matrix: Matrix) -> str:
    header = tag(
        "header",
        tag("h1", "Can I hand this array over?"),
        tag(
            "p",
            "Each bar is an entry point, with a mark for each awkward array. It names the worst faults, or "
            "else the commonest outcome. Open one for its cases and their code.",
        ),
        tag(
            "ul", *(tag("li", _badge(name), f" {look.meaning}") for name, look in OUTCOMES.items()), id="key"
        ),
    )
    panels: list[Element] = []
    rows = []
    for source in matrix.sources:
        row = tag("tr", tag("th", source, scope="row"))
        for destination in matrix.destinations:
            box = tag("td")
            for cell in matrix.cells.get((source, destination), {}).values():
                panels.append(_panel(cell, f"cell-{len(panels)}"))
                box.append(_bar(cell, panels[-1].attrib["id"]))
            row.append(box)
        rows.append(row)
    columns = (tag("th", f"to {name}", scope="col") for name in matrix.destinations)
    head = tag("thead", tag("tr", tag("th", "from", scope="col"), *columns))
    grid = tag("div", tag("table", head, tag("tbody", *rows), id="grid"), class_="scroll")
    main = tag("main", grid, tag("ul", *(tag("li", line) for line in matrix.tally()), id="tally"), *panels)
    if matrix.untried:
        main.extend([tag("h2", "Not tried"), tag("ul", *(tag("li", line) for line in matrix.untried))])
    footer = environment_section(matrix.environment)
    return page("interop matrix", header, main, footer, style=asset("conformance.matrix", "grid.css"))


def _badge(outcome: str) -> Element:
    look = OUTCOMES[outcome]
    return tag(
        "span", tag("span", look.symbol, aria_hidden="true"), f" {outcome}", class_=f"badge {look.tone}"
    )


def _bar(cell: Cell, panel: str) -> Element:
    first = cell.trials[0]
    marks = "".join(OUTCOMES[name].symbol * cell.counts[name] for name in OUTCOMES)
    return tag(
        "button",
        tag("code", first.route),
        tag("strong", cell.label),
        tag("span", marks, class_="marks"),
        tag("span", cell.share),
        class_=f"bar {cell.tone}",
        popovertarget=panel,
        aria_label=f"{first.source} to {first.destination} by {first.route}: {cell.label}, {cell.share}",
    )


def _panel(cell: Cell, name: str) -> Element:
    first = cell.trials[0]
    trials = sorted(cell.trials, key=lambda trial: list(OUTCOMES).index(trial.outcome))
    cases = [_case(trial) for trial in trials]
    if trials[0].outcome in FAULTS:
        cases[0].set("open", "")
    return tag(
        "section",
        tag("button", "Close", popovertarget=name, popovertargetaction="hide", class_="close"),
        tag("h2", f"{first.source} to {first.destination}, by ", tag("code", first.route)),
        *cases,
        id=name,
        popover="",
    )


def _case(trial: Trial) -> Element:
    summary = tag(
        "summary", _badge(trial.outcome), " ", tag("strong", trial.case), tag("small", trial.detail)
    )
    return tag("details", summary, tag("pre", trial.snippet, class_="snippet"), class_="finding")
