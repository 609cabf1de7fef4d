"""The steps that have Albumentations' names, arguments and pixels. They do not need that library.

`translation/albumentations` turns its transforms into these, and into private steps that are built on their parts.
"""
