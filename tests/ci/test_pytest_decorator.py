"""`conformance.parametrize`, in a pytest run of its own."""

import re
from xml.etree import ElementTree

import pytest

from conformance.ci.baseline import Baseline
from conformance.engine.options import Options

from support.project import ABORTS_ON_INT8, FORGETS_FORTRAN_ORDER, FORGETS_STEPS, Project, having

TEST_FILE = """\
import conformance
import lib

{definitions}

@conformance.parametrize({arguments})
def test_protocols(check):
    check()
"""


def run_tests(project, arguments, *flags, definitions="", **environment):
    """Runs the decorated test, and gives the process with `tests`: each rule's outcome and message."""
    project.write("test_lib.py", TEST_FILE.format(arguments=arguments, definitions=definitions))
    done = project.pytest("--junitxml=junit.xml", *flags, **environment)
    done.tests = {}
    for case in ElementTree.parse(project.folder / "junit.xml").iter("testcase"):
        verdicts = [(each.get("type", each.tag), each.get("message")) for each in case]
        done.tests[case.get("name").removeprefix("test_protocols[").removesuffix("]")] = [
            *verdicts,
            ("pass", ""),
        ][0]
    return done


def rules(done, outcome):
    return {rule: message for rule, (found, message) in done.tests.items() if found == outcome}


def test_there_is_one_test_a_rule_and_they_share_a_worker(tmp_path):
    project = Project(tmp_path)
    project.write("counted.py", "from lib import make\nopen('imports', 'a').write('x')")
    done = run_tests(project, "'counted.py:make'")
    assert done.returncode == 0, done.stdout
    assert list(done.tests) == Options().rules()
    assert rules(done, "pass")
    assert all(
        re.match(r"(skipped|unsupported): \w", reason) for reason in rules(done, "pytest.skip").values()
    )
    under_pytest = project.read("imports")
    report = project.check("counted.py:make").report
    assert set(rules(done, "pass")) == {result["rule"] for result in having(report, "pass", "warn")}
    assert project.read("imports") == under_pytest * 2


def test_a_crash_is_one_failed_test_whose_snippet_fails_again(tmp_path):
    project = Project(tmp_path, ABORTS_ON_INT8)
    done = run_tests(project, "lib.make, protocols='array-interface'")
    (message,) = rules(done, "failure").values()
    assert "SIGABRT" in message
    assert rules(done, "pass")
    again = project.run("sh", "-c", re.search(r"reproduce +(.*)", done.stdout)[1])
    assert "1 failed in" in again.stdout


def test_a_crash_fails_a_test_that_depends_on_it_if_its_own_is_deselected(tmp_path):
    project = Project(tmp_path, ABORTS_ON_INT8)
    done = run_tests(project, "lib.make, protocols='array-interface'", "-k", "ai.shape")
    (message,) = rules(done, "failure").values()
    assert "CRASH ai.attribute.hasattr" in message


def test_it_works_with_k_and_xdist(tmp_path):
    pytest.importorskip("xdist")
    project = Project(tmp_path, FORGETS_STEPS)
    serial = run_tests(project, "lib.make", "-k", "[ai.s")
    assert set(serial.tests) == set(Options(select="ai.s").rules())
    assert len(rules(serial, "failure")) == 1
    assert run_tests(project, "lib.make", "-k", "[ai.s", "-n", "2").tests == serial.tests


@pytest.mark.parametrize(
    ("definitions", "target"),
    [
        ("", "lambda values: lib.Array(values)"),
        ("def make(values): return lib.make(values)", "make"),
        ("class Mine(lib.Array): pass", "Mine"),
        ("SUBJECT = conformance.Subject('mine', make=lambda values: lib.Array(values))", "SUBJECT"),
    ],
)
def test_a_target_may_be_defined_in_the_test_module(tmp_path, definitions, target):
    project = Project(tmp_path, FORGETS_STEPS)
    done = run_tests(
        project,
        f"{target}, select='ai.strides'",
        "--import-mode=importlib",
        definitions=definitions,
        PYTHONPATH=".",
    )
    (message,) = rules(done, "failure").values()
    assert "stepped" in message


def test_a_target_that_cannot_travel_is_told_how_to_be_named(tmp_path):
    definitions = "import threading\ndef closure(lock): return lambda values: lock and lib.Array(values)"
    done = run_tests(
        Project(tmp_path), "closure(threading.Lock()), select='ai.dict'", definitions=definitions
    )
    assert done.returncode == 1
    assert "define it at the top level of a file" in done.stdout


def test_the_commands_baseline_and_settings_serve_pytest(tmp_path):
    project = Project(tmp_path, FORGETS_STEPS)
    project.write("pyproject.toml", "[tool.interop]\ntargets = 'lib.py:make'\nselect = 'ai.strides'")
    project.check("--update-baseline")
    project.write("interop-baseline.toml", project.read("interop-baseline.toml").replace('""', '"soon"'))
    for arguments in ("", "lib.make"):
        done = run_tests(project, arguments)
        assert done.returncode == 0
        assert list(rules(done, "pytest.xfail").values()) == ["soon"]

    project.plant(FORGETS_STEPS, FORGETS_FORTRAN_ORDER)
    assert "fortran" in "".join(rules(run_tests(project, ""), "failure").values())

    project.plant()
    fixed = run_tests(project, "", "-W", "error")
    assert fixed.returncode == 0
    assert "stale in interop-baseline.toml" in fixed.stdout


def test_a_subject_that_the_baseline_does_not_guard_gets_one_warning_and_never_an_error(tmp_path):
    project, note = Project(tmp_path), "ConformanceWarning: The baseline records no support for"
    project.write("renamed.py", "import lib\ndef build(values): return lib.make(values)")
    old, new = (f"{target}, select='ai.dict'" for target in ("lib.make", "'renamed.py:build'"))
    assert note not in run_tests(project, old, INTEROP_UPDATE_BASELINE="1").stdout
    assert note not in run_tests(project, old).stdout
    for text in (project.read("interop-baseline.toml"), "format = 1"):
        project.write("interop-baseline.toml", text)
        done = run_tests(project, new, "-W", "error")
        assert done.returncode == 0
        assert f"{note} renamed:build" in done.stdout
        assert " 1 warning " in done.stdout


def test_parallel_tests_can_write_the_baseline_of_a_lambda(tmp_path):
    pytest.importorskip("xdist")
    project = Project(tmp_path, FORGETS_STEPS, ABORTS_ON_INT8)
    arguments = "lambda values: lib.make(values), select=['ai.attribute', 'ai.strides']"
    assert run_tests(project, arguments, "-n", "2", INTEROP_UPDATE_BASELINE="1").returncode == 0
    assert {key.case for key in Baseline.read(tmp_path / "interop-baseline.toml").known} == {
        "int8",
        "stepped",
    }
    assert len(rules(run_tests(project, arguments), "pytest.xfail")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lambda values: 1 / 0, select='ai.dict'", "nothing was checked: .*ZeroDivisionError"),
        ("'numpy', require='cuda', select='ai.dict'", "there is no GPU"),
        ("'nunpy'", "did you mean 'numpy'"),
        ("'numpy', strikt=True", "did you mean 'strict'"),
    ],
)
def test_a_decorator_that_is_set_up_wrongly_is_never_green(tmp_path, arguments, message):
    done = run_tests(Project(tmp_path), arguments, CUDA_VISIBLE_DEVICES="")
    assert done.returncode in (1, 2)
    assert re.search(message, done.stdout)
