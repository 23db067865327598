"""TensorFlow's eager tensors."""

import tensorflow as tf

import conformance


def from_dlpack(obj):
    # TensorFlow takes a capsule, and not the object that makes one.
    return tf.experimental.dlpack.from_dlpack(obj.__dlpack__())


SUBJECT = conformance.Subject(
    "tensorflow",
    make=lambda values: tf.constant(values),
    consumers={"dlpack": from_dlpack},
    read=lambda tensor: tensor.numpy(),
    use=lambda tensor: tensor + 1,
    libraries=("tensorflow-cpu",),
)
