"""Spells a subject's live functions as source code. It runs in the worker.

What lives in a module that does without the suite is imported. The rest is copied out of its file.
"""

from __future__ import annotations

import ast
import inspect
import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from conformance.engine.targets import Target
from conformance.isolation.importing import import_file
from conformance.reports.snippets.excerpt import Excerpt, NoSnippet, parse, source_of, uses_suite


class SubjectSource:
    def __init__(self, target: Target) -> None:
        self.excerpt = Excerpt()
        self._target = target
        self._closures: list[str] = []
        with suppress(NoSnippet):
            if uses_suite(home := self._target_module()):
                self.excerpt.need_set_up(home)

    @property
    def statements(self) -> list[str]:
        return [*self.excerpt.statements, *self._closures]

    @property
    def folders(self) -> list[str]:
        """Where the project's own modules among the imports lie, as seen from the working folder."""
        project = [Path.cwd(), *Path(self._target.file or ".").absolute().parents[:1]]
        folders = set()
        for name in self.excerpt.modules:
            if file := getattr(sys.modules.get(name), "__file__", None):
                root = Path(file).absolute().parents[name.count(".") + (Path(file).stem == "__init__")]
                if "site-packages" not in root.parts and any(map(root.is_relative_to, project)):
                    folders.add(os.path.relpath(root))
        return sorted(folders)

    def expression(self, obj: Any) -> str:
        """Code that gives `obj`, once the imports and the statements have run."""
        with suppress(ValueError, SyntaxError):
            if not callable(obj) and type(ast.literal_eval(repr(obj))) is type(obj):
                return repr(obj)
        if named := self._by_name(obj):
            return named
        if isinstance(obj, partial):
            self.excerpt.add_import("functools")
            arguments = [*map(self.expression, (obj.func, *obj.args))]
            arguments += [f"{key}={self.expression(value)}" for key, value in obj.keywords.items()]
            return f"functools.partial({', '.join(arguments)})"
        if isinstance(obj, FunctionType):
            return self._copied(obj)
        if inspect.isroutine(obj) and hasattr(obj, "__self__"):
            return f"{self.expression(obj.__self__)}.{obj.__name__}"
        raise NoSnippet(f"the subject holds a {type(obj).__name__} that has no name in any module")

    def can_spell(self, obj: Any) -> bool:
        """Whether `expression` would succeed. This adds nothing to the excerpt."""
        with suppress(NoSnippet):
            return bool(SubjectSource(self._target).expression(obj))
        return False

    def target(self) -> str:
        """Code that gives the very object that the user named."""
        return self._attribute(self._target_module(), self._target.attribute)

    def _target_module(self) -> ModuleType:
        target = self._target
        if not target.attribute:
            raise NoSnippet("the target has no name in any module")
        return import_file(Path(target.file)) if target.file else import_module(target.module)

    def _by_name(self, obj: Any) -> str | None:
        if isinstance(obj, ModuleType):
            return self._attribute(obj, "")
        for module, path in self._places(obj):
            with suppress(AttributeError):
                found = reduce(getattr, path.split("."), module)
                if found is obj or (inspect.isroutine(found) and found == obj):
                    return self._attribute(module, path)
        return None

    def _places(self, obj: Any) -> Iterator[tuple[ModuleType, str]]:
        """Where `obj` may have a name. A package comes before its modules, whose names are often private."""
        home = None
        with suppress(NoSnippet):
            home = self._target_module()
            yield home, self._target.attribute
        origin = getattr(obj, "__module__", None) or getattr(obj, "__objclass__", type(obj)).__module__
        for name in accumulate(origin.split("."), "{}.{}".format):
            if module := sys.modules.get(name):
                yield from ((module, getattr(obj, key, "")) for key in ("__qualname__", "__name__"))
        if home:
            yield from ((home, name) for name, value in vars(home).items() if value is obj)

    def _attribute(self, module: ModuleType, path: str) -> str:
        name, first = module.__name__, path.partition(".")[0]
        if uses_suite(module) or not _is_importable(name):
            if not path:
                raise NoSnippet(f"the module {name} cannot be imported without the suite")
            self.excerpt.need(module, [first])
        elif "." in name and path:  # A package may hide its module behind a function of the same name.
            self.excerpt.add_import(name, first)
        else:
            self.excerpt.add_import(name)
            return f"{name}.{path}".rstrip(".")
        return path

    def _copied(self, function: FunctionType) -> str:
        """A lambda, or a function that was defined inside another."""
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        node = module and _node_of(function, module)
        if not module or not node:
            raise NoSnippet(f"the source of {function.__qualname__} is not available")
        self.excerpt.need_for(module, node)
        captured = dict(inspect.getclosurevars(function).nonlocals)
        # A default may have been taken from a loop's variable, which is long gone.
        defaults = zip(reversed(node.args.defaults), reversed(function.__defaults__ or ()), strict=False)
        captured |= {each.id: value for each, value in defaults if isinstance(each, ast.Name)}
        for name, value in captured.items():
            if (code := self.expression(value)) != name:
                self.excerpt.bind(name, code)
                self._closures.append(f"{name} = {code}")
        if isinstance(node, ast.Lambda):
            return ast.unparse(node)
        self.excerpt.bind(node.name, module.__name__)
        self._closures.append(textwrap.dedent(source_of(module, node)))
        return node.name


def _is_importable(module: str) -> bool:
    """A script is not, nor is a file that the worker had to load under a name of its own making."""
    parts = module.split(".")
    return all(map(str.isidentifier, parts)) and not parts[-1].startswith(("__main__", "_subject_"))


def _node_of(function: FunctionType, module: ModuleType) -> ast.FunctionDef | ast.Lambda | None:
    """The innermost definition that holds all the function's code. A line may have several lambdas."""
    code = function.__code__
    spots = [
        (line, start) for line, _, start, end in code.co_positions() if line and start is not None and end
    ]
    for node in reversed([*ast.walk(parse(module))]):
        if (
            isinstance(node, ast.FunctionDef | ast.Lambda)
            and getattr(node, "name", "<lambda>") == code.co_name
        ):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            begin, end = (first, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
            if first == code.co_firstlineno and all(begin <= spot <= end for spot in spots):
                return node
    return None
