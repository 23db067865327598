"""Every module path of a release still imports, and its pickles still load.

The two stored files were written by that release: the names that each module defined, and pickles of the
expressions that are their keys.
"""

import json
import pickle
import warnings
from importlib import import_module
from pathlib import Path

import pytest

import conformance
import interop
from conformance import gate
from conformance.cases import Case
from conformance.verdicts import Unavailable
from interop.driver.ipc import EventHandle, MemoryHandle

from support.isolation import run_python

STORED = Path(__file__).parent / "stored"
MODULES = json.loads((STORED / "released-modules-1.json").read_text())
PICKLES = json.loads((STORED / "released-pickles-1.json").read_text())
SCOPE = {"interop": interop, "conformance": conformance, "gate": gate} | {
    cls.__name__: cls for cls in (Case, Unavailable, EventHandle, MemoryHandle)
}

# Helpers that no user could meet: none was exported, documented, returned or raised.
GONE = {
    "conformance.toml_file": "advice",
    "interop.adapters": "MODULES",
    "interop.scopes": "lend_view",
}
FRAMEWORKS = {"torch": "torch", "cupy": "cupy", "numba": "numba.cuda", "jax": "jax", "pyarrow": "pyarrow"}
FRAMEWORKS["cuda_core"] = "cuda.core"


def modules():
    for name in MODULES:
        framework = FRAMEWORKS.get(name.rpartition(".")[2].removesuffix("_subject"))
        marks = [pytest.mark.gpu] if framework in ("cupy", "numba.cuda") else []
        yield pytest.param(name, framework, id=name, marks=marks)


@pytest.mark.parametrize(("name", "framework"), list(modules()))
def test_a_released_module_gives_its_names(name, framework):
    if framework:
        pytest.importorskip(framework)
    module = __import__(name, fromlist=["*"])
    missing = {member for member in MODULES[name].split() if not hasattr(module, member)}
    assert missing == set(GONE.get(name, "").split())


@pytest.mark.parametrize("expression", PICKLES)
def test_a_released_pickle_loads(expression):
    assert pickle.loads(PICKLES[expression].encode("latin-1")) == eval(expression, SCOPE)


def test_a_released_pickle_loads_before_anything_is_imported():
    stored = PICKLES['interop.as_dtype("bfloat16")'].encode("latin-1")
    assert run_python("-c", f"import pickle; print(pickle.loads({stored!r}))").stdout == "bfloat16\n"


def test_a_warning_filter_on_the_released_path_matches():
    with warnings.catch_warnings():
        warnings.simplefilter("error", import_module("conformance.pytest_gate").ConformanceWarning)
        with pytest.raises(conformance.ConformanceWarning):
            warnings.warn("a finding", conformance.ConformanceWarning, stacklevel=1)


def test_a_session_runs_from_the_released_path():
    from conformance.runner import Options, Session

    with Session(target="numpy", consumer=None, options=Options(select="ai.dict", cases="0-d")) as session:
        results = session.run(rules=["ai.dict.required"], extra_cases=None, on_progress=None)
        assert (session.name, session.names) == ("numpy", ["numpy"])
        assert session.environment()["edition"] == conformance.registry.EDITION
    assert results == [conformance.Result("numpy", "ai.dict.required", "0-d", "pass")]


def test_a_released_subject_module_is_a_target():
    report = conformance.check(
        "conformance.libraries.numpy_subject:SUBJECT", select="ai.dict.req", cases="0-d"
    )
    assert report.results == [conformance.Result("numpy", "ai.dict.required", "0-d", "pass")]


@pytest.mark.parametrize("name", ["interop.nothing", "conformance.nothing", "conformance.checks.nothing"])
def test_a_module_that_never_existed_is_not_found(name):
    with pytest.raises(ModuleNotFoundError) as caught:
        import_module(name)
    assert caught.value.name == name


def test_importing_the_package_loads_no_table_of_moved_modules():
    loaded = run_python("-c", "import sys, interop; interop.view(b'x'); print(*sys.modules)").stdout.split()
    assert "interop.viewing.read" in loaded
    assert [name for name in loaded if name.startswith("interop.compatibility")] == []
