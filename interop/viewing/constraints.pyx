"""What a caller requires of an array. A constraint checks, and never converts."""

cimport cython
from cpython.number cimport PyNumber_Index

from interop.memory.abi cimport DLDevice, kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged
from interop.memory.description cimport is_compact, is_readonly
from interop.memory.device cimport NO_INDEX, as_device
from interop.memory.dtype cimport as_dtype

from interop.errors import ConstraintError, shown

cdef tuple FIELDS = ("dtype", "ndim", "shape", "order", "device", "writable", "align")


cdef object at_least(object value, int least, str name):
    number = PyNumber_Index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


@cython.final
cdef class Constraints:
    """The constraints of `interop.view`, parsed once. None leaves a property free.

    Args:
        dtype: A dtype, or a tuple of those that will do.
        ndim: The number of axes.
        shape: The length of each axis, with None for any length.
        order: "C" for contiguous rows, or "F" for contiguous columns.
        device: Such as "cpu", "cuda" or "cuda:1". Pinned memory counts as "cpu", and managed as "cuda".
        writable: True refuses read-only memory.
        align: A number of bytes, of which the first element's address must be a multiple.
    """

    def __cinit__(
        self, dtype=None, ndim=None, shape=None, order=None, device=None, writable=None, align=None
    ):
        if dtype is not None:
            choices = dtype if isinstance(dtype, tuple) else (dtype,)
            self.dtypes = tuple([as_dtype(choice) for choice in choices])
        if shape is not None:
            if not isinstance(shape, (tuple, list)):
                raise TypeError(f"shape must be a tuple of sizes and None, not {shown(shape)}")
            self.shape = tuple([None if size is None else at_least(size, 0, "a size") for size in shape])
        if order is not None and order not in ("C", "F"):
            raise ValueError(f"order must be 'C' or 'F', not {shown(order)}")
        self.ndim = -1 if ndim is None else at_least(ndim, 0, "ndim")
        self.align = 1 if align is None else at_least(align, 1, "align")
        self.device = None if device is None else as_device(device)
        self.order, self.writable = order, bool(writable)

    def __reduce__(self):
        ndim, align = None if self.ndim < 0 else self.ndim, None if self.align == 1 else self.align
        writable = self.writable or None
        return Constraints, (self.dtypes, ndim, self.shape, self.order, self.device, writable, align)

    def __eq__(self, other):
        return self.__reduce__() == other.__reduce__() if type(other) is Constraints else NotImplemented

    def __hash__(self):
        return hash(self.__reduce__())

    def __repr__(self):
        values = dict(zip(FIELDS, self.__reduce__()[1]))
        given = [f"{name}={value!r}" for name, value in values.items() if value is not None]
        return f"Constraints({', '.join(given)})"

    @cython.nonecheck(True)
    cpdef check(self, Description memory):
        """Raise a ConstraintError that sets each unmet constraint beside what `memory` has."""
        cdef list unmet = []
        if self.dtypes is not None and memory.dtype not in self.dtypes:
            unmet.append(("dtype", " or ".join(map(str, self.dtypes)), memory.dtype))
        if self.ndim not in (-1, memory.layout.ndim):
            unmet.append(("ndim", self.ndim, f"{memory.ndim} (shape {memory.shape})"))
        if self.shape is not None and not has_shape(memory, self.shape):
            unmet.append(("shape", self.shape, memory.shape))
        if self.order is not None and not is_compact(memory, self.order == "C"):
            unmet.append(("order", self.order, f"strides {memory.strides} for shape {memory.shape}"))
        if self.device is not None and not is_on(memory.layout.device, self.device.raw):
            unmet.append(("device", self.device, memory.device))
        if self.writable and is_readonly(memory):
            unmet.append(("writable", True, "read-only memory"))
        if memory.layout.size and memory.layout.ptr % self.align:
            address = memory.ptr
            unmet.append(("align", self.align, f"address {address:#x}, aligned to {address & -address}"))
        if unmet:
            raise ConstraintError("; ".join(["{}: wanted {}, given {}".format(*each) for each in unmet]))


cdef bint has_shape(Description memory, tuple shape) except -1:
    if len(shape) != memory.layout.ndim:
        return False
    for axis in range(memory.layout.ndim):
        if shape[axis] is not None and shape[axis] != memory.layout.shape[axis]:
            return False
    return True


cdef bint is_on(DLDevice given, DLDevice wanted) noexcept:
    if wanted.device_type == kDLCPU:  # pinned memory is host memory in every way
        return given.device_type in (kDLCPU, kDLCUDAHost)
    if given.device_type != wanted.device_type:
        if not (wanted.device_type == kDLCUDA and given.device_type == kDLCUDAManaged):
            return False
    return given.device_id == wanted.device_id or NO_INDEX in (given.device_id, wanted.device_id)
