"""The masks of some samples as the steps so far have left them, for a step that decides by them.

They are made while the steps draw, from the geometry of the unfinished draft, by the code that makes a batch's masks.
The images are not touched, so they are still decoded only by the window that the steps end up with.
"""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.errors import first_of
from pixfeed.fields.kinds.rasters import BinaryMask, MovedRaster
from pixfeed.fields.layers import Layer
from pixfeed.fields.pictures import Pictures
from pixfeed.fields.schema import Schema
from pixfeed.plan.draft import Draft
from pixfeed.support.parallel import map_tasks

Result = TypeVar("Result")

_CHUNK_PIXELS = 1 << 23  # of the masks that one thread holds at a time


class MaskField(NamedTuple):
    """The field that steps decide by, and how many threads may read it."""

    name: str
    layer: Layer
    schema: Schema
    threads: int

    def so_far(self, draft: Draft, rows: NDArray[np.int64] | None) -> "MasksSoFar":
        return MasksSoFar(self, draft, rows)


def deciding_name(names: Iterable[str], schema: Schema) -> str | None:
    """Return which of these fields steps decide by: "mask", or else the first that holds masks, if any does."""
    masks = [name for name in names if isinstance(schema.kind(name), BinaryMask)]
    return "mask" if "mask" in masks else next(iter(masks), None)


def mask_field(layers: Mapping[str, Layer], schema: Schema, threads: int) -> MaskField | None:
    """Return the field that steps decide by, if there is one."""
    name = deciding_name(layers, schema)
    return None if name is None else MaskField(name, layers[name], schema, threads)


class MasksSoFar:
    """What a step gets as `images.masks`, for these `rows` of a draft, or for all. Its methods raise BadSample."""

    def __init__(self, field: MaskField, draft: Draft, rows: NDArray[np.int64] | None) -> None:
        self._field = field
        self._draft = draft
        self._rows = rows

    def fill(self) -> float:
        return float(self._follower(self._field.layer._replace(pictures=None), None).fill())

    def each(self, function: Callable[[int, NDArray[Any]], Result], fill: float | None = None) -> list[Result]:
        layer = self._field.layer
        pictures = copy.copy(layer.pictures)
        if pictures:
            pictures.plans = []  # the field's own are for the batch
        follower = self._follower(layer._replace(pictures=pictures), fill)
        if pictures:
            pictures.start(None)

        now = self._draft.images()
        rows = np.arange(len(now.height)) if self._rows is None else self._rows
        pixels = np.maximum(now.height * now.width, (layer.heights * layer.widths).repeat(self._draft.copies))
        work = partial(self._run_chunk, follower, pictures, rows)
        chunks = self._chunks(rows, pixels[rows])
        if self._field.threads == 1 or len(chunks) == 1:
            return [result for chunk in chunks for result in work(function, chunk)]
        return [result for part in map_tasks("threads", self._field.threads, work, function, chunks) for result in part]

    def _follower(self, layer: Layer, fill: float | None) -> MovedRaster:
        name, _, schema, _ = self._field
        kind = schema.kind(name)
        assert isinstance(kind, BinaryMask)
        if fill is None:
            fill_rule = kind.fill_rule(
                layer.column, schema.mask_fill, partial(schema.usual_mask_fill, name, has_person=False)
            )
        else:
            fill_rule = kind.fill_rule(layer.column, None, partial(int, fill))
        return MovedRaster(name, layer, layer.draft(self._draft, takes_all=False), nearest=True, fill_rule=fill_rule)

    def _chunks(self, rows: NDArray[np.int64], pixels: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """Cut the places in `rows` into chunks of a bounded size. A sample's rows are made together, so share one."""
        samples = rows // self._draft.copies
        chunk_numbers = (pixels.cumsum() // _CHUNK_PIXELS)[samples.searchsorted(samples)]
        return np.split(np.arange(len(rows)), np.flatnonzero(np.diff(chunk_numbers)) + 1)

    def _run_chunk(
        self,
        follower: MovedRaster,
        pictures: Pictures | None,
        rows: NDArray[np.int64],
        function: Callable[[int, NDArray[Any]], Result],
        places: NDArray[np.int64],
    ) -> list[Result]:
        copies = self._draft.copies
        samples = np.unique(rows[places] // copies)
        masks = {}
        for row in (copies * samples[:, None] + np.arange(copies)).ravel().tolist():
            masks[row] = follower.allocate(range(row, row + 1), BatchFormat())[self._field.name][0]

        for run in np.split(samples, np.flatnonzero(np.diff(samples) > 1) + 1):  # a native call takes neighbours
            first = int(run[0])
            end = first + len(run)
            errors = pictures.run(first, end, None) if pictures else follower.run(first, end)
            if errors:
                raise first_of(errors)
        return [function(place, self._at_images_size(masks[rows[place]])) for place in places.tolist()]

    def _at_images_size(self, mask: NDArray[Any]) -> NDArray[Any]:
        """Steps speak in the image's pixels, and a mask may be a whole multiple or fraction of its size."""
        scale = self._field.layer.scale
        if scale < 1:
            return mask.repeat(scale.denominator, axis=0).repeat(scale.denominator, axis=1)
        middles = slice(scale.numerator // 2, None, scale.numerator)
        return mask[middles, middles]
