"""Green means checked: a run says how much it covered, and does not count if it compared no value."""

import re
from xml.etree import ElementTree

import pytest

from conformance.registry import RULES
from conformance.reports.coverage import closing_lines
from conformance.reports.run_report import ReportRecord, RunReport

from support.project import Project, having

TARGETS = """\
import numpy as np
import conformance
from lib import make

def launch(obj):
    np.from_dlpack(obj)

class Opaque:
    def __init__(self, obj):
        self.array = np.from_dlpack(obj)

VOID = conformance.Subject("void", make=make, consumers={"dlpack": launch})
READABLE = conformance.Subject("readable", consumers={"dlpack": Opaque}, read=lambda each: each.array)

def fixed():
    return make(np.arange(3.0))
"""
FEW = (
    "dlpack.import.values",
    "dlpack.import.propagate",
    "dlpack.import.no-protocol",
    "ai.shape",
    "ai.values",
)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("targets.py", TARGETS)
    project.write("pyproject.toml", f"[tool.interop]\nselect = {[*FEW, 'dlpack.stream']}")
    return project


@pytest.mark.parametrize(
    "target", ["--consumer targets.py:launch", "--consumer targets.py:Opaque", "targets.py:VOID"]
)
def test_a_target_whose_values_are_never_seen_does_not_count(project, target):
    done = project.check(*target.split(), "--update-baseline")
    assert having(done.report, "pass")
    assert done.returncode == 2
    assert re.search(f"no value could be checked for {target.split()[-1]}: .*`read`.*sums", done.stderr)
    assert not (project.folder / "interop-baseline.toml").exists()


@pytest.mark.parametrize("target", ["targets.py:READABLE", "targets.py:fixed"])
def test_a_target_that_is_read_or_has_no_known_values_counts(project, target):
    assert project.check(target).returncode == 0


@pytest.mark.parametrize("arguments", ["consumer='targets.py:launch'", "'targets.py:VOID'"])
def test_the_decorator_fails_on_such_a_target_too(project, arguments):
    project.write(
        "test_it.py", f"import conformance\n@conformance.parametrize({arguments})\ndef test(check): check()"
    )
    done = project.pytest("-k", "ai.shape")
    assert done.returncode == 1
    assert "no value could be checked" in done.stdout


def test_every_report_says_what_ran_and_that_there_was_no_gpu(project):
    outputs = ("--junit", "junit.xml", "--html", "page.html")
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
    done = project.check("numpy", *outputs, CUDA_VISIBLE_DEVICES="", **github)
    ran = {result["rule"] for result in having(done.report, "pass", "warn")}
    texts = [
        done.stdout,
        project.read("summary.md"),
        project.read("page.html"),
        ElementTree.parse(project.folder / "junit.xml").findtext("testsuite/system-out"),
        "\n".join(done.report["coverage"]),
        project.interop("show", "report.json").stdout,
    ]
    for text in texts:
        rest = text.partition(f"{len(ran)} of {len(RULES)} rules ran\n")[2].partition("There is no GPU")
        assert rest[1]
        idle = re.findall(r"(?m)^  (\d+) ", rest[0]) + re.findall(r"^, so (\d+) more", rest[2])
        assert len(ran) + sum(map(int, idle)) == len(RULES)


def test_the_rules_that_lack_a_gpu_are_counted_however_few():
    records = [ReportRecord("lib", f"{why}{n}", "-", "skipped", why) for why in "abcde" for n in range(2)]
    records.append(ReportRecord("lib", "order", "-", "skipped", "needs a GPU"))
    assert "no GPU, so 1 more rule could not" in closing_lines(RunReport(records, {}, {"cuda": None}))[-1]
    assert "GPU" not in "".join(closing_lines(RunReport(records[:-1], {}, {"cuda": {"devices": ["one"]}})))
