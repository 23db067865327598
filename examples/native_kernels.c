/* Three kernels over float32 arrays on the host, which read their arguments through DLPack and return no
 * array. check_kernels.py puts them under the suite. They need only Python.h and dlpack.h 1.0 or later. */
#include <Python.h>
#include <dlpack/dlpack.h>

/* A tensor that we own until `let_go`. Exactly one of the two structs is set. */
typedef struct {
    DLManagedTensorVersioned *versioned;
    DLManagedTensor *legacy;
    const DLTensor *tensor;
    int64_t size;
} Argument;

static void let_go(Argument *argument) {
    if (argument->versioned && argument->versioned->deleter) argument->versioned->deleter(argument->versioned);
    if (argument->legacy && argument->legacy->deleter) argument->legacy->deleter(argument->legacy);
}

static int refuse(Argument *argument, const char *reason) {
    let_go(argument); /* first, since a deleter may run Python code */
    PyErr_SetString(PyExc_BufferError, reason);
    return -1;
}

static PyObject *capsule_of(PyObject *array) {
    PyObject *method = PyObject_GetAttrString(array, "__dlpack__");
    if (method == NULL) return NULL;
    PyObject *keywords = Py_BuildValue("{s(ii)}", "max_version", 1, 0);
    PyObject *capsule = keywords ? PyObject_VectorcallDict(method, NULL, 0, keywords) : NULL;
    if (capsule == NULL && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* the producer is older than max_version */
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(keywords);
    Py_DECREF(method);
    return capsule;
}

static int take(PyObject *array, int will_write, Argument *argument) {
    *argument = (Argument){.size = 1};
    PyObject *capsule = capsule_of(array);
    if (capsule == NULL) return -1;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        argument->versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        PyCapsule_SetName(capsule, "used_dltensor_versioned");
    } else if (PyCapsule_IsValid(capsule, "dltensor")) {
        argument->legacy = PyCapsule_GetPointer(capsule, "dltensor");
        PyCapsule_SetName(capsule, "used_dltensor");
    }
    Py_DECREF(capsule);
    const DLManagedTensorVersioned *versioned = argument->versioned;
    if (!versioned && !argument->legacy) return refuse(argument, "__dlpack__ gave no unused capsule");
    if (versioned && versioned->version.major != 1) return refuse(argument, "DLPack 1.x is needed");
    if (versioned && will_write && versioned->flags & DLPACK_FLAG_BITMASK_READ_ONLY) {
        return refuse(argument, "the array is read-only");
    }
    const DLTensor *tensor = argument->tensor = versioned ? &versioned->dl_tensor : &argument->legacy->dl_tensor;
    if (tensor->device.device_type != kDLCPU || tensor->dtype.code != kDLFloat || tensor->dtype.bits != 32 ||
        tensor->dtype.lanes != 1 || ((uintptr_t)tensor->data + tensor->byte_offset) % sizeof(float)) {
        return refuse(argument, "an aligned float32 array on the host is needed");
    }
    for (int axis = 0; axis < tensor->ndim; axis++) argument->size *= tensor->shape[axis];
    return 0;
}

/* The element at `index`, counted in row-major order. */
static float *element(const Argument *argument, int64_t index) {
    const DLTensor *tensor = argument->tensor;
    float *first = (float *)((char *)tensor->data + tensor->byte_offset);
    if (tensor->strides == NULL) return first + index;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        first += index % tensor->shape[axis] * tensor->strides[axis];
        index /= tensor->shape[axis];
    }
    return first;
}

static PyObject *sum(PyObject *module, PyObject *array) {
    Argument source;
    if (take(array, 0, &source) != 0) return NULL;
    double total = 0;
    for (int64_t i = 0; i < source.size; i++) total += *element(&source, i);
    let_go(&source);
    return PyFloat_FromDouble(total);
}

static PyObject *fill(PyObject *module, PyObject *arguments) {
    PyObject *array;
    float value;
    Argument target;
    if (!PyArg_ParseTuple(arguments, "Of", &array, &value) || take(array, 1, &target) != 0) return NULL;
    for (int64_t i = 0; i < target.size; i++) *element(&target, i) = value;
    let_go(&target);
    Py_RETURN_NONE;
}

static PyObject *copy(PyObject *module, PyObject *arguments) {
    PyObject *from, *to;
    Argument source, target;
    if (!PyArg_ParseTuple(arguments, "OO", &from, &to) || take(from, 0, &source) != 0) return NULL;
    if (take(to, 1, &target) != 0) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        let_go(&source);
        PyErr_Restore(type, error, traceback);
        return NULL;
    }
    int sizes_agree = source.size == target.size;
    for (int64_t i = 0; sizes_agree && i < source.size; i++) *element(&target, i) = *element(&source, i);
    let_go(&source);
    let_go(&target);
    return sizes_agree ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the sizes differ");
}

static PyMethodDef methods[] = {
    {"sum", sum, METH_O, NULL}, {"fill", fill, METH_VARARGS, NULL}, {"copy", copy, METH_VARARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "native_kernels", .m_methods = methods};

PyMODINIT_FUNC PyInit_native_kernels(void) { return PyModuleDef_Init(&definition); }
