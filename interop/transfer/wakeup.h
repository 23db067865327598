/* Lets a CUDA stream ask Python's main thread to run a function.
 *
 * A host function may neither call CUDA nor wait for the GIL, whose holder could be waiting for the
 * stream. Py_AddPendingCall does neither. The main thread runs the call between two bytecodes, and so
 * before the statement that follows its wait for that stream. */
#include <Python.h>
#include <stdatomic.h>

static int (*_Atomic on_wakeup)(void);
static atomic_int wakeup_is_queued; /* Python's queue is short, and others need it too */

static int run_wakeup(void *unused) {
    (void)unused;
    int (*function)(void) = atomic_load(&on_wakeup);
    atomic_store(&wakeup_is_queued, 0);
    return function ? function() : 0;
}

static void wake_main_thread(void *unused) {
    (void)unused;
    if (!atomic_load(&on_wakeup) || atomic_exchange(&wakeup_is_queued, 1)) return;
    if (Py_AddPendingCall(run_wakeup, NULL) != 0) atomic_store(&wakeup_is_queued, 0);
}

/* `function` returns 0, or -1 with a Python error set. NULL ends the wake-ups. */
static void set_wakeup(int (*function)(void)) { atomic_store(&on_wakeup, function); }
