"""Pillow's images, which export `__array_interface__` with bytes in place of a pointer."""

import numpy as np
from PIL import Image

import conformance


def read_pixels(image):
    pixels = np.array(image.get_flattened_data(), bool if image.mode == "1" else None)
    return pixels.reshape(image.height, image.width)


SUBJECT = conformance.Subject(
    "pillow",
    make=lambda values: Image.fromarray(values),
    read=read_pixels,
    accepts=lambda values: values.ndim == 2,
    libraries=("pillow",),
)
