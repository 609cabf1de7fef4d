"""A layer: a field that covers the image, once its sizes are known. It may be at another scale, or lie another way."""

from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.masks import turn_for
from pixfeed.decoders.protocol import FIRST_SIDEWAYS, Header
from pixfeed.fields.picture_files import PictureFiles
from pixfeed.fields.pictures import FieldPictures
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.plan.scales import is_at_scale, scale_of
from pixfeed.plan.scaling import RecordedDraft
from pixfeed.support.columns import Column

SAME_SIZE = Fraction(1)

Sides = NDArray[np.int64]


class Layer(NamedTuple):
    """One field of some samples, ready to be planned."""

    column: Column
    dtype: np.dtype[Any]
    pixel_shape: tuple[int, ...]  # () or (C,)
    heights: Sides  # as they are read
    widths: Sides
    scale: Fraction = SAME_SIZE  # of its sides to the image's
    turns: NDArray[np.int64] | None = None  # the EXIF orientation that lays each on its image, if any needs one
    pictures: FieldPictures | None = None  # if a back end reads them by itself, and not from the column

    @property
    def has_own_geometry(self) -> bool:
        return self.scale != 1 or self.turns is not None

    def draft(self, of_images: Draft, takes_all: bool) -> Draft:
        """Its own draft, given the images'. With `takes_all` that changes values too, as for a photo."""
        if not self.has_own_geometry:
            return of_images
        assert isinstance(of_images, RecordedDraft)
        return of_images.repeated_on(self.heights, self.widths, self.scale, self.turns, takes_all)


def common_scale(heights: Sides, widths: Sides, images: Images, has_shape: Callable[[int], str]) -> Fraction:
    """The scale at which these sizes cover the images. Raises BadSample for one that does not, or not at that scale.

    `has_shape` says of a row's picture, for errors, what it is and what its shape is.
    """
    if not ((heights != images.height) | (widths != images.width)).any():
        return SAME_SIZE
    scale = scale_of((heights.item(0), widths.item(0)), (images.height.item(0), images.width.item(0)))
    if scale and is_at_scale(heights, widths, images.height, images.width, scale).all():
        return scale

    sizes = list(zip(heights.tolist(), widths.tolist(), strict=True))
    image_sizes = list(zip(images.height.tolist(), images.width.tolist(), strict=True))
    counts = Counter(filter(None, map(scale_of, sizes, image_sizes)))
    usual = max(counts, key=lambda scale: (counts[scale], scale == 1), default=SAME_SIZE)
    fits = is_at_scale(heights, widths, images.height, images.width, usual)
    if fits.all():
        return usual
    row = int(fits.argmin())
    raise images.error(size_mismatch(sizes[row], image_sizes[row], has_shape(row), usual), row)


def size_mismatch(size: tuple[int, ...], image_size: tuple[int, int], has_shape: str, usual: Fraction) -> str:
    """Why a picture of this size cannot cover its image, where others are at the `usual` scale."""
    cause = f"the image is {image_size[0]} x {image_size[1]}, but {has_shape}"
    if scale_of(size, image_size):
        return f"{cause}, and it must be {'as large as the image' if usual == 1 else f'{usual} of that'} here"
    if scale_of(size[::-1], image_size):
        return f"{cause}. If the image is turned by an EXIF tag and this is not, give exif=False"
    return f"{cause}, which is no whole multiple or fraction of that"


def opened_files(files: PictureFiles, images: Images, decoding: Decoding) -> FieldPictures:
    """Read the headers of a field's files."""
    return FieldPictures(files.stored, images.samples, files.describe, decoding, files.numbers, files.frames)


def layer_of_files(column: Column, files: PictureFiles, pictures: FieldPictures, images: Images) -> Layer:
    """Find how a field's files lie on their images. Raises BadSample."""
    own = pictures.inputs.images
    turns = _turns(files, pictures, images)
    heights, widths = turned_sides(own.height, own.width, turns)

    def has_shape(row: int) -> str:
        shape = f"{files.name} has shape {(heights.item(row), widths.item(row))}"
        return f"{shape} in {files.path(row)}" if files.path(row) else shape

    scale = common_scale(heights, widths, images, has_shape)
    pixel_shape = () if own.channels == 1 else (own.channels,)
    return Layer(column, np.dtype(own.dtype), pixel_shape, own.height, own.width, scale, turns, pictures)


def turned_sides(heights: Sides, widths: Sides, turns: NDArray[np.int64] | None) -> tuple[Sides, Sides]:
    """The heights and widths of pictures once they are turned."""
    if turns is None:
        return heights, widths
    is_sideways = turns >= FIRST_SIDEWAYS
    return np.where(is_sideways, widths, heights), np.where(is_sideways, heights, widths)


def _turns(files: PictureFiles, pictures: FieldPictures, images: Images) -> NDArray[np.int64] | None:
    """A file with no EXIF tag, whose image has one, may have to be turned by that."""
    if images.exif is False or images.orientation is None or images.orientation.max() <= 1:
        return None
    own = pictures.inputs.images
    assert own.orientation is not None
    turns = np.ones(len(own.height), np.int64)
    for row in np.flatnonzero((images.orientation > 1) & (own.orientation <= 1)).tolist():
        photo = Header(images.height.item(row), images.width.item(row), images.orientation.item(row))
        picture = Header(own.height.item(row), own.width.item(row))
        try:
            turns[row] = turn_for(photo, picture, lambda: files.drawn(row))  # noqa: B023  # it is called at once
        except ValueError as error:
            raise pictures.error(str(error), row) from None
    return turns if turns.max() > 1 else None
