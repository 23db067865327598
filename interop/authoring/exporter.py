"""Exporter: a base class that speaks every protocol, given one method."""

from typing import Any

from interop.errors import shown
from interop.viewing.adapter import Adapter
from interop.viewing.read import view
from interop.viewing.routes import register_adapter
from interop.viewing.views import View


class Exporter:
    """Gives a subclass DLPack and the array interface that fits its device.

    The instance must keep its memory and its stream alive, since an interface dict holds nothing.
    """

    __slots__ = ()

    def __interop_view__(self) -> View:
        """Describe the memory as it is now, usually with `View.from_pointer`."""
        raise NotImplementedError(f"{type(self).__name__} must define __interop_view__")

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        held = view(_Described(self))  # so that the capsule holds the instance, whichever owner it named
        return held.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """NumPy asks for this when the interface fails. Without it, it would make an array of one object."""
        return view(_Described(self)).__array__(dtype, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _describe(self).__dlpack_device__()

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return _describe(self).__array_interface__

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _describe(self).__cuda_array_interface__


def _describe(exporter: Exporter) -> View:
    described = exporter.__interop_view__()
    if not isinstance(described, View):
        raise TypeError(f"{type(exporter).__name__}.__interop_view__ returned {shown(described)}, not a View")
    return described


class _Described:
    """Stands for an Exporter while it exports, since a subclass may wrap `__dlpack__` around ours."""

    def __init__(self, exporter: Exporter) -> None:
        self.exporter = exporter


class _ExporterAdapter(Adapter):
    def describe(self, array: Any) -> View:
        return _describe(array.exporter if isinstance(array, _Described) else array)


register_adapter(Exporter, _ExporterAdapter())
register_adapter(_Described, _ExporterAdapter())
