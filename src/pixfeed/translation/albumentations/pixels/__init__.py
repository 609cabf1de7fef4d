"""Albumentations' changes of colour, filters, noise and dropout.

A transform that no public step matches has a private step here. Its fields have the names of the transform's arguments,
and the values that the transform has checked.
"""

from pixfeed.translation.albumentations.pixels import colours, dropout, filters, noise, scales

__all__ = ["colours", "dropout", "filters", "noise", "scales"]
