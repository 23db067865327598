"""Reads the TOML files that users edit, so that every complaint names a line."""

from __future__ import annotations

import bisect
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conformance.results import UsageError, suggest

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class TomlFile:
    path: Path
    text: str
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> TomlFile:
        try:
            text = path.read_text(encoding="utf-8-sig")
            return cls(path, text, tomllib.loads(text))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UsageError(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8") from error
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {error}") from error

    def mistake(self, where: KeyPath, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.line_of(where)}: {cause}")

    def refuse_unknown_keys(self, where: KeyPath, valid: Collection[str]) -> None:
        for key in _follow(self.data, where):
            if key not in valid:
                raise self.mistake((*where, key), f"unknown key {key!r}{suggest(key, valid, always=True)}")

    def require_keys(self, where: KeyPath, required: Collection[str], optional: Collection[str]) -> None:
        self.refuse_unknown_keys(where, (*required, *optional))
        for key in required:
            if key not in _follow(self.data, where):
                raise self.mistake(where, f"this entry has no {key!r}")

    def require_strings(self, where: KeyPath) -> None:
        value = _follow(self.data, where)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise self.mistake(where, f"{where[-1]} must be a list of strings, not {value!r}")

    def tables(self, name: str) -> list[tuple[KeyPath, dict[str, Any]]]:
        """The place and the content of each table that starts with `[[name]]`."""
        tables = self.data.get(name, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise self.mistake((name,), f"each entry must be a table that starts with [[{name}]]")
        return [((name, index), table) for index, table in enumerate(tables)]

    def line_of(self, where: KeyPath) -> int:
        """The line on which the statement that defines `where` starts.

        tomllib keeps no positions, so this looks for the shortest head of the file that holds the key.
        """
        lines = self.text.split("\n")

        def defined_by(line: int) -> bool:
            for end in range(line, len(lines) + 1):
                try:
                    head = tomllib.loads("\n".join(lines[:end]))
                except tomllib.TOMLDecodeError:
                    continue  # The cut fell inside a value of several lines.
                return _follow(head, where) is not None
            return True

        return 1 + bisect.bisect_left(range(1, len(lines)), True, key=defined_by)


def _follow(data: Any, where: KeyPath) -> Any:
    try:
        for step in where:
            data = data[step]
    except LookupError:
        return None
    return data
