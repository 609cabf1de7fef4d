"""Masks as run lengths, which is how COCO stores them and how pycocotools computes with them.

A mask is read column by column, and its runs are counted in turn: pixels outside the object, pixels inside, outside
again, and so on. The first run may be empty. pycocotools holds such a mask as a dict with its "size", and with the
"counts" packed into text. Here that dict is called a region.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.errors import extra

Region: TypeAlias = dict[str, Any]

# In the text, each character is "0" plus a digit of six bits.
_DIGIT_BITS = 6
_VALUE_BITS = 5
_VALUE_MASK = 0b011111
_SIGN_BIT = 0b010000  # in a number's last digit
_CONTINUES_BIT = 0b100000
_MOST_DIGITS = 7  # enough for 32 bits and a sign


def import_pycocotools() -> Any:
    """pycocotools's module for masks, or an error that says how to install it."""
    return extra("pycocotools.mask", "pycocotools", "drawing masks from polygons and run lengths")


def region_from_runs(runs: ArrayLike, height: int, width: int) -> Region:
    """The region with these runs, which must add up to the image's area."""
    unpacked = {"size": [height, width], "counts": np.asarray(runs).astype(np.uint32)}
    region: Region = import_pycocotools().frPyObjects(unpacked, height, width)
    return region


def runs_of(regions: list[Region]) -> NDArray[np.int32]:
    """The runs of the union of some regions."""
    union = import_pycocotools().merge(regions)
    return unpack_runs(union["counts"]).astype(np.int32)


def subtract(region: Region, removed: list[Region]) -> Region:
    """What is left of a region when others are taken away."""
    height, width = region["size"]
    # An empty run at the front swaps inside and outside.
    everything_else = region_from_runs(np.append(0, runs_of(removed)), height, width)
    difference: Region = import_pycocotools().merge([region, everything_else], intersect=True)
    return difference


def paint_runs(runs: NDArray[np.int32], height: int, outside: int, inside: int) -> NDArray[np.uint8]:
    """The (H, W) mask of some runs, with these two values."""
    run_values = np.resize(np.array([outside, inside], np.uint8), len(runs))
    columns = run_values.repeat(runs).reshape(-1, height)
    return columns.T


def unpack_runs(text: bytes | bytearray) -> NDArray[np.int64]:
    """The runs in COCO's text form. Raises ValueError if that is damaged.

    pycocotools reads the text unchecked, and a damaged one can hang it or overrun memory, so it is never given a
    file's. Each number is signed, and is cut into digits of five bits, the lowest first. From the fourth number on,
    what is stored is the difference from the run two before.
    """
    digits = np.frombuffer(text, np.uint8).astype(np.int64) - ord("0")
    last_digits = np.flatnonzero((digits & _CONTINUES_BIT) == 0)  # each number's, as positions in the text
    first_digits = np.append(0, last_digits[:-1] + 1)
    digit_counts = last_digits - first_digits + 1
    ends_with_a_number = len(last_digits) > 0 and last_digits[-1] == len(digits) - 1
    if not ends_with_a_number or digit_counts.max() > _MOST_DIGITS or (digits >> _DIGIT_BITS).any():
        raise ValueError("the run lengths of one of its masks are damaged")

    places = np.arange(len(digits)) - first_digits.repeat(digit_counts)  # of each digit, within its number
    unsigned = np.add.reduceat((digits & _VALUE_MASK) << (_VALUE_BITS * places), first_digits)
    is_negative = (digits[last_digits] & _SIGN_BIT) != 0
    runs: NDArray[np.int64] = unsigned - np.where(is_negative, 1 << (_VALUE_BITS * digit_counts), 0)
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs
