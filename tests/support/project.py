"""A user's project with a small array library, in which a test can plant faults."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

LIBRARY = """\
import os
import time


class Array:
    def __init__(self, values):
        self.values = values

    @property
    def __array_interface__(self):
        values = self.values
        interface = dict(values.__array_interface__)
{faults}
        return interface


def make(values):
    return Array(values)
"""

FORGETS_FORTRAN_ORDER = "if values.ndim == 2 and values.flags.f_contiguous: interface['strides'] = None"
FORGETS_STEPS = "if values.strides == (64, 8): interface['strides'] = None"
ABORTS_ON_INT8 = "if values.dtype == 'int8': os.abort()"
HANGS_ON_INT8 = "if values.dtype == 'int8': time.sleep(600)"

# What would make a run behave as it does on one particular machine or CI service.
_LOCAL = ("GITHUB_", "PYTEST_", "INTEROP_", "NO_COLOR", "FORCE_COLOR", "TTY_", "COLUMNS")


def clean_environment(**extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_LOCAL)}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**inherited, "PATH": path, "PYTHONDONTWRITEBYTECODE": "1", **extra}


class Project:
    def __init__(self, folder, *faults):
        self.folder = folder
        self.plant(*faults)

    def plant(self, *faults):
        self.write("lib.py", LIBRARY.format(faults="\n".join(f"        {fault}" for fault in faults)))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def run(self, *command, cwd=".", **environment):
        return subprocess.run(
            command,
            cwd=self.folder / cwd,
            env=clean_environment(**environment),
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )

    def interop(self, *arguments, **keywords):
        return self.run(sys.executable, "-P", "-m", "conformance", *arguments, **keywords)

    def pytest(self, *arguments, **keywords):
        return self.run(
            sys.executable,
            "-P",
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "-p",
            "no:hypothesispytest",
            "-ra",
            *arguments,
            **keywords,
        )

    def check(self, *arguments, **keywords):
        """Runs `interop check`, and gives the finished process with the JSON report as `report`."""
        path = self.folder / "report.json"
        path.unlink(missing_ok=True)
        done = self.interop("check", *arguments, "--json", str(path), **keywords)
        assert path.exists(), done.stderr
        done.report = json.loads(path.read_bytes())
        return done


def having(report, *statuses):
    return [result for result in report["results"] if result["status"] in statuses]
