from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

cdef extern from *:
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define PyObject_GetOptionalAttr _PyObject_LookupAttr
    #endif
    """
    int PyObject_GetOptionalAttr(object obj, object name, PyObject** result) except -1


cdef inline object optional(object obj, str name):
    """An attribute or None, without the cost of making an AttributeError."""
    cdef PyObject* found = NULL
    if not PyObject_GetOptionalAttr(obj, name, &found):
        return None
    value = <object>found
    Py_DECREF(value)
    return value
