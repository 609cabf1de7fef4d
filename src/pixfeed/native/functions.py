"""Elementary functions of float32 vectors. They are plain arithmetic, so every processor gives the same bits."""

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.vector import Vector, convert, reinterpret

_ROUNDER = 1.5 * 2**23  # adding it pushes the fraction out of a float32


@helper
def rounded(values: Vector) -> Vector:
    """To the nearest whole number, ties to even, for magnitudes below 2**22."""
    return values + _ROUNDER - _ROUNDER


@helper
def rounded_bits(values: Vector) -> Vector:
    """int32 lanes whose low 22 bits are the rounded values."""
    return reinterpret(values + _ROUNDER, np.int32)


@helper
def truncated(values: Vector) -> Vector:
    return convert(convert(values, np.int32), np.float32)


@helper
def log2(values: Vector) -> Vector:
    """Of positive values, to about 1e-6."""
    exponent = reinterpret(values, np.int32) - 0x3F3504F3 >> 23  # leaves a mantissa within a factor of sqrt(2) of 1
    mantissa = reinterpret(reinterpret(values, np.int32) - (exponent << 23), np.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return ratio * ((square * 0.5989786 + 0.9614706) * square + 2.8853913) + convert(exponent, np.float32)


@helper
def exp2(values: Vector) -> Vector:
    """Of values from -120 to 120, to about 4e-6 of the result."""
    whole = rounded(values)
    rest = values - whole
    power = (((rest * 0.0096181 + 0.0558755) * rest + 0.2402295) * rest + 0.6931272) * rest + 1
    return reinterpret(reinterpret(power, np.int32) + (convert(whole, np.int32) << 23), np.float32)
