"""`--markdown`: an issue for each finding, with a program that the library's authors can run."""

import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from conformance.reports.markdown_report import to_markdown

from support.project import Project
from support.samples import SHOWN, awkward_report

# It has its faults while BROKEN is set.
LIBRARY = """\
import os
import numpy as np

__version__ = "3.1.4"
BROKEN = bool(os.environ.get("BROKEN"))
is_ready = False
assert os.environ["MYLIB_DEVICE"]

def init():
    global is_ready
    is_ready = True

class Array:
    def __init__(self, values, device="cpu"):
        assert is_ready
        self.values = values

    @property
    def __array_interface__(self):
        if BROKEN and self.values.dtype == "int8":
            os.abort()
        return self.values.__array_interface__ | ({"strides": None} if BROKEN else {})

    def to_numpy(self):
        return self.values

def view(obj):
    array = np.from_dlpack(obj)
    if BROKEN and array.strides == (24, 4):
        return np.lib.stride_tricks.as_strided(array, strides=(16, 4))
    return array

def wrap(obj):
    return Array(view(obj))

def add_one(array):
    if BROKEN and array.values.ctypes.data % 64:
        raise ArithmeticError("misaligned")

def total(obj):
    return view(obj).sum()

def fill(obj, value):
    view(obj)[...] = value

def copy_from(source, destination):
    np.from_dlpack(destination)[...] = view(source)

def copy_into(source, destination):
    view(destination)[...] = np.from_dlpack(source)
"""
SUBJECTS = """\
import functools
import os
os.environ["MYLIB_DEVICE"] = "cpu"
import conformance
import mylib as np
from mylib import Array as Producer

np.init()

def sample(values):
    return Producer(values)

def read(array):
    return array.to_numpy()

def maker(device):
    return lambda values: Producer(values, device)

LAMBDAS = conformance.Subject("mylib", make=lambda v: Producer(v), read=lambda array: array.values)
CLASHES = conformance.Subject("mylib", make=sample, consumers={"dlpack": lambda x: np.wrap(x)}, read=read)
CLOSURE = conformance.Subject("mylib", make=maker("cpu"), read=Producer.to_numpy)
PARTIAL = conformance.Subject("mylib", make=functools.partial(Producer, device="cpu"))
USED = conformance.Subject("mylib", consumers={"dlpack": np.wrap}, read=read, use=np.add_one)
SUMS, FILLS = conformance.sums(np.total), conformance.fills(np.fill)
FROM, INTO = conformance.copies(np.copy_from), conformance.copies(np.copy_into)
TIED = conformance.Subject("mylib", make=lambda values: conformance.Subject and Producer(values))
"""
EXPORT = ("--select", "ai.strides", "--case", "fortran")
IMPORT = ("--select", "dlpack.strides.elements", "--case", "consumer/padded-rows")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("mylib.py", LIBRARY)
    project.write("subjects.py", SUBJECTS)
    return project


def programs(markdown):
    return [token.content for token in MarkdownIt().parse(markdown) if token.info == "python"]


def run_upstream(project, program, **environment):
    """As the library's authors would, who have neither the suite nor the subject's file."""
    (project.folder / "subjects.py").unlink(missing_ok=True)
    project.write("upstream/conformance.py", "raise ImportError")
    return project.run(sys.executable, project.write("upstream/issue.py", program), **environment)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((name, EXPORT) for name in ("LAMBDAS", "CLASHES", "CLOSURE", "PARTIAL")),
        *((name, IMPORT) for name in ("CLASHES", "SUMS", "FILLS", "FROM", "INTO")),
        ("USED", ("--select", "dlpack.import.values", "--case", "consumer/unaligned")),
        ("LAMBDAS", ("--select", "ai.attribute", "--case", "int8")),
    ],
)
def test_the_program_fails_until_the_library_is_mended(project, name, flags):
    assert project.check(f"subjects.py:{name}", *flags, "--markdown", "issues.md", BROKEN="1").returncode == 1
    (program,) = programs(project.read("issues.md"))
    assert run_upstream(project, program, BROKEN="1").returncode != 0
    assert run_upstream(project, program).stdout == "No fault\n"


