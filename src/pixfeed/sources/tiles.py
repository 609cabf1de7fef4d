"""Sliding windows over another source's images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import Stored
from pixfeed.fields.names import TILE
from pixfeed.plan.primitives import Images
from pixfeed.sources.adopting import as_source
from pixfeed.sources.base import _Combined
from pixfeed.sources.image_sizes import image_sizes
from pixfeed.steps.options import Size, height_and_width
from pixfeed.support.arguments import flag, whole
from pixfeed.support.columns import Column, starts_of


class Tiles(_Combined):
    """Every window of each of a source's images, row by row. Masks, boxes and other fields are cut to match.

    The last window of a row or column is moved back to end at the image's edge, and an image that is smaller than a
    window is padded with 0. A batch has `image_id`, `source_size` and `transform`, which lead back to the whole image.
    Making this reads every image's header, unless annotations give its size.

    Args:
        source: A source, or a path that `pf.open` takes.
        size: Of a window, in pixels: one number, or (height, width).
        overlap: The pixels that neighbouring windows share: one number, or one for each axis.
        exif: False to ignore orientation tags. It must agree with the loader's, since those decide the images' sizes.

    >>> tiles = pf.Tiles(pf.Arrays(np.zeros((1, 100, 160, 3), np.uint8)), 64, overlap=16)
    >>> len(tiles), tiles[1]["image"].shape, tiles[1]["transform"][:2, 2].tolist()
    (6, (64, 64, 3), [-48.0, 0.0])
    """

    def __init__(self, source: Any, size: Size, overlap: Size = 0, *, exif: bool | None = None) -> None:
        self.source, _ = as_source(source)
        if self.source.fetch_step or TILE in self.source.hidden_fields:
            raise TypeError(
                f"Tiles needs a source of whole files or arrays, whose sizes it can read, not {self.source}"
            )
        self._size = np.array(height_and_width(size))
        overlaps = overlap if isinstance(overlap, Sequence) and len(overlap) == 2 else (overlap, overlap)
        self._strides = self._size - [whole("overlap", pixels, least=0) for pixels in overlaps]
        if self._strides.min() < 1:
            raise ValueError(f"overlap must be less than size, which is {size}, and is {overlap}")

        decoding = self.source.decoding if exif is None else replace(self.source.decoding, exif=flag("exif", exif))
        self._image_sizes = image_sizes(self.source, decoding)
        self._counts = -(-np.maximum(self._image_sizes - self._size, 0) // self._strides) + 1  # down and across
        self._starts = starts_of(self._counts.prod(axis=1))
        self.indices = np.arange(len(self.source)).repeat(np.diff(self._starts))  # of each tile's image

        super().__init__(len(self.indices), [self.source], self.source.classes)
        self.decoding = decoding
        self.hidden_fields = (*self.source.hidden_fields, TILE)
        self.numbered_files = self.source.numbered_files + len(self.source)

    @property
    def field_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.source.field_names, "image_id"]))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self.source.locate(self.indices[indices])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        image_indices = self.indices[indices]
        own_names = {TILE, "image_id"}.difference(self.source.field_names).intersection(names)
        columns = self.source.fields([name for name in names if name not in own_names], image_indices, images)
        if "image_id" in own_names:
            columns["image_id"] = image_indices
        if TILE in own_names:
            assert images is not None
            columns[TILE] = self._windows(indices, images)
        return columns

    def _windows(self, indices: NDArray[np.int64], images: Images) -> NDArray[np.int64]:
        """The hidden field TILE, of these samples."""
        image_indices = self.indices[indices]
        sizes = self._image_sizes[image_indices]
        differs = (sizes[:, 0] != images.height) | (sizes[:, 1] != images.width)
        if differs.any():
            row = int(differs.argmax())
            cause = "it is {} x {}, but was {} x {} when it was cut into tiles"
            remedy = "If it has an EXIF tag, give Tiles the same exif= as the loader"
            raise images.error(f"{cause.format(images.height[row], images.width[row], *sizes[row])}. {remedy}", row)

        places = np.stack(np.divmod(indices - self._starts[image_indices], self._counts[image_indices, 1]), axis=1)
        corners = np.minimum(places * self._strides, np.maximum(sizes - self._size, 0))
        numbers = self.source.numbered_files + image_indices
        return np.column_stack([corners, np.broadcast_to(self._size, corners.shape), numbers])

    def listed_sizes(self) -> NDArray[np.int64]:
        return np.tile(self._size, (len(self), 1))

    def _fetch(self, index: int) -> dict[str, Any]:
        return self[index]

    def name(self, index: int) -> str:
        return self.source.name(int(self.indices[index]))

    def listing(self) -> Iterator[bytes]:
        yield from self.source.listing()
        yield np.concatenate([self._size, self._strides, self._starts]).astype("<i8").tobytes()
