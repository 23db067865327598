"""Source code that is copied into snippets, and runs only there. It may use NumPy and the standard library.

A recipe is a function whose assertions hold for a sound library. It becomes the snippet's `main`. The other
definitions are helpers, which a snippet gets if it uses them. Their names are unique across these modules.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

Body = Callable[[], None]


class Recipe(NamedTuple):
    """A function, and the findings that it can show.

    when, saying: text that the name of the case, and the finding's message, must contain.
    kinds: the consumers that it suits, if not all, as `definitions.kind_of` names them.
    """

    body: Body
    role: str
    rules: tuple[str, ...]
    when: str = ""
    saying: str = ""
    kinds: tuple[str, ...] = ()


RECIPES: list[Recipe] = []
"""The first that fits a finding is used."""


def _shows(role: str, *rules: str, **conditions: Any) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        RECIPES.append(Recipe(body, role, rules, **conditions))
        return body

    return register


for_producers = partial(_shows, "producer")
for_consumers = partial(_shows, "consumer")
