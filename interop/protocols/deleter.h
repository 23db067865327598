/* Dropping a Python reference from a DLPack deleter, which any thread can call at any time.
 *
 * A thread that asks for the GIL during shutdown is killed or hangs, and asking whether shutdown has
 * begun is a race. So an atexit hook shuts a door and waits for the deleters already through it;
 * later ones leak their reference, which is harmless in a process that is ending. */
#include <Python.h>
#include <stdatomic.h>

static atomic_int door_is_shut;
static atomic_int deleters_inside;

static void drop_reference(void *object) {
    atomic_fetch_add(&deleters_inside, 1);
    if (!atomic_load(&door_is_shut) && Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)object);
        PyGILState_Release(state);
    }
    atomic_fetch_sub(&deleters_inside, 1);
}

static void shut_door(void) { atomic_store(&door_is_shut, 1); }
static int count_deleters_inside(void) { return atomic_load(&deleters_inside); }
