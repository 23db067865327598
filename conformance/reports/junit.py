"""JUnit XML: a suite for each subject, and a test case for each result."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from conformance.reports.coverage import closing_lines
from conformance.reports.run_report import Group, ReportRecord, RunReport
from conformance.reports.text import one_line, printable


def to_junit(report: RunReport) -> str:
    root = Element("testsuites", name="interop check")
    suites = {name: SubElement(root, "testsuite", name=one_line(name)) for name in report.subjects}
    for record in report.records:
        _add_case(suites[record.subject], record, report)
    if report.errors:
        # A dashboard that reads only this file must not show such a run as green.
        suite = SubElement(root, "testsuite", name="interop check")
        for error in report.errors:
            case = SubElement(suite, "testcase", classname="interop check", name="set-up")
            SubElement(case, "error", message=one_line(error))
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(total, str(len(element.findall(f".//{tag}"))))
    for suite in root:
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    if len(root):
        SubElement(root[-1], "system-out").text = "\n".join(closing_lines(report))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, record: ReportRecord, report: RunReport) -> None:
    name = one_line(f"{record.rule}[{record.case}]")
    case = SubElement(suite, "testcase", classname=one_line(record.subject), name=name)
    if record.status == "pass":
        return
    details = printable(Group([record], report.clauses[record.rule]).as_text())
    if record.status in report.red:
        tag = "error" if record.status in ("crash", "timeout") else "failure"
        SubElement(case, tag, type=record.status, message=one_line(record.message)).text = details
    elif record.status == "warn":
        SubElement(case, "system-out").text = f"warn\n{details}"
    else:
        SubElement(case, "skipped", message=one_line(f"{record.status}: {record.reason or record.message}"))
