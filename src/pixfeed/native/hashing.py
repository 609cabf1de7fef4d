"""Random bits for kernels, as a hash of a key and a counter. Changing any of it changes every seeded batch."""

from pixfeed.native.bits import multiply_add, scramble, shift_down
from pixfeed.native.compiler import helper

_GOLDEN_RATIO_STEP = -0x61C8864680B583EB  # SplitMix64's increment, as a signed number
_KEY_SALT = 0x2545F4914F6CDD1D  # scrambling leaves 0 as it is, and 0 is the commonest seed
FRACTION_BITS = 53  # of a float64


@helper
def derive(key: int, number: int) -> int:
    """Return 64 random bits, which are the key's `number`th. They can serve as a key in their turn."""
    return int(scramble(multiply_add(number, _GOLDEN_RATIO_STEP, scramble(key ^ _KEY_SALT))))


@helper
def uniform(key: int, draw: int) -> float:
    """Return the key's uniform number in [0, 1) that has the number `draw`."""
    return float(shift_down(derive(key, draw), 64 - FRACTION_BITS) * 2.0**-FRACTION_BITS)
