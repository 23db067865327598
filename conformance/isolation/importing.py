"""Sends live Python objects to a worker.

Pickle finds functions and classes by importable name, which a lambda, a script or a test module may not have.
Here a module is also found by its file, and a function that has no name travels as code.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import io
import marshal
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

_files: dict[Path, ModuleType] = {}
_importing: list[str] = []


class ReachedCheck(BaseException):
    """Ends the import of a script at its own unguarded call of `check`. All before it is defined by then."""


@dataclass(frozen=True)
class ModuleName:
    name: str
    file: str | None

    @staticmethod
    def of(module: ModuleType) -> ModuleName:
        return ModuleName(module.__name__, getattr(module, "__file__", None))

    def load(self) -> ModuleType:
        if self.name != "__main__":
            try:
                module = import_module(self.name)
            except ModuleNotFoundError as error:
                if not self.file or not f"{self.name}.".startswith(f"{error.name}."):
                    raise
            else:
                found = getattr(module, "__file__", None)
                if not (self.file and found) or Path(found).resolve() == Path(self.file).resolve():
                    return module
        return import_file(Path(self.file or ""))


def stop_if_importing() -> None:
    if _importing:
        raise ReachedCheck


def import_module(name: str) -> ModuleType:
    _importing.append(name)
    try:
        return importlib.import_module(name)
    except ReachedCheck:
        spec = importlib.util.find_spec(name)
        return import_file(Path(spec.origin if spec and spec.origin else name))
    finally:
        _importing.pop()


def import_file(path: Path) -> ModuleType:
    """Imports a file, as part of its package if it is in one. It can import the files beside it."""
    path = path.resolve()
    if path in _files:
        return _files[path]
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").exists() and root.name not in ("conformance", "interop"):
        root, parts = root.parent, [root.name, *parts]
    sys.path += [str(folder) for folder in (path.parent, root) if str(folder) not in sys.path]
    name = ".".join(parts)
    name = f"_subject_{len(_files)}_{path.stem}" if name in sys.modules or name == "__main__" else name
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = _files[path] = sys.modules[name] = importlib.util.module_from_spec(spec)
    _importing.append(name)
    try:
        with suppress(ReachedCheck):
            spec.loader.exec_module(module)
    finally:
        _importing.pop()
    return module


def locate(module: ModuleName, path: str) -> Any:
    return reduce(getattr, path.split("."), module.load())


def find_global(obj: object) -> tuple[ModuleType, str] | None:
    """A module of the caller's in which `obj` has a name."""
    homes = (
        [sys.modules.get(getattr(obj, "__module__", None) or "")]
        if isinstance(obj, FunctionType | type)
        else []
    )
    frame: Any = sys._getframe()
    while frame:
        homes.append(sys.modules.get(frame.f_globals.get("__name__", "")))
        frame = frame.f_back
    for module in filter(_has_file, homes):
        names = [name for name, value in vars(module).items() if value is obj and name.isidentifier()]
        if module and names:
            return module, min(names, key=lambda name: name != getattr(obj, "__name__", None))
    return None


def dumps(obj: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(obj)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            return ModuleName.load, (ModuleName.of(obj),)
        if not isinstance(obj, FunctionType | type) or obj.__module__ in (__name__, "builtins"):
            return NotImplemented
        home = sys.modules.get(obj.__module__)
        # A script's function may sit under its __main__ guard, where the worker's import does not go.
        if home and _has_file(home) and (isinstance(obj, type) or home.__name__ != "__main__"):
            with suppress(AttributeError):
                if reduce(getattr, obj.__qualname__.split("."), home) is obj:
                    return locate, (ModuleName.of(home), obj.__qualname__)
        if isinstance(obj, FunctionType):
            return _reduce_function(obj)
        if obj.__module__ == "__main__":
            raise pickle.PicklingError(f"the class {obj.__qualname__} is not defined at the top of a file")
        return NotImplemented


def _reduce_function(function: FunctionType) -> tuple[Any, ...]:
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    shared = home and _has_file(home) and home.__name__ != "__main__" and vars(home) is function.__globals__
    used = (
        {}
        if shared
        else {n: function.__globals__[n] for n in _names(function.__code__) if n in function.__globals__}
    )
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    state = (used, cells, function.__defaults__, function.__kwdefaults__, function.__dict__)
    return (
        _make_function,
        (marshal.dumps(function.__code__), home if shared else None),
        state,
        None,
        None,
        _fill_function,
    )


def _make_function(marshalled: bytes, home: ModuleType | None) -> FunctionType:
    code = marshal.loads(marshalled)
    namespace = vars(home) if home else {"__builtins__": builtins, "__name__": "__main__"}
    return FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    used, cells, function.__defaults__, function.__kwdefaults__, function.__dict__ = state
    function.__globals__.update(used)
    for cell, value in zip(function.__closure__ or (), cells, strict=True):
        cell.cell_contents = value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _has_file(module: ModuleType | None) -> bool:
    return Path(getattr(module, "__file__", None) or "").is_file()
