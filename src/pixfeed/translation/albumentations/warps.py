"""Albumentations' turns, warps and distortions."""
