"""Mix each image of a batch with the one before it, in place."""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, read_line, write_line
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Doubles, Floats, Pointer, Sample
from pixfeed.native.vector import load, store

RUN = 2048  # elements taken through all the images at once


@routine
def blend(images: Pointer[Sample], count: int, size: int, first: int, end: int, share: Doubles, lines: Floats) -> int:
    """Elements `first` to `end` of `count` images of `size`. Each keeps `share` of itself. `lines` holds two runs."""
    for start in range(first, end, RUN):
        length, previous, own = min(RUN, end - start), lines, lines + RUN
        read_line(previous, images + ((count - 1) * size + start), length)
        for image in range(count):
            pixels = images + (image * size + start)
            read_line(own, pixels, length)
            for at in range(0, length, LANES):
                store(previous + at, load(previous + at, LANES) * (1 - share[0]) + load(own + at, LANES) * share[0])
            write_line(pixels, previous, length, -np.inf, np.inf)
            previous, own = own, previous
    return 0
