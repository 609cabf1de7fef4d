"""Masks as COCO's run lengths.

A mask is read column by column, and its runs are counted in turn: pixels outside the object, pixels inside, outside
again, and so on. The first run may be empty. The counts are a list of numbers, or are packed into text.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# In the text, each character is "0" plus a digit of six bits.
_DIGIT_BITS = 6
_VALUE_BITS = 5
_VALUE_MASK = 0b011111
_SIGN_BIT = 0b010000  # in a number's last digit
_CONTINUES_BIT = 0b100000
_MOST_DIGITS = 7  # enough for 32 bits and a sign


def checked_runs(size: Any, counts: Any, height: int, width: int) -> NDArray[np.int64]:
    """The runs of a mask with this "size" and these "counts". Raises ValueError unless they cover the image exactly."""
    if list(size) != [height, width]:
        raise ValueError(f"the image is {height} x {width}, but one of its masks has the size {list(size)}")
    text = counts.encode() if isinstance(counts, str) else counts
    runs = unpack_runs(text) if isinstance(text, bytes) else np.asarray(counts)
    if runs.sum() != height * width or (runs < 0).any() or (runs % 1).any():
        raise ValueError(f"the run lengths of one of its masks do not add up to {height} x {width}")
    return runs.astype(np.int64)


def path_of_runs(runs: NDArray[np.int64], height: int) -> NDArray[np.float64]:
    """The path along the edges of a mask's pixels, which encloses just those. The runs must have been checked."""
    from pixfeed.fields.outlines.tracing import traced  # not at the top: it loads Numba

    return traced(runs, height)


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
