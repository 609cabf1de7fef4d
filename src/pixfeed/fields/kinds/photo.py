"""A further picture of the image's type. It takes every step, with the image's draws."""

import numpy as np

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import PIXEL_TYPES, InArrays, InStack, is_dense
from pixfeed.fields.clips import are_clips, layer_of_clips
from pixfeed.fields.kind import Follower, Movement
from pixfeed.fields.kinds.rasters import Raster
from pixfeed.fields.layers import Layer, layer_of_files, opened_files
from pixfeed.fields.names import Fields
from pixfeed.fields.picture_files import files_in, read_now
from pixfeed.fields.pictures import FieldPictures, Pictures
from pixfeed.fields.resampled import layer_of_arrays
from pixfeed.plan.primitives import Images
from pixfeed.plan.table import Plan
from pixfeed.support.columns import Column, Lazy, RowView


class _MovedPhoto(Follower):
    """It only makes room: the stage runs its pictures."""

    has_work = True

    def __init__(self, name: str, pictures: Pictures, plan: Plan) -> None:
        self._name = name
        self._pictures = pictures
        self._number = pictures.add(plan)

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        photos = self._pictures.output(self._number, rows, batch_format)
        if isinstance(photos, np.ndarray) and photos.dtype == np.int16:  # which stands for bfloat16, for torch
            import torch

            return {self._name: torch.from_numpy(photos).view(torch.bfloat16)}
        return {self._name: photos}


class Photo(Raster):
    """It takes colour changes and `Normalize` too. It may be a clip."""

    name = "photo"

    def open(self, name: str, column: Column, inputs: Inputs) -> Layer:
        images = inputs.images
        files = files_in(column)
        if isinstance(column, Lazy) and not files:
            column = read_now(column, images.samples)
        if are_clips(column):
            layer = layer_of_clips(name, column, inputs)
        elif files:
            layer = layer_of_files(column, files, opened_files(files, images, inputs.decoding), images)
            _refuse_deeper(name, layer, images)
        else:
            layer = layer_of_arrays(name, column, images)

        channels = layer.pixel_shape[0] if layer.pixel_shape else 1
        if channels != images.channels or layer.dtype != images.dtype:
            found = f"{channels} channels of {layer.dtype.name}, and the image {images.channels} of {images.dtype}"
            remedy = f"to take only the geometry, give field_kinds={{{name!r}: 'image'}}"
            raise images.error(f"its {name} has {found}; {remedy}")
        if layer.pictures:
            return layer
        return layer._replace(pictures=FieldPictures(_located(layer), images.samples, lambda row: f"its {name}"))

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        layer = movement.layers[name]
        assert layer.pictures is not None
        plan = layer.draft(movement.draft, takes_all=True).finish() if layer.has_own_geometry else movement.plan
        return _MovedPhoto(name, layer.pictures, plan)


def _refuse_deeper(name: str, layer: Layer, images: Images) -> None:
    """Files would be narrowed to their image's type, as a stray deep one among 8-bit images is."""
    assert layer.pictures is not None
    is_deeper = layer.pictures.inputs.table["header"]["value_type"] > PIXEL_TYPES.index(images.dtype)
    if is_deeper.any():
        cause = f"it has more bits than the image, which is {images.dtype}, and a photo has the image's type"
        kinds = f"field_kinds={{{name!r}: 'image'}}, or 'depth' for measurements and 'mask' for class numbers"
        remedy = f"To keep them and take only the geometry, give {kinds}; or give mode='RGB'"
        raise layer.pictures.error(f"{cause}. {remedy}", int(is_deeper.argmax()))


def _located(layer: Layer) -> InStack | InArrays:
    """Where a layer's arrays are."""
    column = layer.column
    if isinstance(column, RowView):
        stack = column.stack if layer.pixel_shape else column.stack[..., None]
        if is_dense(stack):
            return InStack(stack, column.rows)
    return InArrays([np.atleast_3d(column[row]).astype(layer.dtype, copy=False) for row in range(len(column))])
