"""Albumentations' changes of colour, filters, noise and dropout."""
