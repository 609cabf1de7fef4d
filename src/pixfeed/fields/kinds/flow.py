"""Optical flow: for each pixel, how far right and down it is in another frame."""

import numpy as np

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.fields.kind import Follower, Movement
from pixfeed.fields.kinds.rasters import Depth, MovedRaster, no_fill
from pixfeed.fields.layers import Layer
from pixfeed.fields.names import Fields
from pixfeed.fields.vectors import Leg, VectorField, turn_vectors
from pixfeed.plan.draft import Draft
from pixfeed.support.columns import Column

_KITTI = "If it is in KITTI's form, give it as an array, (png[..., :2] - 32768.0) / 64, and png[..., 2] as a mask"


class _MovedFlow(MovedRaster):
    """The vectors are taken to their new places as any values are, and then turned where they lie."""

    def __init__(self, name: str, layer: Layer, draft: Draft) -> None:
        super().__init__(name, layer, draft, True, no_fill)
        self._draft = draft  # which owns the matrices that its requests point at
        self._moves = draft.moves()
        self._fields = np.zeros(len(self._plan.rows), VectorField.dtype)

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        allocated = super().allocate(rows, batch_format)
        fields = self._fields[rows.start : rows.stop]
        fields["vectors"] = self.addresses[rows.start : rows.stop]
        fields["pitch"] = common_size(self._plan, rows, batch_format)[1]
        return allocated

    def run(self, first: int, end: int) -> list[BadSample]:
        errors = super().run(first, end)
        copies = self._plan.copies
        legs = np.empty(self._moves.request_count + 1, Leg.dtype)
        turn_vectors(self._fields, first * copies, end * copies, *self._moves, legs, self._draft.field_memory())
        return errors


class Flow(Depth):
    """(H, W, 2) float32 vectors, in its own pixels. Each is mirrored, turned and scaled as the picture is there."""

    name = "flow"

    def open(self, name: str, column: Column, inputs: Inputs) -> Layer:
        layer = super().open(name, column, inputs)
        if layer.pixel_shape != (2,) or (layer.pictures and layer.dtype != np.float32):
            shape = (layer.heights.item(0), layer.widths.item(0), *layer.pixel_shape)
            cause = f"its {name} is {layer.dtype} with shape {shape}, but flow is (H, W, 2) floats: x and y in pixels"
            raise inputs.images.error(f"{cause}. {_KITTI}" if layer.dtype == np.uint16 else cause)
        return layer._replace(dtype=np.dtype(np.float32))

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        layer = movement.layers[name]
        return _MovedFlow(name, layer, layer.draft(movement.draft, takes_all=False))
