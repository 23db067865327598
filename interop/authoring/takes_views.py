"""`takes_views`: a function's annotated array arguments arrive as checked Views on one stream."""

import functools
import inspect
import types
import typing
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Any, TypeVar

from interop.errors import InteropError
from interop.handoffs.borrowing import borrowed_view
from interop.protocols.cuda_stream import Stream, as_stream
from interop.viewing.constraints import Constraints
from interop.viewing.read import view_on
from interop.viewing.views import View

Result = TypeVar("Result")


class _ArrayParameter(typing.NamedTuple):
    constraints: tuple[Constraints, ...]
    optional: bool


def _parse(annotation: Any) -> _ArrayParameter | None:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated and (inner := _parse(parts[0])):
        extra = tuple(part for part in parts[1:] if isinstance(part, Constraints))
        return inner._replace(constraints=inner.constraints + extra)
    if origin in (typing.Union, types.UnionType) and len(parts) == 2 and type(None) in parts:
        inner = _parse(parts[parts[0] is type(None)])
        return inner and inner._replace(optional=True)
    return _ArrayParameter((), False) if annotation is View else None


def _array_parameters(
    function: Callable[..., Any], signature: inspect.Signature
) -> dict[str, _ArrayParameter]:
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    found = {}
    for name, parameter in signature.parameters.items():
        # One at a time, so that an unrelated annotation which cannot be resolved does no harm.
        holder = types.SimpleNamespace(__annotations__={name: parameter.annotation})
        try:
            annotation = typing.get_type_hints(holder, namespace, include_extras=True)[name]
        except NameError as error:
            if "View" not in str(parameter.annotation):
                continue
            raise TypeError(
                f"{function.__qualname__}(): the annotation of {name!r} fails: {error}"
            ) from error
        if array := _parse(annotation):
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(
                    f"{function.__qualname__}(): {name!r} must be a named parameter to take a View"
                )
            found[name] = array
    if not found:
        raise TypeError(f"{function.__qualname__}() has no parameter annotated with interop.View")
    return found


def _checked_view(obj: object, parameter: _ArrayParameter, stream: Stream | None) -> View:
    view = view_on(obj, stream)
    for constraints in parameter.constraints:
        constraints.check(view)
    return view


def takes_views(function: Callable[..., Result]) -> Callable[..., Result]:
    """Convert each argument annotated `View`, or `Annotated[View, Constraints(...)]`, from any array.

    The stream is the argument named `stream`, else that of the first array with one; a `stream`
    parameter receives it as a Stream. When the function returns, the producers wait for that stream, and
    for each one that a view was handed to.

    Args:
        function: The function to wrap. Its other arguments and its result pass unchanged.

    >>> @takes_views
    ... def length(array: View) -> int:
    ...     return array.shape[0]
    >>> length(b"abc")
    3
    """
    signature = inspect.signature(function)
    parameters = _array_parameters(function, signature)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = bound.arguments
        stream = None if values.get("stream") is None else as_stream(values["stream"])
        views: dict[str, View] = {}
        for name, parameter in parameters.items():
            if values[name] is None and parameter.optional:
                continue
            try:
                views[name] = _checked_view(values[name], parameter, stream)
            except InteropError as error:
                error.args = (f"{function.__qualname__}() argument {name!r}: {error}",)
                raise
            except Exception as error:
                error.add_note(f"in argument {name!r} of {function.__qualname__}()")
                raise
            stream = stream or views[name].stream
        if "stream" in values:
            values["stream"] = stream
        with ExitStack() as endings:
            for name, view in views.items():
                values[name], borrowing = borrowed_view(view, stream)
                endings.callback(borrowing.end, any(each.writable for each in parameters[name].constraints))
            return function(*bound.args, **bound.kwargs)

    return call
