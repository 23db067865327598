"""Cuts from Python files the top-level statements that some names need, and nothing of the suite's."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Iterable
from functools import cache
from types import ModuleType

from conformance.reports.snippets.names import DEFINITIONS, bound_names, global_names, local_names
from conformance.verdicts import Outcome

_IMPORTS = (ast.Import, ast.ImportFrom)
# The suite's modules whose functions are plain NumPy, and so can be copied along.
_COPIED = ("conformance.cases", "conformance.specimens.storage", "conformance.subjects")


class NoSnippet(Exception):
    """The message says why no program that stands alone can be written."""


class Excerpt:
    """A growing selection of statements. They keep their order: set-up may have to precede an import."""

    def __init__(self) -> None:
        self.modules: set[str] = set()  # those that are imported
        self.names: dict[str, str] = {}  # by name, where it is bound: its import statement, or its module
        self._chosen: dict[ModuleType, dict[tuple[int, str], str]] = {}
        self._further_imports: set[str] = set()
        self._seen: set[tuple[ModuleType, str]] = set()

    @property
    def statements(self) -> list[str]:
        copied = [text for chosen in reversed(self._chosen.values()) for _, text in sorted(chosen.items())]
        return copied + sorted(self._further_imports)

    def add_import(self, module: str, name: str = "") -> None:
        self._further_imports.add(self._import_statement(module, name))

    def bind(self, name: str, origin: str) -> None:
        if self.names.setdefault(name, origin) != origin:
            raise NoSnippet(f"the name {name} stands for two things in the subject's code")

    def need(self, module: ModuleType, names: Iterable[str]) -> None:
        self.need_set_up(module)
        for name in names:
            if (module, name) not in self._seen:
                self._seen.add((module, name))
                self._define(module, name)

    def need_set_up(self, module: ModuleType) -> None:
        """Adds what the module runs for its effect, such as `mylib.init()` or `Array.export = export`."""
        if module not in self._chosen:
            self._chosen[module] = {}
            for index, statement in enumerate(parse(module).body):
                if _is_set_up(module, statement):
                    self._copy(module, index, statement)

    def need_for(self, module: ModuleType, node: ast.AST) -> None:
        """Adds what `node` refers to. Annotations are never evaluated, so they get only plain imports."""
        used = global_names(node)
        self.need(module, sorted(used))
        for name in sorted({each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - used):
            if name in _imported_names(module) and name not in _suite_names(module) | local_names(node):
                self.need(module, [name])

    def _define(self, module: ModuleType, name: str) -> None:
        for index, statement in enumerate(parse(module).body):
            if not isinstance(statement, _IMPORTS):
                if name in bound_names(statement):
                    self._copy(module, index, statement)
                continue
            for alias in statement.names:
                if bound_names(alias) & {name, "*"} and (text := self._import(module, statement, alias)):
                    self._chosen[module][index, alias.name] = text

    def _copy(self, module: ModuleType, index: int, statement: ast.stmt) -> None:
        if (index, "") not in self._chosen[module]:
            self._chosen[module][index, ""] = source_of(module, statement)
            for name in bound_names(statement):
                self.bind(name, module.__name__)
            self.need_for(module, statement)

    def _import(self, module: ModuleType, statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
        """A statement that binds the alias without the suite, unless its definition has been copied."""
        origin, (name,) = _origin(module, statement), bound_names(alias)
        if not _is_suite(origin or alias.name):
            return self._import_statement(origin or alias.name, alias.name if origin else "", alias.asname)
        if inspect.isclass(value := getattr(module, name, None)) and issubclass(value, Outcome):
            return self._import_statement("builtins", "RuntimeError", name)
        if not origin.startswith(_COPIED) or alias.asname:
            raise NoSnippet(f"the subject's code uses {name} from the suite")
        self.need(sys.modules[origin], [name])
        return ""

    def _import_statement(self, module: str, name: str = "", alias: str | None = None) -> str:
        text = f"from {module} import {name}" if name else f"import {module}"
        text += f" as {alias}" if alias else ""
        if (bound := alias or name or module.partition(".")[0]) != "*":
            self.bind(bound, text if name or alias else f"import {bound}")
        self.modules.add(module)
        return text


def uses_suite(module: ModuleType) -> bool:
    if _is_suite(module.__name__):
        return True
    try:
        return any(_imports_suite(module, node) for node in ast.walk(parse(module)))
    except NoSnippet:
        return False


@cache
def parse(module: ModuleType) -> ast.Module:
    try:
        return ast.parse(inspect.getsource(module))
    except (OSError, TypeError):
        raise NoSnippet(f"the source of {module.__name__} is not available") from None


def source_of(module: ModuleType, statement: ast.stmt) -> str:
    """With its decorators, and the comment on its last line."""
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    lines = inspect.getsource(module).split("\n")
    if lines[first - 1].encode()[: statement.col_offset].strip() or any(
        other.lineno == statement.end_lineno for other in parse(module).body if other.col_offset
    ):
        return ast.unparse(statement)  # It shares a line with another statement.
    return "\n".join(lines[first - 1 : statement.end_lineno])


def _is_set_up(module: ModuleType, statement: ast.stmt) -> bool:
    """An assignment to a name, a docstring and the part that only a script runs are not."""
    if isinstance(statement, (*DEFINITIONS, *_IMPORTS)) or _is_suite(module.__name__):
        return False
    if isinstance(statement, ast.Assign | ast.AnnAssign) and bound_names(statement):
        return False
    used = global_names(statement)
    imports_suite = any(_imports_suite(module, node) for node in ast.walk(statement))
    return bool(used) and not imports_suite and not used & {"__name__", *_suite_names(module)}


@cache
def _imported_names(module: ModuleType) -> set[str]:
    return set[str]().union(*(bound_names(each) for each in parse(module).body if isinstance(each, _IMPORTS)))


@cache
def _suite_names(module: ModuleType) -> set[str]:
    """The names that a module imports from the suite, and those that it assigns with their help."""
    names: set[str] = set()
    for statement in parse(module).body:
        if isinstance(statement, ast.Import):
            names.update(*(bound_names(alias) for alias in statement.names if _is_suite(alias.name)))
        elif _imports_suite(module, statement) or (
            not isinstance(statement, DEFINITIONS) and global_names(statement) & names
        ):
            names |= bound_names(statement)
    return names


def _imports_suite(module: ModuleType, node: ast.AST) -> bool:
    return isinstance(node, _IMPORTS) and any(_is_suite(_origin(module, node) or a.name) for a in node.names)


def _origin(module: ModuleType, statement: ast.Import | ast.ImportFrom) -> str:
    """The absolute name after `from`, or "" for a plain import."""
    if isinstance(statement, ast.Import):
        return ""
    package = (module.__package__ or "").rsplit(".", statement.level - 1)[0] if statement.level else ""
    return ".".join(filter(None, (package, statement.module)))


def _is_suite(module: str) -> bool:
    return module.partition(".")[0] == "conformance"
