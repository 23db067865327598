"""All that each framework needs, one module apiece. A module is loaded when its framework first appears."""

from interop.routing import register_adapter

# The package that a type comes from, and the module here that knows it.
for package, module in {
    "numpy": "numpy",
    "torch": "torch",
    "cupy": "cupy",
    "numba.cuda": "numba",
    "jax": "jax",
    "jaxlib": "jax",
    "pyarrow": "pyarrow",
}.items():
    register_adapter(package, f"interop.adapters.{module}")
