"""Albumentations' transforms as pixfeed's steps. Each module registers one family of them."""

from pixfeed.translation.albumentations import crops, pixels, warps

__all__ = ["crops", "pixels", "warps"]
