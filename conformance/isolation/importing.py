"""Sends live Python objects to a worker.

Whatever has a name in a file is sent by that name, and the worker imports the file again, by its path if need
be: a script or a test module may have no name that `import` knows. cloudpickle sends the rest by value.
"""

from __future__ import annotations

import importlib
import importlib.util
import io
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

_files: dict[Path, ModuleType] = {}
_importing: list[str] = []


class ReachedCheck(BaseException):
    """Stops a worker's import of a script at the point where the script itself calls `check`.

    Without a `__main__` guard the import would start workers of its own, without end. What the script passed
    to `check` is defined by then, so the rest of it is not needed.
    """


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


@dataclass(frozen=True)
class Reference:
    """Unpickles as what the module holds under `name`."""

    module: ModuleName
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return locate, (self.module, self.name)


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
    name, package = ".".join(parts), ".".join(parts[:-1])
    if package and (module := _imported_with(package, name, path)):
        return _files.setdefault(path, module)
    if name in sys.modules or name == "__main__":
        name = f"{package}._subject_{len(_files)}_{path.stem}".lstrip(".")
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


def _imported_with(package: str, name: str, path: Path) -> ModuleType | None:
    """Imports the package first, as Python does, and returns the file's module if that has loaded it."""
    _importing.append(package)
    try:
        # A file that does not need its package can do without it. One that does will show the error.
        with suppress(ReachedCheck, Exception):
            importlib.import_module(package)
    finally:
        _importing.pop()
    module = sys.modules.get(name.removesuffix(".__init__"))
    return module if Path(getattr(module, "__file__", None) or "").resolve() == path else None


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
    _Pickler(stream, pickle.DEFAULT_PROTOCOL).dump(obj)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Prefers a name to a copy, since a copy fails on a lock or a loaded library and changes an array."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            package = sys.modules.get(obj.__name__.rpartition(".")[0])
            if _has_file(package):
                return _load_submodule, (package, ModuleName.of(obj))
            return ModuleName.load, (ModuleName.of(obj),)
        if isinstance(obj, MethodType):
            return obj.__reduce__()
        if not isinstance(obj, FunctionType | type) or obj.__module__ == __name__:
            return NotImplemented
        home = sys.modules.get(obj.__module__)
        # A script's function may sit under its __main__ guard, where the worker's import does not go.
        if home and _has_file(home) and (isinstance(obj, type) or home.__name__ != "__main__"):
            with suppress(AttributeError):
                if reduce(getattr, obj.__qualname__.split("."), home) is obj:
                    return locate, (ModuleName.of(home), obj.__qualname__)
        return super().reducer_override(self._without_globals(obj) if isinstance(obj, FunctionType) else obj)

    def _without_globals(self, function: FunctionType) -> FunctionType:
        """Makes a module's lambda or closure use that module's globals in the worker, not copies of them."""
        home = sys.modules.get(function.__globals__.get("__name__", ""))
        if not (
            home and _has_file(home) and home.__name__ != "__main__" and vars(home) is function.__globals__
        ):
            return function
        bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
        bare.__kwdefaults__, bare.__dict__ = function.__kwdefaults__, function.__dict__
        bare.__module__ = function.__module__
        self.globals_ref[id(bare.__globals__)] = Reference(ModuleName.of(home), "__dict__")
        return bare


def _load_submodule(package: ModuleType, name: ModuleName) -> ModuleType:
    """`import` makes a submodule an attribute of its package, but importing by path does not."""
    module = name.load()
    vars(package).setdefault(name.name.rpartition(".")[2], module)
    return module


def _has_file(module: ModuleType | None) -> bool:
    return Path(getattr(module, "__file__", None) or "").is_file()
