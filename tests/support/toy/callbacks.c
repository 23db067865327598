/* The native half of the toy library: sound deleters, destructors and table slots, and broken ones. */
#include <Python.h>
#include <stdlib.h>
#include <string.h>

enum { LEGACY_CONTEXT = 48, LEGACY_DELETER = 56, VERSIONED_CONTEXT = 8, VERSIONED_DELETER = 16 };
typedef void (*Deleter)(char *);

static void sound(PyObject *context) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(context);
    PyGILState_Release(state);
}

static void leaking(PyObject *context) {}

static void without_gil(PyObject *context) { Py_DECREF(context); }

static void known_threads_only(PyObject *context) {
    if (Py_IsInitialized() && !PyGILState_GetThisThreadState()) abort();
    sound(context);
}

static void blind_to_shutdown(PyObject *context) {
    if (!Py_IsInitialized()) abort();
    sound(context);
}

#define DELETERS(name) \
    void name##_legacy(char *tensor) { name(*(PyObject **)(tensor + LEGACY_CONTEXT)); } \
    void name##_versioned(char *tensor) { name(*(PyObject **)(tensor + VERSIONED_CONTEXT)); }

DELETERS(sound)
DELETERS(leaking)
DELETERS(without_gil)
DELETERS(known_threads_only)
DELETERS(blind_to_shutdown)

void destroy_always(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    char *tensor = PyCapsule_GetPointer(capsule, name);
    Deleter deleter = *(Deleter *)(tensor + (strstr(name, "versioned") ? VERSIONED_DELETER : LEGACY_DELETER));
    if (deleter) deleter(tensor);
}

void destroy_if_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor") || PyCapsule_IsValid(capsule, "dltensor_versioned"))
        destroy_always(capsule);
}

void destroy_nothing(PyObject *capsule) {}

void destroy_and_clear_error(PyObject *capsule) {
    PyErr_Clear();
    destroy_if_unused(capsule);
}

/* As one does that tries PyCapsule_GetPointer, and clears the error that a used capsule gives. */
void destroy_by_trial(PyObject *capsule) {
    if (strncmp(PyCapsule_GetName(capsule), "used_", 5) == 0) PyErr_Clear();
    destroy_if_unused(capsule);
}

int table_export(PyObject *array, void **out) {
    PyObject *address = PyObject_CallMethod(array, "table_export", NULL);
    if (!address) return -1;
    *out = PyLong_AsVoidPtr(address);
    Py_DECREF(address);
    return 0;
}

int table_export_silent_failure(PyObject *array, void **out) {
    int result = table_export(array, out);
    PyErr_Clear();
    return result;
}
