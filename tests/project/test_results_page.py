"""tools/results_page.py turns stored reports into the tables of docs/results.md."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conformance.matrix.results import Matrix, Trial
from conformance.reports.json_report import to_json
from conformance.reports.run_report import Clause, ReportRecord, RunReport

from support.isolation import ROOT

BLOCK = re.compile(r"<!-- begin (\S+) -->\n(.*?)<!-- end -->", re.DOTALL)
CUDA = {"driver": 13020, "devices": ["Some GPU"]}
ON_BOTH = [
    ("lib", "a.passes", "plain", "pass"),
    ("lib", "a.passes", "odd", "unsupported"),
    ("lib", "a.skipped", "-", "skipped"),
    ("lib", "a.warns", "plain", "warn"),
    ("lib", "b.fails", "plain", "pass"),
    ("lib", "b.fails", "odd", "fail", "__dlpack__ sets no IS_COPIED | flag"),
    ("lib", "b.fails", "odder", "fail", "the same again"),
]
ON_THE_GPU = [("numba", "a.passes", "plain", "crash", "killed"), *ON_BOTH]
OUTSIDE = [
    ReportRecord("lib", "a.passes", "plain", "pass"),
    ReportRecord("lib", "a.warns", "plain", "xfail", known_as="warn"),
    ReportRecord("lib", "b.fails", "in", "xfail", "killed", known_as="crash", reason="It aborts"),
    ReportRecord("lib", "b.fails", "out", "xfail", "wrong", known_as="fail", reason="It rounds"),
    ReportRecord("lib", "b.fails", "out-again", "xfail", "wrong", known_as="fail", reason="It rounds"),
]
TRIALS = [
    ("A (CPU)", "b.take", "reversed", "wrong"),
    ("A (CPU)", "b.wrap", "reversed", "wrong"),
    ("C (GPU)", "b.take", "reversed", "wrong"),
    ("C (GPU)", "b.take", "stepped", "crashed"),
    ("C (GPU)", "b.take", "read-only", "read-only lost"),
    ("C (GPU)", "interop.to_b", "reversed", "copied"),
]


def report(rows, cuda=None, **fields):
    versions = {"array-interop": "9.9", "lib": "1.0", "numba": "0.1", "numba-cuda": "0.2"}
    environment = {"python": "3.99", "versions": versions, "cuda": cuda, "edition": 1, "gates_worked": 7}
    records = [row if isinstance(row, ReportRecord) else ReportRecord(*row) for row in rows]
    clauses = {record.rule: Clause("MUST", "", "", "") for record in records}
    return to_json(RunReport(records, clauses, environment, **fields))


def matrix():
    trials = [Trial(source, "B", *rest, "", "") for source, *rest in TRIALS]
    return Matrix({}, ["A (CPU)", "C (GPU)"], ["B"], trials).to_json()


@pytest.fixture
def page(tmp_path):
    return Path(shutil.copy(ROOT / "docs/results.md", tmp_path))


def regenerate(page, *documents, outside=None):
    def saved(name, document):
        page.with_name(f"{name}.json").write_text(document)
        return page.with_name(f"{name}.json")

    command = [sys.executable, ROOT / "tools/results_page.py", "--page", page]
    command += [saved(index, document) for index, document in enumerate(documents)]
    command += ["--outside", saved("outside", outside)] if outside else []
    return subprocess.run(command, capture_output=True, text=True)


def rows_of(block):
    return [line for line in block.splitlines() if line.startswith("| ")][1:]


def test_every_table_is_rewritten_and_the_prose_is_kept(page):
    before = page.read_text()
    outside = report(OUTSIDE, baseline="known.toml")
    done = regenerate(page, matrix(), report(ON_THE_GPU, CUDA), report(ON_BOTH), outside=outside)
    assert done.returncode == 0, done.stderr
    blocks = dict(BLOCK.findall(page.read_text()))
    failure = r"| lib | `b.fails` | `odd` | \_\_dlpack\_\_ sets no IS_COPIED \| flag |"
    assert {name: rows_of(block) for name, block in blocks.items()} == {
        "without-gpu": ["| lib | 1.0 | 1 | 1 | 1 |"],
        "with-gpu": ["| numba | 0.2 | 0 | 1 | 0 |", "| lib | 1.0 | 1 | 1 | 1 |"],
        "outside": ["| lib | 1.0 | 1 | 1 | 1 |"],
        "without-gpu-failures": [failure],
        "with-gpu-failures": ["| numba | `a.passes` | `plain` | **crash**: killed |", failure],
        "outside-failures": [
            "| lib | `b.fails` | `in` | **crash**: It aborts |",
            "| lib | `b.fails` | `out` | It rounds |",
        ],
        "matrix-outcomes": [
            "| The frameworks' own | 5 | 1 | 3 | 0 | 1 | 0 | 0 | 0 |",
            "| `interop.to_*` | 1 | 0 | 0 | 0 | 0 | 0 | 1 | 0 |",
        ],
        "matrix-faults": [
            "| crashed | stepped | C (GPU): `b.take` |",
            "| wrong | reversed | A (CPU): `b.take`, `b.wrap`; C (GPU): `b.take` |",
        ],
    }
    assert "CUDA 13.2, on Some GPU" in blocks["with-gpu"] and "7 checks" in blocks["with-gpu"]
    assert BLOCK.sub("", page.read_text()) == BLOCK.sub("", before)
    assert rows_of(BLOCK.sub("", before)) == [], "a table lies outside the generated blocks"


def test_one_file_rewrites_its_own_tables_and_no_others(page):
    before = dict(BLOCK.findall(page.read_text()))
    assert regenerate(page, report(ON_BOTH)).returncode == 0
    changed = [name for name, block in BLOCK.findall(page.read_text()) if block != before[name]]
    assert changed == ["without-gpu", "without-gpu-failures"]


@pytest.mark.parametrize(
    ("second", "complaint"),
    [
        (report(ON_BOTH), "as an earlier file does"),
        (report(ON_BOTH, CUDA, errors=["no stream gate worked"]), "does not count: no stream gate"),
        (report(OUTSIDE, CUDA, baseline="known.toml"), "--isolated"),
        ("{}", "not a report"),
    ],
    ids=["twice", "error", "baseline", "not a report"],
)
def test_inputs_that_would_mislead_are_refused(page, second, complaint):
    before = page.read_text()
    done = regenerate(page, report(ON_BOTH), second, matrix())
    assert (done.returncode, page.read_text()) == (2, before)
    assert complaint in done.stderr
