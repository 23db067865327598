"""Hand arrays and streams between libraries: right, or refused."""

__version__ = "0.1.0"

try:
    from interop import driver
except ModuleNotFoundError as error:
    raise ImportError(
        f"interop was imported from {__path__[0]}, whose Cython sources are not built. "
        "Run Python from another folder, or build them there with `pip install -e .`"
    ) from error

from interop import adapters as adapters
from interop.adapter import Adapter
from interop.constraints import Constraints
from interop.device import Device
from interop.dtype import DType, as_dtype
from interop.errors import (
    ConstraintError,
    DriverError,
    InteropError,
    NoProtocolError,
    ProtocolError,
    UnsupportedError,
)
from interop.loans import release_parked
from interop.protocols.cuda_stream import Stream, as_stream
from interop.reader import view
from interop.routing import register_adapter
from interop.views import View

# These need `typing` or `inspect`, each as slow to import as all of the above.
_ON_DEMAND = {
    "Exporter": "exporter",
    "Token": "sharing",
    "borrow": "scopes",
    "share": "sharing",
    "takes_views": "arguments",
    "to_cupy": "frameworks",
    "to_cupy_stream": "frameworks",
    "to_jax": "frameworks",
    "to_numba": "frameworks",
    "to_numba_stream": "frameworks",
    "to_numpy": "frameworks",
    "to_torch": "frameworks",
    "to_torch_stream": "frameworks",
    "use_stream": "scopes",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from interop.arguments import takes_views
    from interop.exporter import Exporter
    from interop.frameworks import (
        to_cupy,
        to_cupy_stream,
        to_jax,
        to_numba,
        to_numba_stream,
        to_numpy,
        to_torch,
        to_torch_stream,
    )
    from interop.scopes import borrow, use_stream
    from interop.sharing import Token, share
else:

    def __getattr__(name):
        if name not in _ON_DEMAND:
            raise AttributeError(f"module 'interop' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"interop.{_ON_DEMAND[name]}", fromlist=[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *_ON_DEMAND})


__all__ = [
    "Adapter",
    "ConstraintError",
    "Constraints",
    "DType",
    "Device",
    "DriverError",
    "Exporter",
    "InteropError",
    "NoProtocolError",
    "ProtocolError",
    "Stream",
    "Token",
    "UnsupportedError",
    "View",
    "as_dtype",
    "as_stream",
    "borrow",
    "driver",
    "register_adapter",
    "release_parked",
    "share",
    "takes_views",
    "to_cupy",
    "to_cupy_stream",
    "to_jax",
    "to_numba",
    "to_numba_stream",
    "to_numpy",
    "to_torch",
    "to_torch_stream",
    "use_stream",
    "view",
]
