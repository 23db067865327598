"""Follows the README and docs/check-your-library.md with a library that is not built in."""

import re
import shutil

import pytest

from support.isolation import ROOT
from support.project import Project

README = (ROOT / "README.md").read_text(encoding="utf-8")
GUIDE = (ROOT / "docs" / "check-your-library.md").read_text(encoding="utf-8")

EXPORTS_AS_IF_COMPACT = """
import numpy
from ._array_object import Array

def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
    data = self._array
    data = numpy.lib.stride_tricks.as_strided(data, strides=numpy.empty(data.shape, data.dtype).strides)
    return data.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

Array.__dlpack__ = __dlpack__
"""


def block(language, containing, page=GUIDE):
    (found,) = (
        text for text in re.findall(f"```{language}\n(.*?)```", page, re.DOTALL) if containing in text
    )
    return found


@pytest.fixture
def project(tmp_path):
    pytest.importorskip("numpy", minversion="2.1")
    library = pytest.importorskip("array_api_strict")
    shutil.copytree(library.__path__[0], tmp_path / library.__name__, ignore=shutil.ignore_patterns("tests"))
    return Project(tmp_path)


def test_the_pytest_tests_pass_until_a_fault_is_planted(project):
    project.write("test_protocols.py", block("python", "# file: test_protocols.py", README))
    commands = re.sub(r"(?m)^pip install .*", "", block("sh", "INTEROP_UPDATE_BASELINE", README))
    green = project.run("sh", "-ec", commands)
    assert green.returncode == 0, green.stdout
    assert int(re.search(r"(\d+) passed", green.stdout.splitlines()[-1])[1]) >= 30

    with (project.folder / "array_api_strict" / "__init__.py").open("a") as source:
        source.write(EXPORTS_AS_IF_COMPACT)
    red = project.run("pytest", "test_protocols.py", "-k", "dlpack.strides.elements")
    assert red.returncode == 1
    shown = block("text", "FAIL").splitlines()
    assert shown[0].partition(",")[0] in red.stdout
    assert shown[-1].strip() in red.stdout
    assert re.search(r"^observed .*strides", red.stdout, re.MULTILINE)


def test_the_settings_let_a_bare_command_check_the_project(project):
    project.write(
        "pyproject.toml",
        block("toml", "[tool.interop]") + "select = 'dlpack.data.empty'\nstrict = true",
    )
    assert project.interop("check").returncode == 1
    assert project.run("sh", "-ec", block("sh", "--update-baseline")).returncode == 0
    workflow_step = re.search("run: (interop .*)", block("yaml", "runs-on"))[1]
    assert project.run("sh", "-ec", workflow_step).returncode == 0
    assert "known finding" in project.read("protocols.html")
