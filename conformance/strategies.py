"""Hypothesis strategies for awkward arrays: those of `interop check --explore`, for your own tests too.

Everything shrinks towards a small, writable, aligned float32 array in C order.
"""

from __future__ import annotations

from collections.abc import Sequence

from conformance.cases import Array, Case, compact_strides, resolve_dtype

try:
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "the strategies need Hypothesis: pip install hypothesis", name="hypothesis"
    ) from error

__all__ = ["DTYPES", "arrays", "cases", "shapes"]

DTYPES = (
    *("float32", "float64", "float16", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "bool", "complex64", "complex128"),
)

_STEPS = (1, 2, -1, 0, 3, -2)


@st.composite
def shapes(draw: st.DrawFn, *, max_dims: int = 7, max_size: int = 2048) -> tuple[int, ...]:
    """Shapes with mostly short axes, some long ones, some of length 1 and a few empty.

    max_dims: the most axes. A shape may also have none.
    max_size: the most elements.
    """
    shape: list[int] = []
    for _ in range(draw(st.integers(0, max_dims))):
        longest = draw(st.sampled_from((4, 4, 12, 300)))
        shape.append(draw(st.integers(1, min(longest, max_size))))
        max_size //= shape[-1]
    is_empty = draw(_rarely())
    if shape and is_empty:
        shape[draw(st.integers(0, len(shape) - 1))] = 0
    return tuple(shape)


@st.composite
def cases(
    draw: st.DrawFn,
    *,
    dtypes: Sequence[str] = DTYPES,
    shapes: st.SearchStrategy[tuple[int, ...]] = shapes(),  # noqa: B008 (a strategy is immutable)
) -> Case:
    """`Case` objects: permuted, stepped, reversed, broadcast, padded, offset, unaligned and read-only.

    dtypes: the names of the types to choose from, as `Case` takes them. Examples shrink towards the first.
    shapes: a strategy for the shape, such as `shapes(max_dims=2)`.

    Example::

        @given(cases(dtypes=["float32"]))
        def test_conforms(case):
            assert conformance.check(mylib.asarray, cases=[case.name]).ok
    """
    dtype, shape = draw(st.sampled_from(dtypes)), draw(shapes)
    itemsize = resolve_dtype(dtype).itemsize
    strides = draw(_strides(shape, itemsize)) if draw(st.booleans()) else None
    offset = itemsize * draw(st.sampled_from((0, 0, 1, 2, 3, 16))) + draw(_rarely())
    if strides == compact_strides(shape, itemsize):
        strides = None
    return Case(dtype, shape, strides, offset, readonly=draw(_rarely()))


def arrays(
    *,
    dtypes: Sequence[str] = DTYPES,
    shapes: st.SearchStrategy[tuple[int, ...]] = shapes(),  # noqa: B008
) -> st.SearchStrategy[Array]:
    """NumPy arrays of known values, laid out as `cases` draws them.

    dtypes: the names of the types to choose from, as `Case` takes them. Examples shrink towards the first.
    shapes: a strategy for the shape, such as `shapes(max_dims=2)`.

    Example::

        @given(arrays(shapes=shapes(max_dims=3)))
        def test_import(values):
            assert mylib.asarray(values).tolist() == values.tolist()
    """
    return cases(dtypes=dtypes, shapes=shapes).map(Case.values)


@st.composite
def _strides(draw: st.DrawFn, shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The strides of a slice of a transposed array, so that elements overlap only along a broadcast axis."""
    strides, pitch = [0] * len(shape), itemsize
    for axis in draw(st.permutations(range(len(shape))[::-1])):
        step = draw(st.sampled_from(_STEPS)) if draw(st.booleans()) else 1
        strides[axis] = pitch * step
        if step and shape[axis] > 1:
            pitch *= shape[axis] * abs(step) + draw(_rarely())
    return tuple(strides)


def _rarely() -> st.SearchStrategy[bool]:
    return st.sampled_from((False,) * 7 + (True,))
