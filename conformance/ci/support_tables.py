"""The [[supported]] tables of a baseline. Rules that ran on the same cases share a table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import groupby
from typing import Any

from conformance.ci.support import EXPORTED_VALUES, MAIN_GROUPS, Claim, Scope, Support
from conformance.ci.toml_file import KeyPath, TomlFile
from conformance.ci.toml_text import array, string
from conformance.registry import EDITION, RULES
from conformance.results import suggest
from conformance.rules import CHECKS

_REQUIRED = ("subject", "edition", "cases", "rules")


def read_support(file: TomlFile) -> Support:
    support: dict[Scope, Claim] = {}
    for where, table in file.tables("supported"):
        _check_table(file, where, table)
        subject, edition, cases = table["subject"], table["edition"], frozenset(table["cases"])
        group = table["cases"][0].rpartition("/")[0]
        excepted: dict[str, set[str]] = defaultdict(set)
        for pattern, names in table.get("except", {}).items():
            for rule in _expand(file, (*where, "except", pattern), pattern, group, edition):
                excepted[rule].update(names)
        for pattern in table["rules"]:
            for rule in _expand(file, (*where, "rules"), pattern, group, edition):
                scope = Scope(subject, table.get("gpu", False), group, rule)
                if scope in support:
                    raise file.mistake(
                        (*where, "rules"), f"{rule} is listed twice for these cases of {subject}"
                    )
                support[scope] = Claim(edition, cases, frozenset(excepted[rule]))
    return support


def write_support(support: Support) -> Iterator[tuple[str, str]]:
    """The subject and the text of each table."""
    tables: dict[tuple[str, bool, str, int, tuple[str, ...]], dict[str, frozenset[str]]] = defaultdict(dict)
    for (subject, gpu, group, rule), claim in support.items():
        tables[subject, gpu, group, claim.edition, tuple(sorted(claim.cases))][rule] = claim.excepted
    for (subject, gpu, group, edition, cases), rules in sorted(tables.items()):
        patterns = sorted({_widest_pattern(rule, rules, group, edition) for rule in rules})
        lines = [
            "[[supported]]",
            f"subject = {string(subject)}",
            *["gpu = true"] * gpu,
            f"edition = {edition}",
        ]
        lines.append(array("cases", cases))
        # A new line for each protocol, so that a change to one does not rewrap the others in a diff.
        lines.append(array("rules", *(list(same) for _, same in groupby(patterns, _protocol_pattern))))
        lines += [array(f"except.{string(key)}", sorted(names)) for key, names in _exceptions(rules)]
        yield subject, "\n".join(lines)


def _exceptions(rules: Mapping[str, frozenset[str]]) -> list[tuple[str, frozenset[str]]]:
    """A case whose values a protocol does not carry is listed once, for all the rules of that protocol."""
    common = {_protocol_pattern(rule): rules[rule] for rule in rules if rule.endswith(EXPORTED_VALUES)}
    own = {rule: names - common.get(_protocol_pattern(rule), frozenset()) for rule, names in rules.items()}
    return sorted((key, names) for key, names in (common | own).items() if names)


def _protocol_pattern(rule: str) -> str:
    return f"{rule.partition('.')[0]}.*"


def _widest_pattern(rule: str, listed: Collection[str], group: str, edition: int) -> str:
    for pattern in (_protocol_pattern(rule), f"{rule.rpartition('.')[0]}.*"):
        matches = _matches(pattern, group, edition)
        if rule in matches and all(match in listed for match in matches):
            return pattern
    return rule


@cache
def _matches(pattern: str, group: str, edition: int) -> tuple[str, ...]:
    if not pattern.endswith("*"):
        return (pattern,) if pattern in RULES else ()
    role = "consumer" if group.partition("/")[0] == MAIN_GROUPS["consumer"] else "producer"
    return tuple(
        rule
        for (rule, side), check in CHECKS.items()
        if side == role and rule.startswith(pattern[:-1]) and max(RULES[rule].since, check.since) <= edition
    )


def _expand(file: TomlFile, where: KeyPath, pattern: str, group: str, edition: int) -> tuple[str, ...]:
    if rules := _matches(pattern, group, edition):
        return rules
    raise file.mistake(where, f"unknown rule {pattern!r}{suggest(pattern, RULES, always=True)}")


def _check_table(file: TomlFile, where: KeyPath, table: dict[str, Any]) -> None:
    file.require_keys(where, _REQUIRED, optional=("gpu", "except"))
    kinds = {
        "subject": (str, "a string"),
        "gpu": (bool, "true or false"),
        "edition": (int, "a number"),
        "except": (dict, 'written as except."RULE" = ["CASE"]'),
    }
    for key, (kind, description) in kinds.items():
        if key in table and type(table[key]) is not kind:
            raise file.mistake((*where, key), f"{key} must be {description}, not {table[key]!r}")
    for path in (("cases",), ("rules",), *(("except", rule) for rule in table.get("except", ()))):
        file.require_strings((*where, *path))
    if not 1 <= table["edition"] <= EDITION:
        cause = f"this release has editions 1 to {EDITION}, not {table['edition']}"
        raise file.mistake((*where, "edition"), cause + "; upgrade array-interop" * (table["edition"] > 0))
    if len({case.rpartition("/")[0] for case in table["cases"]}) != 1:
        raise file.mistake((*where, "cases"), "give one or more cases, which differ only after the last /")
