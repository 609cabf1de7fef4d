"""Albumentations' transforms as pixfeed's steps. Each module registers one family of them.

A transform that no public step matches has a private step here, whose arguments the transform has checked already.
"""

from pixfeed.translation.albumentations import as_it_is, colour, compose, crops, dropout, filters, noise, values, warps

__all__ = ["as_it_is", "colour", "compose", "crops", "dropout", "filters", "noise", "values", "warps"]
