"""[tool.interop], and flags over it."""

import codecs
from pathlib import Path

import pytest

from conformance.ci.settings import Settings, find_settings, read_settings
from conformance.results import UsageError

PYPROJECT = """\
[project]
name = "lib"

[tool.interop]
targets = ["tests/subject.py:make", "lib:make", "numpy"]
consumers = "lib:take"
ignore = [
    "cai.",
]
edition = 1
strict = true
timeout = 5
baseline = "ci/known.toml"
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "docs").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_paths_count_from_the_file(project, monkeypatch):
    monkeypatch.chdir("docs")
    assert find_settings(Path()) == Settings(
        targets=("../tests/subject.py:make", "lib:make", "numpy"),
        consumers=("lib:take",),
        ignore=("cai.",),
        edition=1,
        strict=True,
        timeout=5.0,
        baseline=Path("../ci/known.toml"),
        default_baseline=Path("../interop-baseline.toml"),
    )


def test_the_search_passes_a_pyproject_with_no_settings_but_not_the_root_of_a_repository(project):
    (project / "docs" / "pyproject.toml").write_text("[tool.other]")
    assert find_settings(Path("docs")).strict
    (project / "docs" / ".git").mkdir()
    assert find_settings(Path("docs")) == Settings(default_baseline=Path("docs/interop-baseline.toml"))


def test_flags_win_and_a_named_subject_replaces_all_the_others(project):
    settings = find_settings(project).overridden_by(targets=["torch"], strict=False, timeout=None)
    assert (settings.targets, settings.consumers) == (("torch",), ())
    assert (settings.strict, settings.timeout) == (False, 5.0)


def test_a_bom_and_crlf_change_nothing(project):
    expected = find_settings(project)
    (project / "pyproject.toml").write_bytes(codecs.BOM_UTF8 + PYPROJECT.replace("\n", "\r\n").encode())
    assert find_settings(project) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("targets", "target", "line 5: unknown key 'target'; did you mean 'targets'"),
        ('"cai.",', "3,", "line 7: ignore: expected a string or a list of strings"),
        ("edition = 1", "edition = 99", "line 10: edition: .*not 99; upgrade"),
        ("edition = 1", "edition = true", "line 10: edition: expected a whole number"),
        ("edition = 1", 'protocols = ["dlpak"]', "line 10: protocols: .*did you mean 'dlpack'"),
        ("edition = 1", 'require = "gpu"', "line 10: require: .*choose from cuda"),
        ("edition = 1", "edition = 0", "line 10: edition: there is no edition 0"),
        ("edition = 1", "jobs = 0", "line 10: jobs: expected 1 or more"),
        ("edition = 1", "jobs = 1.5", "line 10: jobs: expected a whole number"),
        ("strict = true", 'strict = "no"', "line 11: strict: expected true or false"),
        ("strict = true", "strict = True", "not valid TOML.*line 11"),
        ("timeout = 5", "timeout = nan", "line 12: timeout: expected a number of seconds"),
        ("[tool.interop]", "[tool.other]", "no .tool.interop. table"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(project, old, new, message):
    (project / "pyproject.toml").write_text(PYPROJECT.replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_settings(Path("pyproject.toml"))
