"""Run primitives that a test makes itself, on images that it makes too."""

import numpy as np

import pixfeed as pf


class Drawing(pf.Step):
    """A step that always draws these primitives."""

    def __init__(self, *primitives):
        object.__setattr__(self, "primitives", primitives)

    def draw(self, rng, images):
        return list(self.primitives)


def random_images(rng, count, shape, dtype):
    """A list of images of uniform noise, from black to white."""
    values = rng.random((count, *shape))
    if dtype != "float32":
        values *= np.iinfo(dtype).max + 1
    return list(values.astype(dtype))


def planar(image):
    """The same (H, W, C) image, stored as planes."""
    return np.moveaxis(np.moveaxis(image, 2, 0).copy(), 0, 2)


def stored(values, dtype):
    """What an image of this type would hold for these values."""
    return values if dtype.kind == "f" else np.rint(values).clip(0, np.iinfo(dtype).max)
