"""Every module path of a release still imports, and its pickles still load.

The two stored files were written by that release: the names that each module defined, and pickles of the
expressions that are their keys.
"""

import json
import pickle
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
