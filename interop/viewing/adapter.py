"""What a library can tell the core about its arrays that the protocols cannot."""

from __future__ import annotations

TYPE_CHECKING = False  # `typing` takes as long to import as this whole package
if TYPE_CHECKING:
    from typing import Any

    from interop.memory.dtype import DType
    from interop.viewing.views import View

# The built-in adapters, by the package that an array's type comes from. Each is imported on first need.
BUILT_IN_ADAPTERS = {
    "numpy": "interop.adapters.numpy",
    "torch": "interop.adapters.torch",
    "cupy": "interop.adapters.cupy",
    "numba.cuda": "interop.adapters.numba",
    "jax": "interop.adapters.jax",
    "jaxlib": "interop.adapters.jax",
    "pyarrow": "interop.adapters.pyarrow",
}


class Adapter:
    """Subclass this, override what applies, and pass an instance to `register_adapter`.

    A method that is not overridden is never called, and so costs nothing.
    """

    uses_dlpack = True
    """False if the array interfaces say more than `__dlpack__`, which is then used only on request."""

    can_be_captured = True
    """False if the library never works on a stream of a CUDA graph capture, so that none may wait for it."""

    def is_plain(self, cls: type) -> bool:
        """Whether a subclass may take the shortcuts: `describe`, the exchange table and the buffer.

        One that overrides a protocol never does.
        """
        return True

    def describe(self, array: Any) -> View | None:
        """A View of the array made without a protocol, or None to use the protocols."""
        return None

    def check(self, array: Any, dtype: DType | None) -> None:
        """Raise UnsupportedError if the array's memory does not hold its values.

        `dtype` is None if the exchange table has refused the array; raising then replaces that error.
        """

    def resolve(self, array: Any) -> object:
        """A new array with the values of one that `check` refuses, or None. Used where a copy is allowed."""
        return None

    def hold(self, array: Any) -> object:
        """The object that owns the memory, if the array itself can let go of it.

        With this method, the exchange table is asked for a borrowed tensor, which has no read-only flag.
        """
        return None

    def is_readonly(self, array: Any) -> bool:
        """True to mark memory read-only that the protocol calls writable. Asked once, on demand."""
        return False

    def dtype(self, array: Any) -> object:
        """The true dtype, where a `typestr` would be opaque."""
        return None

    def current_stream(self, array: Any, device: int) -> object:
        """The stream on which the library queues work for this array, or None if it is unknown."""
        return None

    def spare_stream(self, device: int) -> object:
        """A stream that nobody uses, for a library whose `__dlpack__` cannot take `stream=-1`."""
        return None
