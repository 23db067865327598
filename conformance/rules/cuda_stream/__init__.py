"""The rules of `__cuda_stream__`."""
