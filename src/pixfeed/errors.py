"""Errors, and keeping users' text plain inside them."""

from importlib import import_module
from typing import Any


def printable(text: object) -> str:
    """Text with its control characters escaped, so that a file name cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def extra(module: str, package: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs the {package} package: pip install {package}") from error


class SampleError(ValueError, OSError):
    """A sample cannot be read, or a step cannot handle it.

    `name` is its file or record, `index` its position in the source (None outside one), and `cause` what is wrong.
    """

    def __init__(self, name: str, index: int | None, cause: str) -> None:
        super().__init__(printable(f"{name}: {cause}" if index is None else f"{name} (sample {index}): {cause}"))
        self.name, self.index, self.cause = name, index, cause

    def __reduce__(self) -> tuple[type["SampleError"], tuple[str, int | None, str]]:
        return type(self), (self.name, self.index, self.cause)


class NoSuchSplit(ValueError, FileNotFoundError):
    """The data set is there, and the split is not."""


class FileChanged(OSError):
    """A file is no longer the one that its source listed."""


class BadSample(ValueError):
    """Something is wrong with one of the rows being worked on. Whoever knows its name makes a SampleError of it."""

    transient = False

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.sample = row
        self.others: list[BadSample] = []  # that were found with it, so that all can be replaced at once

    def shift(self, rows: int) -> None:
        """Count its row from another first one."""
        for error in (self, *self.others):
            error.sample += rows


class SizesDiffer(BadSample):
    """Its cause has a `{}` for the name of the sample that is `other` rows on."""

    for_mixing = False

    def __init__(self, row: int, other: int, cause: str) -> None:
        super().__init__(row, cause)
        self.other = other


class ChangedError(BadSample):
    """A file was replaced between planning and decoding, so that the plan no longer fits it."""

    transient = True

    def __init__(self, row: int) -> None:
        super().__init__(row, "the file changed while it was being read")


class FieldsAsked(BaseException):
    """A Map's function wants a field that was not made. It is no Exception, so that the function cannot swallow it."""


class FieldsMissing(BadSample):
    """What becomes of FieldsAsked: the batch is made again, with those fields."""

    transient = True

    def __init__(self, row: int) -> None:
        super().__init__(row, "a Map asked for a field that was not made")
