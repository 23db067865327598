"""What a run of the suite produces."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["pass", "fail", "crash", "timeout", "warn", "unsupported", "skipped", "xfail"]

STATUSES: tuple[Status, ...] = ("crash", "timeout", "fail", "warn", "xfail", "pass", "unsupported", "skipped")
FAILURES: frozenset[Status] = frozenset({"fail", "crash", "timeout"})
FINDINGS: frozenset[Status] = FAILURES | {"warn"}

NO_CASE = "-"  # the case of a result that says why a rule had none


class UsageError(Exception):
    """Bad usage or set-up. The command prints the message and exits with 2."""


class ConformanceWarning(UserWarning):
    """Under pytest: a finding of status `warn`, or a stale entry in the baseline."""


@dataclass(frozen=True)
class Result:
    """The verdict of one rule on one case of one subject."""

    subject: str
    rule: str
    case: str
    status: Status
    message: str = ""
    expected: str = ""
    observed: str = ""


@dataclass
class Report:
    """The results of a run, and the machine that gave them."""

    results: list[Result] = field(default_factory=list)
    environment: dict[str, Any] = field(default_factory=dict)

    @property
    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    @property
    def findings(self) -> list[Result]:
        """The results that fail, crash, time out or warn."""
        return [result for result in self.results if result.status in FINDINGS]

    @property
    def ok(self) -> bool:
        return self.exit_code() == 0

    def exit_code(self, *, strict: bool = False) -> int:
        """0 for a clean run, 1 for findings, 2 if nothing was checked."""
        seen = set(self.counts)
        if seen & (FINDINGS if strict else FAILURES):
            return 1
        return 0 if seen - {"skipped", "unsupported"} else 2
