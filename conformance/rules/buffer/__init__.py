"""The rules of Python's buffer protocol."""
