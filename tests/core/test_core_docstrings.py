"""The docstrings of the package's public names cover every parameter, and their examples run."""

import doctest
import inspect
import pkgutil
import re

import pytest

import interop

PROTOCOL_NAMES = {
    "dlpack": "read write obstacle",
    "dlpack_exchange": "read table_of Table",
    "array_interface": "read write",
    "cuda_array_interface": "read write",
    "buffer": "read",
}
PATHS = [
    *(f"interop.{name}" for name in interop.__all__ if name not in ("driver", "protocols")),
    *(f"interop.driver.{name}" for name in interop.driver.__all__),
    *(f"interop.protocols.{key}.{name}" for key, names in PROTOCOL_NAMES.items() for name in names.split()),
]
PUBLIC = {path: pkgutil.resolve_name(path) for path in PATHS}
PUBLIC |= {
    f"{path}.{name}": getattr(cls, name)
    for path, cls in PUBLIC.items()
    if isinstance(cls, type)
    for name in vars(cls)
    if not name.startswith("_") and callable(getattr(cls, name))
}


def parameters(obj):
    if obj is interop.Token:  # only `share` makes one
        return set()
    try:
        return set(inspect.signature(obj).parameters) - {"self", "args", "kwargs"}
    except ValueError:  # a compiled class
        return set()


@pytest.mark.parametrize("path", PUBLIC)
def test_every_parameter_is_described(path):
    text = inspect.getdoc(PUBLIC[path])
    headings = ", ".join(re.findall(r"^ +([\w, ]+): ", text, re.MULTILINE)).split(", ")
    assert parameters(PUBLIC[path]) - {*headings, *re.findall(r"`(\w+)`", text)} == set()


@pytest.mark.parametrize("path", [path for path, obj in PUBLIC.items() if ">>>" in (obj.__doc__ or "")])
def test_an_example_runs(path):
    names = {name: getattr(interop, name) for name in interop.__all__}
    example = doctest.DocTestParser().get_doctest(PUBLIC[path].__doc__, names, path, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
