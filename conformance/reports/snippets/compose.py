"""Writes the snippets that may show one finding. It runs in the worker, where the subject is loaded."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse, pairwise

from conformance.engine import in_worker
from conformance.engine.targets import Target
from conformance.registry import RULES
from conformance.reports.snippets.catalogue import Finding, as_main, recipe_for, statements_for
from conformance.reports.snippets.definitions import (
    ConsumerDefinitions,
    Definitions,
    ProducerDefinitions,
    kind_of,
)
from conformance.reports.snippets.excerpt import NoSnippet
from conformance.reports.snippets.names import bound_names, renamed
from conformance.reports.snippets.recipes import Body, imports
from conformance.reports.snippets.scenarios import Interruption, Rehearsal
from conformance.reports.snippets.subject_source import SubjectSource
from conformance.rules import CHECKS
from conformance.rules.harness.attempt import Attempt
from conformance.subject import CUDA_STREAM
from conformance.verdicts import show_error

Plans = Iterator[tuple[Body, Definitions]]


def compose(target: Target, finding: Finding) -> tuple[list[str], str]:
    """The snippets to try, the simplest first, or else why there are none."""
    try:
        return snippets_for(finding, partial(SubjectSource, target)), ""
    except NoSnippet as reason:
        return [], str(reason)
    except Exception as error:  # The subject's code runs here, and its source may be anything.
        return [], f"writing it raised {show_error(error)}"


def snippets_for(finding: Finding, new_source: Callable[[], SubjectSource]) -> list[str]:
    plans = (_for_a_producer if finding.role == "producer" else _for_a_consumer)(finding, new_source)
    snippets = [_written(recipe, definitions, finding.refusals) for recipe, definitions in plans]
    if not snippets:
        raise NoSnippet("the suite has none for this kind of finding")
    return list(dict.fromkeys(snippets))


def _for_a_producer(finding: Finding, new_source: Callable[[], SubjectSource]) -> Plans:
    if recipe := recipe_for(finding):
        sample = in_worker.sample_of(finding.case_id)
        yield recipe, ProducerDefinitions(sample, new_source(), RULES[finding.rule].protocol)


def _for_a_consumer(finding: Finding, new_source: Callable[[], SubjectSource]) -> Plans:
    """A copy is tried with the case as its source and as its destination."""
    protocol, case_id = RULES[finding.rule].protocol, finding.case_id
    if protocol == CUDA_STREAM:
        return
    first = Attempt(in_worker.loaded().subject, protocol, case_id.group, case_id.label, case_id.case)
    first.assumed, check = first.simplest, CHECKS[finding.rule, "consumer"]
    for attempt in [first, replace(first, as_destination=True)] if kind_of(first) == "copies" else [first]:
        if recipe := recipe_for(finding, kind_of(attempt)):
            specimen = Interruption(**vars(attempt)).first_specimen(check)
            yield recipe, ConsumerDefinitions(attempt, new_source(), specimen)
            continue
        for specimen, flaw in Rehearsal(**vars(attempt)).offers_of(check):
            recipe = imports.illegal_input if flaw else imports.legal_input
            yield recipe, ConsumerDefinitions(attempt, new_source(), specimen, flaw)


def _written(recipe: Body, definitions: Definitions, refusals: str) -> str:
    """The recipe comes first, for the reader, and then the subject's code, to whose names ours give way."""
    main = as_main(recipe)
    ours = [main, *statements_for(main, definitions.define), _ending(refusals)]
    source, taken = definitions.source, definitions.source.excerpt.names
    bindings = {name: code for name, code in definitions.bindings.items() if name != code}
    clashes = bindings.keys() & taken.keys()
    clashes |= {
        name for code in ours for name in bound_names(ast.parse(code)) if taken.get(name, code) != code
    }
    main, *ours = (renamed(code, clashes) for code in ours)
    statements = [
        # The subject's annotations may name types that were left behind.
        *["from __future__ import annotations"] * any(map(_has_annotations, source.statements)),
        *sorted(filter(_is_import, ours)),
        main,
        *[f"import sys\nsys.path += {source.folders!a}"] * bool(source.folders),
        *source.statements,
        *(f"{name}{'_' * (name in clashes)} = {code}" for name, code in bindings.items()),
        *filterfalse(_is_import, ours),
    ]
    return _joined(
        [code for at, code in enumerate(statements) if not _is_import(code) or code not in statements[:at]]
    )


def _ending(refusals: str) -> str:
    ending = 'main()\nprint("No fault")'
    if not refusals:
        return ending
    handler = f'except {refusals} as error:\n    print("Refused, which is allowed:", error)'
    return f"try:\n{textwrap.indent(ending, '    ')}\n{handler}"


def _is_import(code: str) -> bool:
    return code.startswith(("import ", "from "))


def _has_annotations(code: str) -> bool:
    nodes = ast.walk(ast.parse(code))
    return any(getattr(node, "annotation", None) or getattr(node, "returns", None) for node in nodes)


def _joined(statements: list[str]) -> str:
    """Statements of one line stand together."""
    text = statements[0]
    for before, code in pairwise(statements):
        text += ("\n\n\n" if "\n" in before + code else "\n") + code
    return text + "\n"
