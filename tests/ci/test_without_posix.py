"""With no fcntl and no resource, as on Windows, whatever needs a worker says so in one line."""

import shutil
import sys

import pytest

from support.isolation import TESTS
from support.project import Project

MESSAGE = "the conformance suite needs a POSIX system, such as Linux, for its worker processes"
COMMAND = "from conformance.cli import main; sys.exit(main())"


def run_without_posix(folder, program, *arguments, hidden=("fcntl", "resource")):
    hide = f"import sys; sys.modules.update(dict.fromkeys({hidden!r}))"
    return Project(folder).run(sys.executable, "-P", "-c", f"{hide}\n{program}", *arguments)


@pytest.mark.parametrize(
    "command",
    ["check", "check numpy --update-baseline --explore 2", "inspect numpy", "matrix", "doctor"],
)
def test_a_command_that_needs_a_worker_says_so(tmp_path, command):
    done = run_without_posix(tmp_path, COMMAND, *command.split())
    assert (done.returncode, done.stdout, done.stderr) == (2, "", f"interop: error: {MESSAGE}\n")


@pytest.mark.parametrize("module", ["fcntl", "resource"])
def test_either_module_is_needed(tmp_path, module):
    done = run_without_posix(tmp_path, COMMAND, "check", "numpy", hidden=(module,))
    assert (done.returncode, done.stderr) == (2, f"interop: error: {MESSAGE}\n")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("--help", "usage: interop"),
        ("check --help", "--update-baseline"),
        ("--version", "array-interop"),
        ("rules", "dlpack.flags.is-copied"),
        ("explain dlpack.flags.is-copied", "IS_COPIED"),
    ],
)
def test_a_command_that_needs_no_worker_works(tmp_path, command, text):
    done = run_without_posix(tmp_path, COMMAND, *command.split())
    assert (done.returncode, done.stderr) == (0, "")
    assert text in done.stdout


def test_a_stored_report_can_be_shown_and_converted(tmp_path):
    shutil.copy(TESTS / "project/stored/report-1.json", tmp_path)
    done = run_without_posix(tmp_path, COMMAND, "show", "report-1.json", "--html", "page.html")
    assert (done.returncode, done.stderr) == (1, "")
    assert "Failed" in done.stdout
    assert "Failed" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("function", ["check", "parametrize"])
def test_the_functions_raise_a_usage_error(tmp_path, function):
    program = f"from conformance import UsageError, {function}\ntry: {function}('numpy')\n"
    done = run_without_posix(tmp_path, program + "except UsageError as error: print(error)")
    assert (done.stdout, done.stderr) == (f"{MESSAGE}\n", "")
