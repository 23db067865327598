"""Which names a piece of Python source binds, and which it takes from its module."""

from __future__ import annotations

import ast
from collections.abc import Iterator

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def bound_names(statement: ast.AST) -> set[str]:
    names = set()
    for node in _top_level(statement):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def global_names(node: ast.AST) -> set[str]:
    """The names that running `node` may look up in its module. Those in annotations do not count."""
    if isinstance(node, ast.Name):
        return {node.id}
    names: set[str] = set()
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns"):
            children = value if isinstance(value, list) else [value]
            inner = {name for each in children if isinstance(each, ast.AST) for name in global_names(each)}
            names |= inner - local_names(node) if field == "body" else inner
    return names


def local_names(node: ast.AST) -> set[str]:
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return set()
    parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    body = node.body if isinstance(node.body, list) else [node.body]
    declared = {name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names}
    return parameters.union(*map(bound_names, body)) - declared


def renamed(code: str, names: set[str]) -> str:
    """`code` with an underscore after each of these names. If it has any of them, it loses its comments."""
    tree = ast.parse(code)
    before = ast.dump(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in names:
            node.id += "_"
        elif isinstance(node, ast.arg) and node.arg in names:
            node.arg += "_"
        elif isinstance(node, DEFINITIONS) and node in tree.body and node.name in names:
            node.name += "_"
        elif isinstance(node, ast.alias) and (name := node.asname or node.name) in names:
            node.asname = f"{name}_"
    return code if ast.dump(tree) == before else ast.unparse(tree)


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all inside it, short of the scopes that it opens."""
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _top_level(child)
