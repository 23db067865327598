"""Builds a module at a released path from the modules that hold its names today."""

from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from interop.compatibility.moved import MOVED


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, value in vars(import_module(MOVED[module.__name__])).items():
            if not name.startswith("__") and f"{module.__name__}.{name}" not in MOVED:
                setattr(module, name, value)
        if module.__spec__ and module.__spec__.submodule_search_locations is not None:
            vars(module)["__getattr__"] = partial(moved_submodule, module.__name__)
        for old, new in MOVED.items():
            old_module, _, old_name = old.partition(":")
            if old_module == module.__name__ and old_name:
                new_module, _, new_name = new.partition(":")
                setattr(module, old_name, getattr(import_module(new_module), new_name))


def spec_of(name: str) -> ModuleSpec | None:
    """How to import a moved module, or None if no module of that name has moved."""
    if name not in MOVED:
        return None
    is_package = any(old.startswith(f"{name}.") for old in MOVED)
    return ModuleSpec(name, _Loader(), is_package=is_package)  # type: ignore[arg-type]


def moved_submodule(package: str, name: str) -> ModuleType:
    """For a package's `__getattr__`: a submodule used to be an attribute once anything had imported it."""
    if f"{package}.{name}" not in MOVED:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return import_module(f"{package}.{name}")
