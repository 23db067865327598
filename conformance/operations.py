"""Consumers that return no array, such as kernels. The suite judges them by what they compute or write."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from conformance.results import UsageError

Kind = Literal["sums", "fills", "copies"]

_PARAMETERS = {"sums": ("array",), "fills": ("array", "value"), "copies": ("source", "destination")}


@dataclass(frozen=True)
class Operation:
    """What `sums`, `fills` and `copies` return. Calling it calls `function`."""

    kind: Kind
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        parameters = _PARAMETERS[self.kind]
        wanted = f"conformance.{self.kind} needs a function f({', '.join(parameters)})"
        if not callable(self.function):
            raise UsageError(f"{wanted}, not {self.function!r}")
        try:
            inspect.signature(self.function).bind(*parameters)
        except ValueError:  # a compiled function may have no signature
            pass
        except TypeError as error:
            raise UsageError(f"{wanted}; calling {self.function!r} so gives: {error}") from None

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def sums(f: Callable[[Any], Any]) -> Operation:
    """A consumer, from a function that adds up an array. Use it wherever the suite takes a `take(obj)`.

    f: `f(array)` returns the sum of the elements, as a number or an array of one element. It may raise for
        an array that it does not take.

    >>> import numpy as np
    >>> consumer = sums(lambda array: np.from_dlpack(array).sum())
    """
    return Operation("sums", f)


def fills(f: Callable[[Any, Any], object]) -> Operation:
    """A consumer, from a function that writes to an array. Use it wherever the suite takes a `take(obj)`.

    f: `f(array, value)` writes `value`, a Python number of the array's kind, to every element. It must have
        finished when it returns, and may raise for an array that it does not take.

    >>> import numpy as np
    >>> consumer = fills(lambda array, value: np.asarray(array).fill(value))
    """
    return Operation("fills", f)


def copies(f: Callable[[Any, Any], object]) -> Operation:
    """A consumer, from a function that copies an array. Use it wherever the suite takes a `take(obj)`.

    f: `f(source, destination)` copies one array into another of the same shape and dtype. It must have
        finished when it returns, and may raise for arrays that it does not take.

    >>> import numpy as np
    >>> consumer = copies(lambda source, destination: np.copyto(np.asarray(destination), np.asarray(source)))
    """
    return Operation("copies", f)
