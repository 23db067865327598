"""The exceptions of the package. Each type says who is at fault."""


class InteropError(Exception):
    """The base of every error that the package defines."""


class ProtocolError(InteropError, BufferError):
    """The producer's description of its memory is malformed."""


class UnsupportedError(InteropError, BufferError):
    """The array is sound, but the destination cannot hold it."""


class ConstraintError(InteropError, ValueError):
    """The array is not what the caller asked for."""


class NoProtocolError(InteropError, TypeError):
    """The object is not an array: it speaks none of the protocols."""


class DriverError(InteropError, RuntimeError):
    """The CUDA driver is out of reach, or a call to it failed.

    `message` says which. `code` and `name` are the driver's own, such as 2 and "CUDA_ERROR_OUT_OF_MEMORY".
    Both are None if no call was made.
    """

    def __init__(self, message: str, code: int | None = None, name: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.name = name


def shown(value: object) -> str:
    """A short repr for a message, safe on values that are huge, recursive or hostile."""
    import reprlib

    printer = reprlib.Repr()
    printer.maxlevel, printer.maxtuple, printer.maxlist = 3, 8, 8
    printer.maxstring = printer.maxother = 60
    try:
        return printer.repr(value)
    except ValueError:  # an integer with too many digits to print
        return f"<{type(value).__name__}>"


def malformed(protocol: str, field: str, value: object, problem: str) -> ProtocolError:
    """The error for one bad field of a description."""
    return ProtocolError(f"{protocol}: {field} is {shown(value)}, but {problem}")
