"""Errors, and keeping users' text plain inside them."""

import re
from importlib import import_module
from typing import Any

# How the path that stands for a URL starts: see `sources.remote.mounts`.
MOUNT_POINT = re.compile(r"/(?P<scheme>[a-z][a-z0-9+.-]+)~(?P<token>[0-9a-f]{12}):/?")


def with_urls(text: str) -> str:
    """Text in which the paths that stand for URLs are those URLs again, without their credentials."""
    return MOUNT_POINT.sub(r"\g<scheme>://", text) if "~" in text else text


def printable(text: object) -> str:
    """Text for a message. Its control characters are escaped, so that a file name cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in with_urls(str(text)))


def extra(module: str, package: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs the {package} package: pip install {package}") from error


class SampleError(ValueError, OSError):
    """A sample cannot be read, or a step cannot handle it.

    Args:
        name: Its file or record.
        index: Its position in the source, or None outside one.
        cause: What is wrong with it.

    >>> print(pf.SampleError("cats/7.jpg", 7, "the file is empty"))
    cats/7.jpg (sample 7): the file is empty
    """

    def __init__(self, name: str, index: int | None, cause: str) -> None:
        super().__init__(printable(f"{name}: {cause}" if index is None else f"{name} (sample {index}): {cause}"))
        self.name = name
        self.index = index
        self.cause = cause

    def __reduce__(self) -> tuple[type["SampleError"], tuple[str, int | None, str]]:
        return type(self), (self.name, self.index, self.cause)


class NoSuchSplit(ValueError, FileNotFoundError):
    """The data set is there, and the split is not."""


class FileChanged(OSError):
    """A file is no longer the one that its source listed."""


class BadSample(ValueError):
    """Something is wrong with one of the samples that are being worked on together.

    `sample` is its number among those, and stays the same on the error's way up. Whoever chose the samples knows its
    name, and makes a SampleError of it.
    """

    transient = False  # whether making the batch again may mend it

    def __init__(self, sample: int, cause: str) -> None:
        super().__init__(cause)
        self.sample = sample
        self.others: list[BadSample] = []  # that were found with it, so that all can be replaced at once


def first_of(errors: list[BadSample]) -> BadSample:
    """The error of the earliest sample, with the rest as its `others`."""
    first = min(errors, key=lambda error: error.sample)
    first.others = [error for error in errors if error is not first]
    return first


class SizesDiffer(BadSample):
    """Two images that must share an array have different sizes. Its cause has a `{}` for the `other` one's name."""

    def __init__(self, sample: int, other: int, cause: str) -> None:
        super().__init__(sample, cause)
        self.other = other


class ChangedError(BadSample):
    """A file was replaced between planning and decoding, so that the plan no longer fits it."""

    transient = True

    def __init__(self, sample: int) -> None:
        super().__init__(sample, "the file changed while it was being read")


class FieldsAsked(BaseException):
    """A Map's function wants a field that was not made. It is no Exception, so that the function cannot swallow it."""


class FieldsMissing(BadSample):
    """What becomes of FieldsAsked: the batch is made again, with those fields."""

    transient = True

    def __init__(self, sample: int) -> None:
        super().__init__(sample, "a Map asked for a field that was not made")
