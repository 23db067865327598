"""`interop check`, run as a user runs it."""

import contextlib
import json
import os
import platform
import pty
import re
import signal
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import interop
from conformance.ci.baseline import Baseline
from conformance.cli import main
from interop import driver

from support.project import (
    ABORTS_ON_INT8,
    FORGETS_FORTRAN_ORDER,
    FORGETS_STEPS,
    HANGS_ON_INT8,
    Project,
    clean_environment,
    having,
)

QUICK = ("lib.py:make", "--select", "ai.attribute", "--select", "ai.strides")


def test_numpy_is_green_in_every_report(tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    project = Project(tmp_path)
    done = project.check("numpy", "--junit", "out/junit.xml", "--html", "out/page.html")
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[-1].startswith("Passed")
    assert len(done.stdout.splitlines()) <= 30
    assert done.stdout.startswith(
        f"numpy {np.__version__}, Python {platform.python_version()}, array-interop {interop.__version__}"
    )
    assert "\x1b" not in done.stdout + done.stderr
    jsonschema.validate(
        done.report, json.loads((files("conformance.reports") / "report.schema.json").read_text())
    )
    assert len({result["rule"] for result in having(done.report, "pass")}) >= 30
    junit = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures")) == (str(len(done.report["results"])), "0")
    assert "Passed" in project.read("out/page.html")


def test_every_snippet_reproduces_its_finding_whatever_the_project_says(tmp_path):
    project = Project(tmp_path, FORGETS_STEPS, ABORTS_ON_INT8, "if values.dtype == 'bool': time.sleep(600)")
    project.write("my take.py", "import numpy\ndef take(obj): return numpy.asarray(obj).T")
    consumer = ("--consumer", "my take.py:take", "--select", "ai.import.values")
    done = project.check(*QUICK, *consumer, "--timeout", "2", "--update-baseline")
    project.write("pyproject.toml", "[tool.interop]\nignore = ['ai.']")
    findings = {(each["subject"], each["known_as"]): each for each in having(done.report, "xfail")}
    assert {("lib:make", "fail"), ("lib:make", "crash"), ("lib:make", "timeout")} <= set(findings)
    assert ("my take:take", "fail") in findings
    for finding in findings.values():
        again = project.run("sh", "-c", finding["reproduce"] + " --json again.json")
        assert again.returncode == 1, finding["reproduce"]
        repeated = having(json.loads(project.read("again.json")), finding["known_as"])
        assert (finding["rule"], finding["case"]) in {(each["rule"], each["case"]) for each in repeated}


def test_the_snippets_of_a_real_library_reproduce(tmp_path):
    library = pytest.importorskip("torch").__name__
    project = Project(tmp_path)
    done = project.check(library, "--select", "dlpack.strides", "--select", "dlpack.values")
    findings = {each["status"]: each for each in reversed(having(done.report, "fail", "crash", "warn"))}
    assert findings
    for finding in findings.values():
        assert f"reproduce  {finding['reproduce']}\n" in done.stdout
        again = project.run("sh", "-c", finding["reproduce"])
        assert again.returncode == 1
        assert f"{finding['status'].upper()} {finding['rule']} ({library}, 1 case)" in again.stdout


def test_the_life_of_a_baseline(tmp_path):
    project = Project(tmp_path, FORGETS_STEPS)
    project.write(
        "pyproject.toml",
        "[tool.interop]\ntargets = ['lib.py:make']\nselect = ['ai.strides']\n"
        "cases = ['float32', 'fortran', 'stepped']",
    )
    red = project.check()
    (old,) = having(red.report, "fail")
    assert red.returncode == 1

    assert project.check("--update-baseline").returncode == 0
    baseline = project.read("interop-baseline.toml").replace('reason = ""', 'reason = "next release"  # mine')
    project.write("interop-baseline.toml", baseline)
    (tmp_path / "docs").mkdir()
    green = project.check("--strict", cwd="docs")
    assert green.returncode == 0
    assert {each["reason"] for each in having(green.report, "xfail")} == {"next release"}

    project.plant(FORGETS_STEPS, FORGETS_FORTRAN_ORDER)
    red_again = project.check()
    assert red_again.returncode == 1
    assert (old["rule"], "fortran") in {
        (each["rule"], each["case"]) for each in having(red_again.report, "fail")
    }

    project.plant()
    fixed = project.check()
    assert fixed.returncode == 0
    assert {key: old[key] for key in ("subject", "rule", "case")} in fixed.report["stale"]
    assert f"STALE {old['rule']}" in fixed.stdout
    assert project.read("interop-baseline.toml") == baseline

    project.check("--update-baseline")
    assert Baseline.read(tmp_path / "interop-baseline.toml").known == {}


def test_a_fault_that_is_fixed_by_a_refusal_goes_stale_too(tmp_path):
    project = Project(tmp_path, FORGETS_STEPS)
    project.check(*QUICK, "--update-baseline")
    refusal = "if values.strides == (64, 8): raise ValueError('no steps')\n    return Array(values)"
    project.write("lib.py", project.read("lib.py").replace("return Array(values)", refusal))
    assert [entry["case"] for entry in project.check(*QUICK).report["stale"]] == ["stepped"]


@pytest.mark.skipif(driver.available(), reason="needs a machine with no GPU")
def test_the_entries_of_a_gpu_survive_an_update_without_one(tmp_path):
    project = Project(tmp_path)
    entry = "[[known]]\nsubject = 'interop'\nrule = '{}'\nstatus = 'fail'\ncases = ['{}']\n"
    listed = [
        ("dlpack.flags.is-copied", "cuda/float32"),
        ("dlpack.capsule.rename", "consumer/cuda/versioned"),
    ]
    path = project.write("known.toml", "format = 1\n" + "".join(entry.format(*each) for each in listed))
    done = project.check(
        "interop",
        "--select",
        "dlpack.flags",
        "--select",
        "dlpack.capsule.rename",
        "--baseline",
        "known.toml",
        "--update-baseline",
    )
    assert done.report["stale"] == []
    assert set(listed) <= {(key.rule, key.case) for key in Baseline.read(path).known}


def test_strict_turns_warnings_red(tmp_path):
    project = Project(tmp_path)
    assert having(project.check("numpy", "--select", "dlpack.data.empty").report, "warn")
    project.write("pyproject.toml", "[tool.interop]\nstrict = true\nselect = 'dlpack.data.empty'")
    assert project.check("numpy").returncode == 1
    assert project.check("numpy", "--no-strict").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chek", "did you mean 'check'"),
        ("check nunpy", "did you mean 'numpy'"),
        ("check lib.py:maek", "did you mean 'make'"),
        ("check libb.py:make", "did you mean 'lib.py'"),
        ("check numpy --select dlpak", "did you mean 'dlpack'"),
        ("check numpy --protocol dlpak", "did you mean 'dlpack'"),
        ("check numpy --case reversde", "did you mean 'reversed'"),
        ("check numpy --select ai. --ignore ai.", "nothing to check"),
        ("check numpy --timeout 0", "timeout: expected a number of seconds above 0"),
        ("check numpy --edition 99", "upgrade array-interop"),
        ("check numpy --baseline absent.toml", "there is no baseline absent.toml"),
        ("check numpy --json .", "it is a folder"),
        ("check numpy --json lib.py/report.json", "is not a folder"),
        ("check numpy --update-baseline --json interop-baseline.toml", "named for two purposes"),
        ("check lib.py:make --protocol cuda-stream", "nothing was checked"),
        ("check lib.py:make refuses.py:make", "nothing was checked for refuses.py:make: .*ZeroDivisionError"),
        ("check lib.py:make other/lib.py:make --select ai.dict", "both named lib:make"),
        ("check broken.py:make", 'broken.py", line 2, in <module>\n    import absent_library'),
        ("explain dlpack.flags.iscopied", "the nearest is 'dlpack.flags.is-copied'"),
        ("inspect lib.py:make --case fortan", "the nearest is 'fortran'"),
        ("matrix tourch", "did you mean 'torch'"),
        ("matrix numpy", "needs two frameworks"),
        ("show lib.py", "not a report of this tool"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(tmp_path, monkeypatch, capsys, arguments, message):
    project = Project(tmp_path)
    project.write("other/lib.py", project.read("lib.py"))
    project.write("refuses.py", "def make(values): 1 / 0")
    project.write("broken.py", "size = 1\nimport absent_library")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    assert main(arguments.split()) == 2
    errors = capsys.readouterr().err
    assert re.search(message, errors), errors
    assert "conformance/" not in errors


@pytest.mark.parametrize(
    "arguments",
    [
        "check lib.py:make --json lib.py",
        "check lib:make --junit ./lib.py",
        "check numpy --html link.html",
        "check numpy --json pyproject.toml",
        "check numpy --json kernel.CU",
        "check numpy --config settings --json settings",
        "check numpy --update-baseline --baseline __init__.py",
        "matrix --json lib.py",
    ],
)
def test_no_report_replaces_a_source_file(tmp_path, monkeypatch, capsys, arguments):
    project = Project(tmp_path)
    for name, text in {
        "pyproject.toml": "",
        "kernel.CU": "",
        "settings": "[tool.interop]",
        "__init__.py": "",
    }.items():
        project.write(name, text)
    (tmp_path / "link.html").symlink_to("lib.py")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    assert re.search("it is a source file|named for two purposes", capsys.readouterr().err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_name_that_is_not_utf_8_is_kept_out_of_the_baseline_but_not_out_of_the_reports(tmp_path):
    project = Project(tmp_path)
    project.write("odd.py", r"import conformance; S = conformance.Subject('caf\udce9', make=lambda v: v)")
    reports = ("--html", "page.html", "--junit", "junit.xml")
    done = project.check("odd.py:S", "--select", "ai.shape", "--case", "int8", "--update-baseline", *reports)
    assert done.returncode == 2
    assert r"the name 'caf\udce9', which cannot be encoded" in done.stderr
    assert r"caf\udce9" in project.read("page.html")
    assert not (tmp_path / "interop-baseline.toml").exists()


def test_requiring_cuda_without_a_gpu_is_an_error_and_writes_no_baseline(tmp_path):
    done = Project(tmp_path).check("numpy", "--require", "cuda", "--update-baseline", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == done.report["exit_code"] == 2
    assert "there is no GPU" in done.stderr
    assert not (tmp_path / "interop-baseline.toml").exists()


@pytest.mark.gpu
def test_requiring_cuda_takes_a_stream_gate_that_worked(tmp_path):
    project = Project(tmp_path)
    ungated = project.check("interop", "--require", "cuda", "--select", "dlpack.methods")
    assert ungated.returncode == 2
    assert "no stream gate worked" in ungated.stderr
    gated = project.check("interop", "--require", "cuda", "--select", "dlpack.stream.order")
    assert gated.returncode == 0, gated.stdout
    assert gated.report["environment"]["gates_worked"] > 0


@pytest.mark.parametrize(
    ("package", "flags"), [("tomlkit", ["--update-baseline"]), ("hypothesis", ["--explore", "1"])]
)
def test_a_missing_extra_gets_its_install_command_and_costs_nothing_else(tmp_path, package, flags):
    project = Project(tmp_path, FORGETS_STEPS)
    project.check(*QUICK, "--update-baseline")
    project.write(f"hidden/{package}.py", f"raise ModuleNotFoundError(name={package!r})")
    path = os.pathsep.join(filter(None, ["hidden", os.environ.get("PYTHONPATH")]))
    done = project.interop("check", *QUICK, *flags, PYTHONPATH=path)
    assert done.returncode == 2
    assert f"pip install {package}" in done.stderr
    assert project.interop("check", *QUICK, PYTHONPATH=path).returncode == 0


def test_on_github_actions_only_our_own_commands_are_live(tmp_path):
    forger = "if values.dtype == 'int8': os.write(2, b'::error::forged\\n::error::forged'); os.abort()"
    project = Project(tmp_path, forger)
    project.write("summary.md", "An earlier step.\n")
    done = project.check(*QUICK, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY="summary.md")
    stop, _, rest = done.stdout.partition("\n")
    inert, resumed, live = rest.partition(f"::{stop.removeprefix('::stop-commands::')}::\n")
    assert resumed
    assert "::error::forged" in inert
    assert live.startswith("::error title=crash ")
    assert all(line.startswith(("::error title=", "::warning title=")) for line in live.splitlines())
    assert project.read("summary.md").startswith("An earlier step.\n## interop check")


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_and_progress_unless_it_says_no(tmp_path, environment, coloured):
    Project(tmp_path, FORGETS_STEPS)
    ours, theirs = pty.openpty()
    environment = clean_environment(TERM="xterm", **environment)
    command = [sys.executable, "-m", "conformance", "check", *QUICK]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # Linux ends a pty with EIO.
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    assert b"FAIL" in output
    assert (b"\x1b[" in output) == coloured
    assert ("━".encode() in output) == coloured


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("targets", [["lib.py:make"], ["lib.py:make", "twin.py:make"]])
def test_ctrl_c_leaves_no_worker_behind(tmp_path, targets):
    project = Project(
        tmp_path, "if values.dtype == 'int8': open(f'{os.getpid()}.pid', 'w').close()", HANGS_ON_INT8
    )
    project.write("twin.py", project.read("lib.py"))
    with subprocess.Popen(
        [sys.executable, "-m", "conformance", "check", *targets, "--timeout", "500", "--jobs", "2"],
        cwd=tmp_path,
        env=clean_environment(),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == len(targets))
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert b"Traceback" not in errors
    wait_until(lambda: not any(is_running(path.stem) for path in tmp_path.glob("*.pid")))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "takes no plain array .*needs 3 axes.* `accepts`"),
        (("--edition", "1"), "edition 1 has no rules for the buffer protocol, so try edition"),
        (("--edition", "1", "--protocol", "buffer"), "all newer than edition 1"),
    ],
)
def test_a_buffer_kernel_on_which_nothing_is_checked_is_told_the_cause(tmp_path, flags, message):
    project = Project(tmp_path)
    project.write("kernel.py", "def take(obj):\n    memoryview(obj)\n    raise ValueError('needs 3 axes')")
    done = project.interop("check", "--consumer", "kernel.py:take", *flags)
    assert done.returncode == 2
    assert re.search(message, done.stderr)
