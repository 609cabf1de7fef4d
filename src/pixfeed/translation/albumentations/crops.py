"""Albumentations' resizes, crops, pads and flips."""
