"""Prints the line coverage that `sitecustomize.py` logged, and fails below the floor in pyproject.toml."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import coverage

ROOT = Path(__file__).resolve().parents[2]
LOG = ROOT / "build" / "line-coverage.jsonl"


def main() -> int:
    executed: dict[str, set[int]] = defaultdict(set)
    for entry in LOG.read_text().splitlines():
        for file, lines in json.loads(entry).items():
            executed[file].update(lines)
    measurement = coverage.Coverage(None, config_file=ROOT / "pyproject.toml")
    measurement.get_data().add_lines(executed)
    # Every file is named, so that one which no test imports counts too.
    sources = [str(file) for package in ("interop", "conformance") for file in (ROOT / package).rglob("*.py")]
    percent = measurement.report(sources)
    floor: Any = measurement.get_option("report:fail_under")
    if percent < floor:
        print(f"line coverage is {percent:.2f}%, below the floor of {floor}%", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
