"""Albumentations' transforms as pixfeed's steps. Each module registers one family of them."""

from pixfeed.translation.albumentations import as_it_is, compose, crops, pixels, warps

__all__ = ["as_it_is", "compose", "crops", "pixels", "warps"]
