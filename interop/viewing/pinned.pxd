from interop.viewing.views cimport View

cdef bint is_pinned(View view) except -1
cdef View on_pinned_stream(View view)
cdef int wait_for_pinned(View view) except -1
