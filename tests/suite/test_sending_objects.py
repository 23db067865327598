"""Live functions, classes and Subjects reach the worker, wherever they were defined."""

import sys
import textwrap

import pytest

from support.project import Project

# A loaded library cannot be pickled, and a pickled array loses its strides.
PREAMBLE = """
import ctypes, functools, sys
import numpy as np
import conformance

LIBC = ctypes.CDLL(None)
REVERSED = np.arange(6.0)[::-1]

class Box:
    def __init__(self, values):
        LIBC.getpid()
        self.values, self.__array_interface__ = values, values.__array_interface__
    @classmethod
    def of(cls, values):
        return LIBC and cls(values)

class Factory:
    def make(self, values):
        return LIBC and Box(values)

def closure(depth):
    def make(values, left=depth, *, wrap=Box):
        return make(values, left - 1) if left else wrap(values)
    return make

def local_class():
    class Local(Box):
        pass
    return Local

def passes(target):
    report = conformance.check(target, select="ai.dict.required", cases="0-d")
    assert [result.status for result in report.results] == ["pass"], report.results
"""
ANYWHERE = (
    "Box",
    "Box.of",
    "Factory().make",
    "lambda values: Box(np.copy(values))",
    "closure(2)",
    "functools.partial(closure(1), wrap=Box)",
    "local_class()",
    "conformance.Subject('mine', make=closure(1), read=lambda box: box.values)",
)
IN_A_MODULE = (
    "lambda values: LIBC and Box(values)",
    "lambda values: Box(values) if REVERSED.strides == (-8,) else None",
)


def run_script(project, body):
    project.write("script.py", f"{PREAMBLE}\n{textwrap.dedent(body)}")
    done = project.run(sys.executable, "script.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("target", ANYWHERE)
def test_from_a_script(tmp_path, target):
    run_script(Project(tmp_path), f"if __name__ == '__main__':\n    passes({target})")


def test_a_function_under_the_main_guard(tmp_path):
    body = """
        if __name__ == "__main__":
            def wrap(values): return Box(values)
            def make(values: np.ndarray) -> Box: return wrap(values)
            passes(make)
            passes(conformance.Subject("mine", make=make))
    """
    run_script(Project(tmp_path), body)


def test_a_function_keeps_the_submodule_that_its_script_imported(tmp_path):
    project = Project(tmp_path)
    project.write("package/__init__.py", "")
    project.write("package/arrays.py", "def wrap(values): return values")
    body = """
        import package.arrays
        def make(values): return package.arrays.wrap(values)
        if __name__ == "__main__":
            passes(make)
    """
    run_script(project, body)


@pytest.mark.parametrize("target", ["package.arrays.wrap", "lambda values: package.arrays.wrap(values)"])
def test_a_package_that_is_not_on_the_path(tmp_path, target):
    project = Project(tmp_path)
    project.write("elsewhere/package/__init__.py", "from . import arrays")
    project.write("elsewhere/package/arrays.py", "def wrap(values): return values")
    body = f"""
        if __name__ == "__main__":
            sys.path.append("elsewhere")
            import package
            sys.path.pop()
            passes({target})
    """
    run_script(project, body)


def test_a_class_that_is_in_no_file(tmp_path):
    program = PREAMBLE.replace("ctypes.CDLL(None)", "__import__('os')") + "passes(Box)"
    done = Project(tmp_path).run(sys.executable, "-c", program)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("mode", ["prepend", "append", "importlib"])
def test_from_a_test_module(tmp_path, mode):
    project = Project(tmp_path)
    targets = (*ANYWHERE, *IN_A_MODULE)
    tests = [f"def test_{number}(): passes({target})" for number, target in enumerate(targets)]
    project.write("checks/test_mine.py", "\n".join([PREAMBLE, *tests]))
    done = project.pytest(f"--import-mode={mode}")
    assert f"{len(targets)} passed" in done.stdout, done.stdout
