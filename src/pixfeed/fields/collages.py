"""Fields that cover the image, for samples that are collages of several images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.collages import CollageBackend, Painting, images_of, painted
from pixfeed.backends.cuda.collages import CudaCollageBackend, suits_gpu
from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import Pending
from pixfeed.errors import BadSample
from pixfeed.fields.kinds.rasters import MovedRaster
from pixfeed.fields.layers import Layer
from pixfeed.fields.pictures import AroundChunk, Pictures
from pixfeed.plan.collage import Collage
from pixfeed.support.columns import Lazy

_EACH_ALONE = BatchFormat(ragged="list")


class CollagePictures(Pictures):
    """Pictures that a back end paints from `pieces`, which have been given their one plan.

    `starts` says which of the pieces each sample has, whether or not they show.
    """

    def __init__(self, pieces: Pictures, collage: Collage, starts: NDArray[np.int64]) -> None:
        frames = pieces.frames or 1
        self.images: Pictures = pieces  # that all the pieces are made from in the end
        self._starts: NDArray[np.int64] = starts * frames  # of each sample's images
        self.paintings: list[Painting] = []
        if isinstance(pieces, CollagePictures):
            self.images = pieces.images
            self._starts = pieces._starts[starts]
            self.paintings += pieces.paintings
        [plan] = pieces.plans
        collage = collage.for_every_frame(frames) if pieces.frames else collage
        self.paintings.append(Painting(collage, plan, pieces.inputs))
        pending = Pending(collage.height, collage.width, plan.channels, plan.dtype)
        samples = self.images.inputs.samples[self._starts[:-1]].repeat(frames)
        super().__init__(Inputs(pending, samples=samples), frames=pieces.frames)

    def start(self, device: Device | None) -> None:
        self._leave_out_hidden_images()
        plans = [painting.plan for painting in self.paintings] + self.plans
        self.images.check_ranges(plans if self.images.inputs.images.dtype == "float32" else [])
        if device and self._goes_to_gpu():
            self.device = self.images.device = device
        try:
            if self.device:
                self.backend = CudaCollageBackend(self.plans, self.inputs, self.paintings, self.device)
            else:
                self.backend = CollageBackend(self.plans, self.inputs, self.paintings)
        except BadSample as error:
            raise self.images.named(error) from None

    def _goes_to_gpu(self) -> bool:
        if self.images.inputs.pixel_slots(slice(None))["is_resident"].any():  # an earlier stage has left them there
            return True
        return self.may_leave_host and suits_gpu(self.plans, self.paintings)

    def _leave_out_hidden_images(self) -> None:
        """So that nothing decodes them, and no cache waits for them."""
        shown = np.sort(images_of(self.paintings).values)
        self.images.keep_only(shown)
        self._starts = shown.searchsorted(self._starts)
        collage = self.paintings[0].collage
        patches = collage.patches.copy()
        patches["source"] = shown.searchsorted(patches["source"])
        self.paintings[0] = Painting(collage._replace(patches=patches), self.images.plans[0], self.images.inputs)

    def run(self, first: int, end: int, around_chunk: AroundChunk | None) -> list[BadSample]:
        with self.images.lent(slice(self._starts.item(first), self._starts.item(end)), around_chunk):
            errors = self.backend.run(first * self._each, end * self._each)
        return list(map(self.images.named, errors))

    def add_to_totals(self, totals: dict[str, float], first: int, end: int) -> None:
        """Count the files that were decoded for these samples."""
        if self.images.inputs.encoded:
            self.images.inputs.add_to_totals(totals, self._starts.item(first), self._starts.item(end))


class CollageRaster:
    """A raster field's collages. Its pieces follow their images as any raster does, and are then painted in Python.

    Attributes:
        layer: the collages, for the next steps to move. Each can be read once, after it has `run`.
    """

    def __init__(
        self, name: str, pieces: MovedRaster, pictures: Pictures | None, collage: Collage, starts: NDArray[np.int64]
    ) -> None:
        self._name = name
        self._pieces = pieces
        self._pictures = pictures
        self._collage = collage
        self._starts = starts
        self._fill = np.full(pieces.pixel_shape, pieces.fill())
        self._painted: dict[int, NDArray[Any]] = {}
        column = Lazy([(number,) for number in range(len(starts) - 1)], self._painted.pop, pieces.dtype.name)
        self.layer = Layer(column, pieces.dtype, pieces.pixel_shape, collage.height, collage.width, pieces.scale)

    def start(self, device: Device | None) -> None:
        if self._pictures:
            self._pictures.start(device)

    def costs(self) -> NDArray[np.float64]:
        """Rough seconds for each collage."""
        by_piece = np.zeros(self._starts[-1]) + (self._pictures or self._pieces).costs()
        return np.add.reduceat(by_piece, self._starts[:-1])

    def run(self, first: int, end: int, around_chunk: AroundChunk | None) -> list[BadSample]:
        """Paint these collages."""
        rows = range(self._starts[first], self._starts[end])
        pieces = {row: self._pieces.allocate(range(row, row + 1), _EACH_ALONE)[self._name][0] for row in rows}
        errors = self._pictures.run(rows.start, rows.stop, around_chunk) if self._pictures else []
        errors += self._pieces.run(rows.start, rows.stop)
        collage = self._collage
        for number in range(first, end):
            shown = collage.patches["source"][collage.starts[number] : collage.starts[number + 1]].tolist()
            self._painted[number] = painted(collage, number, [pieces[row] for row in shown], self._fill)
        return errors
