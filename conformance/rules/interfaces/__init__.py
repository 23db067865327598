"""The rules of `__array_interface__` and `__cuda_array_interface__`, which share most checks."""
