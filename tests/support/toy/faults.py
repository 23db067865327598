"""How a planted fault is declared."""

from dataclasses import dataclass

from conformance import Subject

FAULTS = {}


@dataclass(frozen=True)
class Fault:
    """`rule` must give `status` on `case`, and no rule but those in `also` may give a finding.

    A producer is checked on `case` alone, and on the cases in `beside`.
    """

    rule: str
    role: str
    case: str
    status: str
    subject: Subject
    needs_gpu: bool
    also: tuple[str, ...]
    beside: tuple[str, ...]


def plant(rule, case, status, subject, *, gpu=False, also=(), beside=()):
    role = "consumer" if case.startswith("consumer/") else "producer"
    name = f"{rule}-{role}"
    name += f"-{sum(key.startswith(name) for key in FAULTS) + 1}" if name in FAULTS else ""
    needs_gpu = gpu or "cuda/" in case or case == "stream"
    FAULTS[name] = Fault(rule, role, case, status, subject, needs_gpu, also, beside)


def breaks(rule, case, status="fail", **traits):
    """Plants the class that it decorates."""

    def register(cls):
        plant(rule, case, status, cls.subject(), **traits)
        return cls

    return register


def override(base, rule, case, status="fail", *, gpu=False, also=(), **members):
    """Plants a subclass of `base` that has `members` in place of the sound ones."""
    plant(rule, case, status, type("Broken", (base,), members).subject(), gpu=gpu, also=also)


def skip(*arguments):
    """In place of a step that the subject leaves out."""
