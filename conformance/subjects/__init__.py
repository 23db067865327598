"""The built-in subjects, one module each. They say how to drive a library, never what to expect of it."""
