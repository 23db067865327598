"""What Python cannot do for itself: touch capsules, call deleters without the GIL, count such calls."""

from cpython.exc cimport PyErr_Clear, PyErr_Occurred
from cpython.pycapsule cimport (
    PyCapsule_CheckExact,
    PyCapsule_Destructor,
    PyCapsule_GetDestructor,
    PyCapsule_GetName,
    PyCapsule_GetPointer,
    PyCapsule_New,
    PyCapsule_SetName,
)
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    PyThread_type_lock,
)
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport int32_t, uint32_t, uintptr_t
from libc.stdio cimport fflush, fputs, stderr
from libc.stdlib cimport atexit, calloc
from libc.string cimport memset, strcmp


cdef extern from "Python.h":
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interruptible) nogil
    void set_error "PyErr_SetNone"(PyObject* kind)
    void decref "Py_DecRef"(PyObject* obj)
    void* raw_pointer "PyCapsule_GetPointer"(PyObject* capsule, const char* name)
    const char* raw_name "PyCapsule_GetName"(PyObject* capsule)
    void fetch_error "PyErr_Fetch"(PyObject** kind, PyObject** value, PyObject** trace)
    void normalize_error "PyErr_NormalizeException"(PyObject** kind, PyObject** value, PyObject** trace)
    PyObject* PyExc_KeyError

cdef extern from "<stdlib.h>":
    void _Exit(int status) nogil

ctypedef void (*Deleter)(void*) noexcept nogil
ctypedef int (*ObjectSlot)(void*, void*) noexcept
ctypedef int (*StreamSlot)(int32_t, int32_t, void*) noexcept


# Capsules

# A capsule borrows its name, so every name that we hand out stays here.
cdef dict names = {}


cdef const char* lasting(bytes name) except? NULL:
    if name is None:
        return NULL
    cdef bytes kept = names.setdefault(name, name)
    return kept


def is_capsule(obj):
    return PyCapsule_CheckExact(obj)


def capsule_name(capsule):
    cdef const char* name = PyCapsule_GetName(capsule)
    return None if name == NULL else <bytes>name


def capsule_pointer(capsule):
    return <uintptr_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def has_destructor(capsule):
    return PyCapsule_GetDestructor(capsule) != NULL


def rename_capsule(capsule, bytes name):
    PyCapsule_SetName(capsule, lasting(name))


def new_capsule(uintptr_t pointer, bytes name):
    """A capsule with no destructor."""
    return PyCapsule_New(<void*>pointer, lasting(name), NULL)


def drop_while_raising(list holder not None):
    """Drops the holder's last item while an exception is pending. Returns whether the exception survived."""
    item = holder.pop()
    cdef PyObject* last = <PyObject*>item
    Py_INCREF(item)
    del item
    set_error(PyExc_KeyError)
    decref(last)
    cdef bint survived = PyErr_Occurred() == PyExc_KeyError
    PyErr_Clear()
    return survived


# Calling a producer's deleter

cdef struct Call:
    Deleter deleter
    void* tensor
    PyThread_type_lock done


cdef PyThread_type_lock held_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError()
    PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef int start_thread(void (*function)(void*) noexcept nogil, void* argument) except -1:
    if <long>PyThread_start_new_thread(function, argument) == -1:
        raise RuntimeError("cannot start a thread")
    return 0


def call_deleter(uintptr_t deleter, uintptr_t tensor):
    (<Deleter>deleter)(<void*>tensor)


def call_deleter_without_gil(uintptr_t deleter, uintptr_t tensor):
    with nogil:
        (<Deleter>deleter)(<void*>tensor)


cdef void run_call(void* argument) noexcept nogil:
    cdef Call* call = <Call*>argument
    call.deleter(call.tensor)
    PyThread_release_lock(call.done)


def call_deleter_in_thread(uintptr_t deleter, uintptr_t tensor):
    """Calls it from a thread that Python has never seen, and waits."""
    cdef Call call = Call(<Deleter>deleter, <void*>tensor, held_lock())
    start_thread(run_call, &call)
    with nogil:
        PyThread_acquire_lock(call.done, WAIT_LOCK)
    PyThread_free_lock(call.done)


EXIT_CALL_BEGAN = "calling the deleter at exit\n"
EXIT_CALL_RETURNED = "the deleter returned\n"
cdef Call last_call


cdef void run_last_call() noexcept nogil:
    fputs("calling the deleter at exit\n", stderr)
    fflush(stderr)
    last_call.deleter(last_call.tensor)
    fputs("the deleter returned\n", stderr)
    fflush(stderr)
    _Exit(0)


def call_deleter_at_exit(uintptr_t deleter, uintptr_t tensor):
    """Calls it after the interpreter has shut down, between two lines on stderr."""
    last_call.deleter = <Deleter>deleter
    last_call.tensor = <void*>tensor
    atexit(run_last_call)


cdef Deleter* tapped_field
cdef Deleter tapped_deleter
cdef int tapped_count


cdef void tap(void* tensor) noexcept nogil:
    global tapped_count
    tapped_count += 1
    tapped_field[0] = tapped_deleter
    tapped_deleter(tensor)