def test_a_function_is_found_in_a_package_that_hides_its_module(project):
    project.write("package/view.py", LIBRARY)
    project.write("package/__init__.py", "from package.view import view")
    target = ("--consumer", "package:view", *IMPORT, "--markdown", "issues.md")
    project.check(*target, BROKEN="1", MYLIB_DEVICE="cpu")
    (program,) = programs(project.read("issues.md"))
    assert run_upstream(project, program, MYLIB_DEVICE="cpu").stdout == "No fault\n"


def test_an_issue_has_the_versions_and_the_clause_and_survives_storage(project):
    project.write("other.py", "__version__ = '2.7.1'\ndef make(values): return values")
    done = project.check("subjects.py:LAMBDAS", "other:make", *EXPORT, "--markdown", "issues.md", BROKEN="1")
    assert "other 2.7.1" in done.stdout
    text = project.read("issues.md")
    issue = text.partition("\n## ")[2].partition("\n---")[0]
    clause = done.report["rules"]["ai.strides.bytes"]
    page = ElementTree.fromstring(f"<body>{MarkdownIt().render(issue)}</body>")
    for part in ("mylib 3.1.4", f"Python {sys.version.split()[0]}", "array-interop", clause["summary"]):
        assert part in "".join(page.itertext())
    assert "2.7.1" not in issue
    project.interop("show", "report.json", "--markdown", "again.md")
    assert project.read("again.md") == text


def test_lost_support_has_a_program_too(project):
    project.write("lib.py", LIBRARY.replace("os.abort()", "raise AttributeError").replace("assert ", "# "))
    arguments = ("lib.py:Array", "--select", "ai.attribute", "--select", "ai.values", "--case", "int8")
    project.check(*arguments, "--update-baseline")
    project.check(*arguments, "--markdown", "issues.md", BROKEN="1")
    (program,) = programs(project.read("issues.md"))
    assert run_upstream(project, program, BROKEN="1").returncode == 1
    assert run_upstream(project, program).returncode == 0


def test_no_program_is_offered_that_needs_the_suite_or_does_not_show_the_fault(project):
    project.check("subjects.py:TIED", *EXPORT, "--markdown", "tied.md", BROKEN="1")
    assert "uses conformance from the suite" in project.read("tied.md")
    under_the_suite = 'os.sys.modules.get("conformance")'
    project.write("mylib.py", LIBRARY.replace('os.environ.get("BROKEN")', under_the_suite))
    project.check("subjects.py:LAMBDAS", *EXPORT, "--markdown", "shy.md")
    assert "did not show the fault" in project.read("shy.md")
    project.write("mylib.py", LIBRARY.replace("assert is_ready", f"assert {under_the_suite}"))
    project.check("subjects.py:LAMBDAS", *EXPORT, "--markdown", "other.md", BROKEN="1")
    assert "did not show the fault" in project.read("other.md")
    assert programs("".join(map(project.read, ("tied.md", "shy.md", "other.md")))) == []


def test_each_of_numpys_findings_has_a_program(project):
    project.check("numpy", "--markdown", "issues.md")
    text = project.read("issues.md")
    assert len(programs(text)) == text.count("\n## ") > 5


def test_a_subjects_text_stays_text():
    html = MarkdownIt().render(to_markdown(awkward_report()))
    page = ElementTree.fromstring(f"<body>{html}</body>")
    assert not {"script", "b", "i", "a"} & {element.tag for element in page.iter()}
    assert len(page.findall("h2")) == 5
    assert sum(SHOWN in block.text for block in page.findall("pre/code")) == 6


def test_a_finding_of_a_buffer_consumer_gets_a_program(tmp_path):
    project = Project(tmp_path)
    source = """\
        import numpy as np

        def take(obj):
            array = np.asarray(memoryview(obj))
            return array.ravel("K").reshape(array.shape)
    """
    project.write("flat.py", source)
    flags = ("--select", "buffer.strides", "--case", "consumer/fortran", "--markdown", "issues.md")
    assert project.check("--consumer", "flat.py:take", *flags).returncode == 1
    assert "This program shows the fault" in project.read("issues.md")
