"""explain, rules, inspect and doctor."""

import re
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from conformance.ci.settings import PARSERS
from conformance.cli import main
from conformance.cli.arguments import build_parsers
from conformance.registry import RULES, UNOBSERVABLE

from support.project import Project

DOCS = Path(__file__).parents[2] / "docs"


def words(text):
    return " ".join(text.split())


def test_explain_gives_the_text_of_every_rule(capsys):
    for rule in RULES.values():
        assert main(["explain", rule.id]) == 0
        printed = words(capsys.readouterr().out)
        assert all(words(text) in printed for text in (rule.level, rule.summary, rule.source, rule.fix))
    for rule, reason in UNOBSERVABLE.items():
        assert main(["explain", rule]) == 0
        assert words(reason) in words(capsys.readouterr().out)


def test_rules_lists_one_rule_a_line(capsys):
    assert main(["rules", "--protocol", "cuda-stream"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()[:-2]]
    assert listed == [rule.id for rule in RULES.values() if rule.protocol == "cuda-stream"]


def test_the_rule_reference_is_current(capsys):
    main(["rules", "--markdown"])
    stored = (DOCS / "rules.md").read_text(encoding="utf-8")
    assert stored == capsys.readouterr().out, "run: interop rules --markdown > docs/rules.md"


def test_the_rule_reference_renders_names_with_underscores_as_they_are(capsys):
    main(["rules", "--markdown"])
    html = MarkdownIt().render(capsys.readouterr().out)
    assert set(re.findall("<(?:strong|em)>(.*?)</", html)) == {rule.level for rule in RULES.values()}


def test_the_manual_has_every_flag_and_setting():
    manual = (DOCS / "command.md").read_text(encoding="utf-8")
    for command, parser in build_parsers().items():
        assert f"interop {command}" in manual
        for flag in set(re.findall(r"--[a-z-]+", parser.format_usage())):
            assert re.search(f"{flag}[^a-z-]", manual), flag
    assert all(f"`{setting}`" in manual for setting in PARSERS)


def test_inspect_shows_the_raw_fields_of_the_chosen_case(tmp_path):
    done = Project(tmp_path).interop("inspect", "numpy", "--case", "fortran")
    assert done.returncode == 0
    dlpack, _, interface = words(done.stdout).partition("array-interface")
    assert "strides (1, 3)" in dlpack
    assert "strides (4, 12)" in interface


def test_inspect_gives_a_stream_to_a_make_that_requires_one(tmp_path):
    project = Project(tmp_path)
    project.write("lib.py", "def make(values, *, stream):\n    return values\n")
    done = project.interop("inspect", "lib.py:make", "--case", "fortran")
    assert done.returncode == 0, done.stdout
    assert "strides (4, 12)" in words(done.stdout)


def test_inspect_survives_a_crash(tmp_path):
    done = Project(tmp_path, "os.abort()").interop("inspect", "lib.py:make")
    assert done.returncode == 1
    assert "SIGABRT" in done.stdout


def test_doctor_reports_this_machine_and_this_project(tmp_path):
    project = Project(tmp_path)
    project.write("pyproject.toml", "[tool.interop]\ntargets = ['lib.py:make']")
    project.write("hidden/torch.py", "import os; os.abort()")
    project.write("hidden/jax.py", "raise ImportError('half installed')")
    done = project.interop("doctor", CUDA_VISIBLE_DEVICES="", PYTHONPATH="hidden")
    assert done.returncode == 0
    printed = words(done.stdout)
    assert f"numpy {np.__version__}" in printed
    assert "torch does not work: Crashed: the process was killed by SIGABRT" in printed
    assert "jax does not work: ImportError: half installed" in printed
    assert "driver unavailable" in printed
    assert "targets lib.py:make" in printed


@pytest.mark.gpu
def test_doctor_tries_the_stream_gate(tmp_path):
    assert "stream gate works" in words(Project(tmp_path).interop("doctor").stdout)
