"""Finds the recipe for a finding, and the source of the helpers that it needs."""

from __future__ import annotations

import ast
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from conformance.engine.in_worker import CaseId
from conformance.reports.snippets import recipes
from conformance.reports.snippets.excerpt import parse, source_of
from conformance.reports.snippets.names import bound_names, global_names
from conformance.reports.snippets.recipes import RECIPES, Body, given
from conformance.rules.harness.declare import Role

GIVEN = frozenset(given.__annotations__)


class Finding(NamedTuple):
    """refusals: the exceptions with which the library may decline the case, spelled for `except`."""

    rule: str
    role: Role
    case_id: CaseId
    message: str
    refusals: str


def recipe_for(finding: Finding, kind: str = "") -> Body | None:
    _modules()
    for recipe in RECIPES:
        fits = recipe.when in finding.case_id.label and recipe.saying in finding.message
        if (
            fits
            and recipe.role == finding.role
            and finding.rule in recipe.rules
            and kind in (recipe.kinds or [kind])
        ):
            return recipe.body
    return None


def as_main(recipe: Body) -> str:
    module = sys.modules[recipe.__module__]
    (node,) = (each for each in parse(module).body if recipe.__name__ in bound_names(each))
    return "def main():\n" + _plain(source_of(module, node).partition("() -> None:\n")[2])


def statements_for(code: str, define: Callable[[str], str]) -> list[str]:
    """All that `code` needs, each after what it needs itself. `define` writes the names in `GIVEN`."""
    statements, seen = [], set[str]()

    def add_needs_of(code: str) -> None:
        for name in sorted(global_names(ast.parse(code)) & (GIVEN | _helpers().keys())):
            if name not in seen:
                seen.add(name)
                statement = define(name) if name in GIVEN else _helpers()[name]
                add_needs_of(statement)
                statements.append(statement)

    add_needs_of(code)
    return list(dict.fromkeys(filter(None, statements)))  # One statement may bind several names.


@cache
def _modules() -> list[ModuleType]:
    return [
        import_module(each.name) for each in pkgutil.iter_modules(recipes.__path__, f"{recipes.__name__}.")
    ]


@cache
def _helpers() -> dict[str, str]:
    """By name, the statement that defines or imports it."""
    helpers: dict[str, str] = {}
    for module in _modules():
        for node in parse(module).body:
            if not isinstance(node, ast.ImportFrom) and not getattr(node, "decorator_list", ()):
                helpers |= dict.fromkeys(bound_names(node), _plain(source_of(module, node)))
    return helpers


def _plain(code: str) -> str:
    """Without the annotations, which would only make a snippet longer."""
    code = re.sub(r"(?m)^(\s*\w+): [\w\[\]]+ = ", r"\1 = ", code)
    signature = re.compile(r"(?ms)^ *def .*?:$")
    return signature.sub(lambda found: re.sub(r": \w+| -> \w+", "", found[0]).replace(" = ", "="), code)
