"""Workers need POSIX. Its modules are imported where they are used, so that all else loads anywhere."""

from conformance.results import UsageError


def require_posix() -> None:
    try:
        import fcntl  # noqa: F401
        import resource  # noqa: F401
    except ImportError:
        raise UsageError(
            "the conformance suite needs a POSIX system, such as Linux, for its worker processes"
        ) from None
