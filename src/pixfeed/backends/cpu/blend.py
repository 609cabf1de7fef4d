"""Mix each image of a batch with the one before it, in place, as `MixUp` does. The first is mixed with the last.

A *run* of elements is taken through all the images before the next. So only one run of the image before has to be kept
from being overwritten, and threads can share the work by elements.
"""

import numpy as np

from pixfeed.backends.cpu.lines import LANES, read_line, write_line
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Doubles, Floats, Pointer, Sample
from pixfeed.native.vector import load, store

RUN = 2048  # elements


@routine
def blend(images: Pointer[Sample], count: int, size: int, first: int, end: int, share: Doubles, lines: Floats) -> int:
    """Mix elements `first` to `end` of `count` images that have `size` elements each.

    An image keeps `share[0]` of itself, from 0 to 1. `lines` is scratch for two runs.
    """
    for start in range(first, end, RUN):
        length = min(RUN, end - start)
        previous = lines
        current = lines + RUN
        read_line(previous, images + ((count - 1) * size + start), length)
        for image in range(count):
            pixels = images + (image * size + start)
            read_line(current, pixels, length)
            for index in range(0, length, LANES):
                mixed = load(previous + index, LANES) * (1 - share[0]) + load(current + index, LANES) * share[0]
                store(previous + index, mixed)
            write_line(pixels, previous, length, -np.inf, np.inf)
            previous, current = current, previous
    return 0
