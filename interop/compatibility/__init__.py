"""Keeps the module paths of earlier releases importable, for old programs and old pickles."""
