"""A field whose values are picture files. This module imports no Numba, since sources use it.

Its column is a `Lazy` one, so any code can ask it for a row and get the whole picture. The kinds of raster look behind
that with `files_in`, and have the files decoded as the images are: natively, and only as far as the steps use them.
"""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import DEFAULT, RGB, Decoding, PixelType
from pixfeed.decoders.files import cause_of
from pixfeed.decoders.in_python import decode_whole
from pixfeed.decoders.locations import Stored, join_locations
from pixfeed.decoders.mask_values import Numbering, as_stored
from pixfeed.decoders.masks import mask_in, photo_headers
from pixfeed.decoders.protocol import Header
from pixfeed.errors import BadSample
from pixfeed.fields.names import TILE, TILE_FILE
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Lazy, merge_parts
from pixfeed.support.fork_safety import cached_property

# For a field of ordinary pictures, among which some may be grey or have alpha.
PLAIN_COLOUR = Decoding(pixel_type=RGB)


@dataclass(frozen=True)
class PictureFiles:
    """One field's files, for some samples. Calling it with a row decodes that row's, and may raise ValueError."""

    name: str  # of the field
    stored: Stored
    images: Images | None  # that they cover
    path: Callable[[int], str] = lambda row: ""  # of a row's file, if it is one of its own
    numbers: NDArray[np.int64] | None = None  # each file's, among its source's `numbered_files`
    frames: int | None = None  # for clips, how many consecutive files each sample has
    # Whether a row's file was drawn on its "upright" image or on the "stored" pixels, where their sizes do not show it.
    drawn: Callable[[int], str | None] = lambda row: None
    own_type: Callable[[], PixelType | None] = lambda: None  # that its source's files have, where they are unchanged
    decoding: Decoding = DEFAULT  # of one that is asked for by its row
    numbering: Numbering | None = None  # if the source knows that they are masks
    dtype: str = "uint8"  # of those

    def column(self, count: int) -> Lazy:
        """The column, which has a row for each of `count` samples."""
        return Lazy([(row,) for row in range(count)], self, self.dtype)

    def describe(self, row: int) -> str:
        """How errors start, such as "its depth /data/7.png"."""
        return f"its {self.name} {self.path(row)}".rstrip()

    def __call__(self, row: int) -> NDArray[Any]:
        try:
            content: Any = self.stored.content(row)
            if self.numbering is None:
                pixels = decode_whole(io.BytesIO(content), self.decoding)
                return pixels[..., 0] if pixels.shape[2] == 1 else pixels
            photo = self._photos[row] if self.images else None
            return mask_in(io.BytesIO(content), self.dtype, photo, lambda: self.drawn(row), self.numbering)
        except Exception as error:  # Pillow's readers raise many kinds
            raise ValueError(f"{self.describe(row)}: {cause_of(error)}") from error

    @cached_property
    def _photos(self) -> list[Header | None]:
        assert self.images is not None
        return photo_headers(self.images)

    def as_masks(self, dtype: str) -> "PictureFiles":
        """The same files, read as masks: of this type and with their stored values, unless their source has said."""
        return self if self.numbering else replace(self, numbering=as_stored, dtype=dtype)


def files_in(column: Column) -> PictureFiles | None:
    """The files behind a column, if it has any."""
    return column.read if isinstance(column, Lazy) and isinstance(column.read, PictureFiles) else None


def joined_column(
    name: str, parts: Sequence[tuple[NDArray[np.int64], Column]], first_numbers: Sequence[int], images: Images | None
) -> Column:
    """One column from those of several sources, each with its rows. Files stay files, if all are read alike.

    `first_numbers` says where each source's numbered files start among those of them all.
    """
    if name == TILE:
        shifts = np.outer(first_numbers, np.arange(TILE_FILE + 1) == TILE_FILE)
        return merge_parts([(rows, column + shift) for (rows, column), shift in zip(parts, shifts, strict=True)])
    files = [found for _, column in parts if (found := files_in(column))]
    if len(files) < len(parts) or len({(one.numbering, one.frames, one.decoding == PLAIN_COLOUR) for one in files}) > 1:
        return merge_parts([(rows, _unless_pictures(column, rows)) for rows, column in parts])

    each = files[0].frames or 1
    file_rows = [(each * rows[:, None] + np.arange(each)).ravel() for rows, _ in parts]
    order = np.concatenate(file_rows).argsort()
    numbers = [one.numbers + first for one, first in zip(files, first_numbers, strict=True) if one.numbers is not None]
    owners: list[tuple[PictureFiles, int]] = [
        (one, row) for one, rows in zip(files, file_rows, strict=True) for row in range(len(rows))
    ]

    def drawn(row: int) -> str | None:
        owner, its_row = owners[int(order[row])]
        return owner.drawn(its_row)

    def path(row: int) -> str:
        owner, its_row = owners[int(order[row])]
        return owner.path(its_row)

    def own_type() -> PixelType | None:
        types = {one.own_type() for one in files}
        return types.pop() if len(types) == 1 else None

    joined = replace(
        files[0],
        stored=join_locations([(rows, one.stored) for rows, one in zip(file_rows, files, strict=True)]),
        images=images,
        numbers=np.concatenate(numbers)[order] if len(numbers) == len(files) else None,
        path=path,
        drawn=drawn,
        own_type=own_type,
        dtype=np.result_type(*(one.dtype for one in files)).name,
    )
    return joined.column(len(order) // each)


def _unless_pictures(column: Column, rows: NDArray[np.int64]) -> Column:
    """A column as it is; but files that are not masks as arrays, since a plain lazy column has (H, W) masks."""
    files = files_in(column)
    return column if files is None or files.numbering else read_now(column, rows)


def read_now(column: Column, samples: NDArray[np.int64]) -> list[NDArray[Any]]:
    """All of a lazy column's values. Raises BadSample, with one of `samples`."""
    values = []
    for row, sample in enumerate(samples.tolist()):
        try:
            values.append(column[row])
        except ValueError as error:
            raise BadSample(sample, str(error)) from error.__cause__
    return values
