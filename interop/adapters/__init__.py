"""All that each framework needs, one module apiece. A module is loaded when its framework first appears."""

# By the package that an array's type comes from.
MODULES = {
    "numpy": "interop.adapters.numpy",
    "torch": "interop.adapters.torch",
    "cupy": "interop.adapters.cupy",
    "numba.cuda": "interop.adapters.numba",
    "jax": "interop.adapters.jax",
    "jaxlib": "interop.adapters.jax",
    "pyarrow": "interop.adapters.pyarrow",
}
