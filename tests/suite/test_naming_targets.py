"""Every way to name a subject, and the mistakes that can be made in doing so."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import conformance
from conformance import Subject, UsageError
from conformance.engine.options import Options
from conformance.engine.session import Session
from conformance.engine.targets import BUILTIN_NAMES, installed_builtins

REVERSED = np.arange(6.0)[::-1]
LIBRARY = """
import numpy as np
def make(values): return values
def nullary(size=3): return np.ones(size)
def binary(a, b): ...
array = np.ones(3)
"""


def cases_passed(target, case, **keywords):
    report = conformance.check(target, select=["ai.dict.required"], cases=[case], **keywords)
    return [(result.subject, result.case) for result in report.results if result.status == "pass"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "library.py").write_text(LIBRARY)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("target", "subject", "case"),
    [
        ("library.py:make", "library:make", "fortran"),
        ("library:make", "library:make", "fortran"),
        ("./library.py:nullary", "library:nullary", "object"),
        ("library.py:array", "library:array", "object"),
        ("numpy:asarray", "numpy:asarray", "fortran"),
    ],
)
def test_files_and_modules(folder, target, subject, case):
    assert cases_passed(target, case) == [(subject, case)]


def test_a_file_in_a_package_can_import_its_siblings(folder):
    (folder / "package").mkdir()
    (folder / "package/__init__.py").write_text("")
    (folder / "package/core.py").write_text(LIBRARY)
    (folder / "package/subject.py").write_text("from .core import make")
    assert cases_passed("package/subject.py:make", "0-d") == cases_passed("package.subject:make", "0-d")


def test_a_file_in_the_users_own_conformance_folder(folder):
    (folder / "conformance").mkdir()
    (folder / "conformance/__init__.py").write_text("")
    (folder / "conformance/mine.py").write_text(
        "from conformance import Subject\ns = Subject('mine', make=lambda v: v)"
    )
    assert cases_passed("conformance/mine.py:s", "0-d") == [("mine", "0-d")]


def test_a_lambda_with_a_closure():
    axis = 0
    assert len(cases_passed(lambda values: np.flip(np.flip(values, axis), axis), "float32")) == 1


def test_a_subject_made_in_a_function():
    assert cases_passed(Subject("local", cases={"ones": lambda: np.ones(2)}), "ones") == [("local", "ones")]


def test_a_global_array_keeps_its_name():
    assert cases_passed(REVERSED, "object") == [("test_naming_targets:REVERSED", "object")]


def test_a_consumer_has_a_name_of_its_own():
    rules = ["ai.dict.required", "ai.strides.absent"]
    report = conformance.check(
        "numpy", consumer="numpy:array", select=rules, cases=["0-d", "consumer/strides-none"]
    )
    assert {(result.subject, result.rule) for result in report.results} == {
        ("numpy", rules[0]),
        ("numpy", rules[1]),
        ("numpy:array", rules[1]),
    }


@pytest.mark.parametrize("guard", ["if True:", "if __name__ == '__main__':"])
def test_a_script_with_its_own_class(folder, guard):
    (folder / "script.py").write_text(
        "import conformance\n"
        "class Box:\n"
        "    def __init__(self, v): self.v, self.__array_interface__ = v, v.__array_interface__\n"
        f"{guard}\n"
        "    import numpy as np\n"
        "    report = conformance.check(lambda v: Box(np.copy(v)), select=['ai.dict'], cases=['0-d'])\n"
        "    print(report.results[0].status)\n"
    )
    assert subprocess.run([sys.executable, "script.py"], capture_output=True, text=True).stdout == "pass\n"


def test_an_object_that_cannot_travel_is_told_how_to_be_named():
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"top level of a file.*file\.py:name"):
        conformance.check(lambda values: lock and values)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("nunpy", "did you mean 'numpy'"),
        ("libary.py:make", "did you mean 'library.py'"),
        ("library.py:mkae", "did you mean 'make'"),
        ("library.py:binary", "must take one NumPy array, or no arguments"),
        ("no_such_module:make", "No module named 'no_such_module'"),
    ],
)
def test_a_mistyped_target(folder, target, message):
    with pytest.raises(UsageError, match=message):
        conformance.check(target)


def test_an_import_error_shows_only_the_users_frames(folder):
    (folder / "broken.py").write_text("import numpy\n\nnumpy.no_such_thing\n")
    with pytest.raises(UsageError) as caught:
        conformance.check("broken.py:make")
    assert 'broken.py", line 3' in str(caught.value)
    assert "importing.py" not in str(caught.value)


def test_a_crash_on_import_is_a_usage_error(folder):
    (folder / "fatal.py").write_text("import os\nos.abort()\n")
    with pytest.raises(UsageError, match="SIGABRT"):
        conformance.check("fatal.py:make")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": ["dlpak.capsule"]}, "did you mean 'dlpack.capsule'"),
        ({"protocols": ["dl-pack"]}, "did you mean 'dlpack'"),
        ({"cases": ["fortan"]}, "did you mean 'fortran'"),
        ({"timeout": 0}, "positive number"),
        ({"edition": 99}, "no edition 99"),
        ({"selct": []}, "did you mean 'select'"),
    ],
)
def test_a_mistyped_option(options, message):
    with pytest.raises(UsageError, match=message):
        conformance.check("numpy", **options)


def test_options_take_more_types_than_a_settings_file_does():
    options = Options(
        protocols={"dlpack"},
        select=iter(["dlpack.copy.true"]),
        timeout=np.float64(2),
        edition=np.int64(1),
        jobs=1.5,
    )
    assert options.rules() == ["dlpack.copy.true"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"make": 3}, "make must be callable"), ({"consumers": {"dlpak": id}}, "unknown protocol 'dlpak'")],
)
def test_a_malformed_subject(fields, message):
    with pytest.raises(UsageError, match=message):
        Subject("mine", **fields)


def test_no_target_means_every_installed_built_in():
    assert {"numpy", "interop"} <= set(installed_builtins()) <= set(BUILTIN_NAMES)
    with Session(options=Options(select=["stream.method"])) as session:
        assert session.names == installed_builtins()


@pytest.mark.parametrize("file", ["core.py", "__init__.py", "inner/deep.py"])
def test_a_file_that_its_own_package_imports(folder, file):
    (folder / "package/inner").mkdir(parents=True)
    (folder / "package/__init__.py").write_text("from .core import make\nfrom .inner import deep")
    (folder / "package/util.py").write_text("")
    (folder / "package/core.py").write_text("from . import util\n" + LIBRARY)
    (folder / "package/inner/__init__.py").write_text("from .deep import make")
    (folder / "package/inner/deep.py").write_text("from .. import util\n" + LIBRARY)
    assert len(cases_passed(f"package/{file}:make", "0-d")) == 1


def test_a_file_that_does_not_need_its_broken_package(folder):
    (folder / "package").mkdir()
    (folder / "package/__init__.py").write_text("from . import not_built_yet")
    (folder / "package/core.py").write_text(LIBRARY)
    assert cases_passed("package/core.py:make", "0-d") == [("core:make", "0-d")]


def test_a_module_that_skips_on_import_says_why(folder):
    (folder / "skips.py").write_text("import pytest\npytest.importorskip('no_such_library')")
    with pytest.raises(UsageError, match=r"(?s)cannot import.*no_such_library"):
        conformance.check("skips.py:make")


def test_two_lambdas_in_one_test_file_have_their_own_entries(folder):
    (folder / "pyproject.toml").touch()
    test = "@conformance.parametrize({}, select='ai.version.int', strict=True)\ndef test_{}(check): check()\n"
    old = "lambda v: types.SimpleNamespace(v=v, __array_interface__=v.__array_interface__ | {'version': 2})"
    (folder / "test_two.py").write_text(
        f"import conformance, types\n{test.format(old, 'a')}{test.format('lambda v: v', 'b')}"
    )
    for switch in ("1", "0"):
        environment = os.environ | {"INTEROP_UPDATE_BASELINE": switch}
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q"], env=environment, capture_output=True, text=True
        )
        assert "1 passed, 1 xfailed" in done.stdout, done.stdout
    assert 'subject = "test_two:<lambda>"' in (folder / "interop-baseline.toml").read_text()
