"""The awkward arrays, as source code: `values` is uploaded as `a`, from which each framework makes `x`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

_TABLE = "np.arange(1, 7, dtype='float32').reshape(2, 3)"
_ROW = "np.arange(1, 5, dtype='float32')"
_COMPLEX = "np.array([1 + 2j, 3 - 4j], 'complex64')"


def _in(frameworks: str, expression: str = "a") -> dict[str, str]:
    return dict.fromkeys(frameworks.split(), expression)


@dataclass(frozen=True)
class Awkward:
    name: str
    values: str
    # The frameworks that have such an array, and how each makes it.
    makers: Mapping[str, str] = field(default_factory=lambda: _in("numpy torch cupy numba jax"))
    truth: str = ""  # The values of `x`, in NumPy, if NumPy's own maker does not give them.
    races: bool = False

    @property
    def expected(self) -> str:
        return self.truth or self.makers.get("numpy", "a")


ARRAYS = (
    Awkward("contiguous", _TABLE),
    Awkward("transposed", _TABLE, _in("numpy torch cupy", "a.T")),
    Awkward("offset", _ROW, _in("numpy torch cupy numba", "a[1:]")),
    Awkward("stepped", _ROW, _in("numpy torch cupy numba", "a[::2]")),
    Awkward("reversed", _ROW, _in("numpy cupy", "a[::-1]")),
    Awkward(
        "broadcast",
        _ROW,
        {
            "numpy": "np.lib.stride_tricks.as_strided(a, (2, 4), (0, 4))",
            "torch": "a.expand(2, 4)",
            "cupy": "cp.broadcast_to(a, (2, 4))",
            "numba": "cuda.devicearray.DeviceNDArray((2, 4), (0, 4), a.dtype, gpu_data=a.gpu_data)",
        },
    ),
    Awkward("0-d", "np.array(7, 'float32')"),
    Awkward("empty", "np.zeros((0, 3), 'float32')"),
    Awkward("read-only", _ROW, {"numpy": "np.frombuffer(a.data.toreadonly(), a.dtype)"}),
    Awkward("byte-swapped", "np.arange(1, 5, dtype='>f4')", _in("numpy")),
    Awkward("masked", _ROW, {"numpy": "np.ma.array(a, mask=[0, 1, 0, 0])"}),
    Awkward("bool", "np.array([True, False, True])"),
    Awkward("int64", "np.array([2**40 + 1, 2], 'int64')", _in("numpy torch cupy numba")),
    Awkward("complex", _COMPLEX),
    Awkward(
        "bfloat16",
        _ROW,
        {
            "numpy": "aligned(a.astype(ml_dtypes.bfloat16))",
            "torch": "a.bfloat16()",
            "cupy": "cp.array(values.astype(ml_dtypes.bfloat16))",
            "jax": "a.astype('bfloat16')",
        },
        truth="a",
    ),
    Awkward("lazy conjugate", _COMPLEX, {"torch": "a.conj()"}, truth="a.conj()"),
    Awkward("lazy negative", _COMPLEX + "[:1]", {"torch": "a.conj().imag"}, truth="a.conj().imag"),
    Awkward("pending write", "np.zeros(4, 'float32')", _in("torch cupy numba"), truth="a + 1", races=True),
)
