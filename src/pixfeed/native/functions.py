"""Elementary functions of float32 vectors. They are plain arithmetic, so every processor gives the same bits."""

import numpy as np

from pixfeed.native.compiler import helper
from pixfeed.native.vector import Vector, convert, reinterpret

_MANTISSA_BITS = 23  # a float32's exponent is above these
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding it pushes the fraction out of a float32
_ROOT_OF_HALF = 0x3F3504F3  # the bits of sqrt(1/2)


@helper
def rounded(values: Vector) -> Vector:
    """The nearest whole numbers, with ties to even, for magnitudes below 2**22."""
    return (values + _ROUNDER) - _ROUNDER


@helper
def rounded_bits(values: Vector) -> Vector:
    """int32 lanes whose low 22 bits are the rounded values."""
    return reinterpret(values + _ROUNDER, np.int32)


@helper
def truncated(values: Vector) -> Vector:
    """The values without their fractions. They must fit an int32."""
    return convert(convert(values, np.int32), np.float32)


@helper
def log2(values: Vector) -> Vector:
    """The logarithms of positive values, to about 1e-6."""
    # Split each into a power of two and a mantissa within a factor of sqrt(2) of 1, where a short series is enough.
    bits = reinterpret(values, np.int32)
    exponent = (bits - _ROOT_OF_HALF) >> _MANTISSA_BITS
    mantissa = reinterpret(bits - (exponent << _MANTISSA_BITS), np.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    mantissa_log = ratio * ((square * 0.5989786 + 0.9614706) * square + 2.8853913)
    return mantissa_log + convert(exponent, np.float32)


@helper
def exp2(values: Vector) -> Vector:
    """Two to the power of values from -120 to 120, to about 4e-6 of the result."""
    # A polynomial gives the power of the fraction, and the whole part is added to that float's exponent.
    whole = rounded(values)
    fraction = values - whole
    power = (((fraction * 0.0096181 + 0.0558755) * fraction + 0.2402295) * fraction + 0.6931272) * fraction + 1
    return reinterpret(reinterpret(power, np.int32) + (convert(whole, np.int32) << _MANTISSA_BITS), np.float32)