def tap_deleter(uintptr_t field):
    """Reroutes the deleter stored at `field` through a counter. One tensor is tapped at a time."""
    global tapped_field, tapped_deleter, tapped_count
    tapped_field = <Deleter*>field
    tapped_deleter = tapped_field[0]
    tapped_count = 0
    tapped_field[0] = tap


def tapped_calls():
    return tapped_count


# Calling the C exchange table

cdef object take_error():
    cdef PyObject* kind
    cdef PyObject* value
    cdef PyObject* trace
    fetch_error(&kind, &value, &trace)
    if kind == NULL:
        return None
    normalize_error(&kind, &value, &trace)
    error = <object>value
    decref(kind)
    decref(value)
    decref(trace)
    return error


def call_slot(uintptr_t function, uintptr_t source, uintptr_t out):
    """Calls `int function(source, out)`. Returns its result and the exception that it set, if any."""
    cdef int result = (<ObjectSlot>function)(<void*>source, <void*>out)
    error = take_error()
    return result, error


def call_stream_slot(uintptr_t function, int32_t device_type, int32_t device_id, uintptr_t out):
    cdef int result = (<StreamSlot>function)(device_type, device_id, <void*>out)
    error = take_error()
    return result, error


def adopt(uintptr_t reference):
    """Takes over an owned reference."""
    obj = <object><PyObject*>reference
    decref(<PyObject*>reference)
    return obj


# The specimens' deleter

cdef struct Tally:
    long calls
    Deleter* deleter_field
    void* spoiled
    size_t spoiled_size


cdef void count_call(void* tensor) noexcept nogil:
    cdef Tally* tally = <Tally*>tensor - 1
    tally.calls += 1
    if tally.spoiled != NULL:
        memset(tally.spoiled, 0xDD, tally.spoiled_size)
        tally.spoiled = NULL


cdef void destroy_capsule(PyObject* capsule) noexcept:
    cdef const char* name = raw_name(capsule)
    if name == NULL or (strcmp(name, "dltensor") != 0 and strcmp(name, "dltensor_versioned") != 0):
        return
    cdef void* tensor = raw_pointer(capsule, name)
    cdef Tally* tally = <Tally*>tensor - 1
    if tally.deleter_field[0] != NULL:
        tally.deleter_field[0](tensor)


cdef class CountedBlock:
    """Zeroed room for a managed tensor whose deleter only counts.

    It is never freed, so a late or a second call is counted and does no harm.
    """

    cdef Tally* tally

    def __cinit__(self, size_t size, size_t deleter_offset):
        self.tally = <Tally*>calloc(1, sizeof(Tally) + size)
        if self.tally == NULL:
            raise MemoryError()
        self.tally.deleter_field = <Deleter*>(<char*>(self.tally + 1) + deleter_offset)
        self.tally.deleter_field[0] = count_call

    @property
    def address(self):
        return <uintptr_t>(self.tally + 1)

    @property
    def calls(self):
        return self.tally.calls

    def spoil_when_deleted(self, uintptr_t address, size_t size):
        """Has the deleter overwrite that host memory, as freeing it might."""
        self.tally.spoiled = <void*>address
        self.tally.spoiled_size = size

    def capsule(self, bytes name):
        return PyCapsule_New(self.tally + 1, lasting(name), <PyCapsule_Destructor>destroy_capsule)


# The specimens' buffer slots

cdef class BufferExporter:
    """A base class with the buffer protocol, which a class in Python 3.11 cannot otherwise have.

    A subclass defines `fill_buffer(address, flags)`, which sets every member of the Py_buffer but `obj`. If
    it puts the address of a `CountedBlock` in `internal`, the release counts as a call of that deleter.
    """

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        buffer.internal = NULL
        self.fill_buffer(<uintptr_t>buffer, flags)
        buffer.obj = self

    def __releasebuffer__(self, Py_buffer* buffer):
        if buffer.internal != NULL:
            count_call(buffer.internal)


# The gate's timer

cdef struct Countdown:
    uint32_t* word
    long long microseconds
    PyThread_type_lock hurry
    PyThread_type_lock done


cdef void count_down(void* argument) noexcept nogil:
    cdef Countdown* countdown = <Countdown*>argument
    PyThread_acquire_lock_timed(countdown.hurry, countdown.microseconds, 0)
    countdown.word[0] = 1
    PyThread_release_lock(countdown.done)


cdef class Timer:
    """Sets the 32-bit word at `address` to 1 after `seconds`, from a thread that never takes the GIL."""

    cdef Countdown countdown
    cdef bint running

    def __cinit__(self, uintptr_t address, double seconds):
        self.countdown = Countdown(<uint32_t*>address, <long long>(seconds * 1e6), held_lock(), held_lock())
        start_thread(count_down, &self.countdown)
        self.running = True

    def __dealloc__(self):
        self.join()

    def fire(self):
        """Sets the word now, if the time has not run out already."""
        self.join()

    cdef void join(self) noexcept:
        if self.running:
            self.running = False
            PyThread_release_lock(self.countdown.hurry)
            PyThread_acquire_lock(self.countdown.done, WAIT_LOCK)
            PyThread_free_lock(self.countdown.hurry)
            PyThread_free_lock(self.countdown.done)
