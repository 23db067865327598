"""Processes that may crash or hang without harm to the caller. Knows no rule."""
