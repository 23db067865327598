cdef class Receiver:
    cdef object destination, owns, is_in_place, dtype, obstacle, prefers_copy, wrap, current_stream
    cdef bint on_host, on_cuda, has_readonly, takes_negative_strides, takes_any_bytes, can_be_captured

cdef object hand_off(
    Receiver receiver, object obj, object copy, object device, object stream, bint ignore_readonly
)
