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


def test_the_job_summary_renders_a_subjects_text_as_text():
    markdown = MarkdownIt().enable("table")
    html = markdown.render(github.job_summary(awkward_report()))
    page = ElementTree.fromstring(f"<body>{html}</body>")
    assert not {"script", "b", "i", "a"} & {element.tag for element in page.iter()}
    assert page.find(".//td").text == SUBJECT
    assert sum(SHOWN in code.text for code in page.iter("code")) == 4


def test_the_job_summary_stays_within_what_github_accepts():
    records = [ReportRecord("lib", f"rule.{number}", "case", "fail", "é" * 20_000) for number in range(40)]
    clauses = {record.rule: Clause("MUST", "", "", "") for record in records}
    summary = github.job_summary(RunReport(records, clauses, {}))
    assert len(summary.encode()) < 2**20
    assert "Failed: 40 findings" in summary
    assert "The log has the other findings" in summary
