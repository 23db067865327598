"""Hand arrays and streams between libraries: right, or refused."""

from interop.errors import ConstraintError as ConstraintError
from interop.errors import DriverError as DriverError
from interop.errors import InteropError as InteropError
from interop.errors import NoProtocolError as NoProtocolError
from interop.errors import ProtocolError as ProtocolError
from interop.errors import UnsupportedError as UnsupportedError

__version__ = "0.1.0"

# Each name is loaded on first use, so a library pays nothing for importing the package.
_MODULES = {
    "Adapter": "adapter",
    "takes_views": "arguments",
    "Constraints": "constraints",
    "Device": "device",
    "DType": "dtype",
    "as_dtype": "dtype",
    "Exporter": "exporter",
    "to_cupy": "frameworks",
    "to_cupy_stream": "frameworks",
    "to_jax": "frameworks",
    "to_numba": "frameworks",
    "to_numba_stream": "frameworks",
    "to_numpy": "frameworks",
    "to_torch": "frameworks",
    "to_torch_stream": "frameworks",
    "release_parked": "loans",
    "Stream": "protocols.cuda_stream",
    "as_stream": "protocols.cuda_stream",
    "view": "reader",
    "register_adapter": "routing",
    "borrow": "scopes",
    "use_stream": "scopes",
    "Token": "sharing",
    "share": "sharing",
    "View": "views",
}
_PACKAGES = ("driver", "protocols")

TYPE_CHECKING = False  # `typing` is slower to import than the whole core
if TYPE_CHECKING:
    from interop import driver as driver
    from interop import protocols as protocols
    from interop.adapter import Adapter as Adapter
    from interop.arguments import takes_views as takes_views
    from interop.constraints import Constraints as Constraints
    from interop.device import Device as Device
    from interop.dtype import DType as DType
    from interop.dtype import as_dtype as as_dtype
    from interop.exporter import Exporter as Exporter
    from interop.frameworks import to_cupy as to_cupy
    from interop.frameworks import to_cupy_stream as to_cupy_stream
    from interop.frameworks import to_jax as to_jax
    from interop.frameworks import to_numba as to_numba
    from interop.frameworks import to_numba_stream as to_numba_stream
    from interop.frameworks import to_numpy as to_numpy
    from interop.frameworks import to_torch as to_torch
    from interop.frameworks import to_torch_stream as to_torch_stream
    from interop.loans import release_parked as release_parked
    from interop.protocols.cuda_stream import Stream as Stream
    from interop.protocols.cuda_stream import as_stream as as_stream
    from interop.reader import view as view
    from interop.routing import register_adapter as register_adapter
    from interop.scopes import borrow as borrow
    from interop.scopes import use_stream as use_stream
    from interop.sharing import Token as Token
    from interop.sharing import share as share
    from interop.views import View as View
else:
    __all__ = [*(name for name in dir() if name.endswith("Error")), *_MODULES, *_PACKAGES]

    def __getattr__(name):
        if name not in _MODULES and name not in _PACKAGES:
            raise AttributeError(f"module 'interop' has no attribute {name!r}")
        try:
            module = __import__(f"interop.{_MODULES.get(name, name)}", fromlist=[name])
        except ModuleNotFoundError as error:
            raise ImportError(
                f"interop was imported from {__path__[0]}, whose Cython sources are not built. "
                "Run Python from another folder, or build them there with `pip install -e .`"
            ) from error
        value = globals()[name] = module if name in _PACKAGES else getattr(module, name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
