"""Each report, read back by a parser of its format."""

import io
import json
import re
from importlib.resources import files
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from conformance.reports import github
from conformance.reports.json_report import from_json, to_json
from conformance.reports.junit import to_junit
from conformance.reports.run_report import Clause, ReportRecord, RunReport
from conformance.reports.terminal import print_outcome

from support.samples import AWKWARD, SHOWN, SUBJECT, awkward_report

jsonschema = pytest.importorskip("jsonschema")

SCHEMA = json.loads((files("conformance.reports") / "report.schema.json").read_text())


def printed(report, verbose=False, **console):
    stream = io.StringIO()
    print_outcome(Console(file=stream, width=200, **console), report, verbose=verbose)
    return stream.getvalue()


def test_json_meets_its_schema_and_loses_nothing():
    report = awkward_report(errors=["no GPU"], seed=7, strict=True)
    document = json.loads(to_json(report).encode())
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    jsonschema.validate(document, SCHEMA)
    assert set(document) == set(SCHEMA["properties"])
    assert document["results"][0]["message"] == AWKWARD
    assert from_json(document) == report


def test_the_schema_can_refuse():
    document = json.loads(to_json(awkward_report()))
    document["results"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, SCHEMA)


def test_a_finding_gives_all_that_it_takes_to_fix_it_and_ends_in_its_snippet():
    block = printed(awkward_report()).split("FAIL ")[1].split("\n\n")[0]
    labels = re.findall(r"^  (\w[\w ]*?)  ", block, re.MULTILINE)
    assert labels == ["case", "problem", "expected", "observed", "also in", "clause", "fix", "reproduce"]
    assert block.startswith(f"rule.fail ({SUBJECT}, 2 cases)")
    assert block.endswith("interop check lib")


@pytest.mark.parametrize("verbose", [False, True])
def test_the_terminal_shows_a_subjects_text_as_text(verbose):
    text = printed(awkward_report(), verbose, force_terminal=True, color_system="standard")
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    assert plain != text
    assert SHOWN in " ".join(plain.split())
    assert plain.replace("\n", "").isprintable()


@pytest.mark.parametrize(("strict", "failures"), [(False, 2), (True, 4)])
def test_junit_counts_what_fails_the_run(strict, failures):
    root = ElementTree.fromstring(to_junit(awkward_report(strict=strict)).encode())
    (suite,) = root
    assert suite.attrib == {
        "name": SUBJECT,
        "tests": "16",
        "failures": str(failures),
        "errors": "4",
        "skipped": "6",
    }
    failure = suite.find("testcase[@name='rule.fail[first]']/failure")
    assert SHOWN in failure.get("message")
    assert SHOWN in failure.text
    assert failure.text.endswith("interop check lib")


def test_junit_is_red_when_the_run_does_not_count():
    root = ElementTree.fromstring(to_junit(RunReport([], {}, {}, errors=["no GPU"])))
    assert root.get("errors") == "1"
    assert root.find(".//error").get("message") == "no GPU"


def test_each_annotation_is_one_command_that_decodes_to_the_finding():
    lines = "\n".join(github.annotation_lines(awkward_report())).splitlines()
    commands = [re.fullmatch(r"::(\w+) title=([^:,]*)::(.*)", line).groups() for line in lines]
    assert [level for level, _, _ in commands] == ["error", "error", "error", "warning", "notice"]
    _, title, message = commands[2]
    assert title.replace("%3A", ":").replace("%2C", ",") == f"fail rule.fail ({SUBJECT}, 2 cases)"
    assert SHOWN in message.replace("%0A", "\n").replace("%25", "%")


def report_of(*rows, level="MUST", **fields):
    records = [ReportRecord("lib", *row) for row in rows]
    clauses = {record.rule: Clause(level, "", "", "", "it does no harm") for record in records}
    return RunReport(records, clauses, {}, **fields)


def test_failures_come_first_and_a_warning_takes_one_line_unless_it_counts():
    rows = [
        ("a.mild", "one", "warn", "odd", "even"),
        ("b.bad", "one", "fail", "wrong"),
        ("c.dies", "one", "crash"),
    ]
    text = printed(report_of(*rows))
    assert re.findall(r"(?m)^[A-Z]{4,}", text) == ["CRASH", "FAIL", "WARN"]
    assert "WARN a.mild (lib, 1 case): odd\n" in text
    assert "even" not in text
    for full in (printed(report_of(*rows), verbose=True), printed(report_of(*rows, strict=True))):
        assert re.search("expected +even", full)
        assert re.search(r"clause +MUST, though only a warning here.*\n +leeway +it does no harm", full)


def test_only_findings_with_one_outcome_are_grouped():
    report = report_of(
        ("rule", "int8", "fail", "int8 is wrong", "1", "2"),
        ("rule", "float32", "fail", "float32 is wrong", "3", "4"),
        ("rule", "consumer/int8", "fail", "int8 is wrong"),
        ("rule", "leaks", "fail", "it leaks"),
        ("rule", "key", "fail", "it trips", "", "KeyError: 1"),
        ("rule", "key-2", "fail", "it trips", "", "KeyError: 2"),
        ("rule", "index", "fail", "it trips", "", "IndexError: 1"),
        ("rule", "size", "crash", "SIGABRT", "", "size 3 is bad"),
        ("rule", "size-2", "crash", "SIGABRT", "", "size 4 is bad"),
        ("rule", "free", "crash", "SIGABRT", "", "double free"),
    )
    assert [" ".join(group.cases) for group in report.groups()] == [
        *("size size-2", "free", "int8 float32", "consumer/int8", "leaks", "key key-2", "index")
    ]
    lines = printed(report).splitlines()
    row = next(number for number, line in enumerate(lines) if line.startswith("subject"))
    assert (lines[row].split()[-2:], lines[row + 1].split()[-2:]) == (["crash", "fail"], ["2", "5"])
    assert lines[-1] == "Failed: 7 findings"


def test_the_ten_annotations_go_to_the_worst_and_none_is_lost():
    warnings = [(f"a.{number}", "case", "warn") for number in range(12)]
    repeats = [("b.repeats", str(number), "fail", "x" * number) for number in range(12)]
    report = report_of(
        *warnings, *repeats, ("y.other", "case", "fail"), ("z.dies", "case", "crash"), strict=True
    )
    lines = github.annotation_lines(report)
    assert len(lines) == 10
    assert [line.split()[2] for line in lines[:4]] == ["z.dies", "b.repeats", "y.other", "b.repeats"]
    assert lines[-1].startswith("::error title=17 more::")
    assert lines[-1].count("%0A") == 16


def test_the_job_summary_renders_a_subjects_text_as_text():
    markdown = MarkdownIt().enable("table")
    html = markdown.render(github.job_summary(awkward_report()))
    page = ElementTree.fromstring(f"<body>{html}</body>")
    assert not {"script", "b", "i", "a"} & {element.tag for element in page.iter()}
    assert page.find(".//td").text == SUBJECT
    assert sum(SHOWN in code.text for code in page.iter("code")) == 5


def test_the_job_summary_stays_within_what_github_accepts():
    records = [ReportRecord("lib", f"rule.{number}", "case", "fail", "é" * 20_000) for number in range(40)]
    clauses = {record.rule: Clause("MUST", "", "", "") for record in records}
    summary = github.job_summary(RunReport(records, clauses, {}))
    assert len(summary.encode()) < 2**20
    assert "Failed: 40 findings" in summary
    assert "The log has the other findings" in summary
