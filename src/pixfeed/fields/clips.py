"""Clips: several frames to a sample, which all take the same draws.

A stage plans for each clip's first frame, as for any image. The whole clips come beside those, in a hidden field.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InArrays
from pixfeed.fields.layers import Layer, common_scale, opened_files
from pixfeed.fields.names import CLIP_AXES
from pixfeed.fields.picture_files import files_in
from pixfeed.fields.pictures import FieldPictures
from pixfeed.fields.resampled import layer_of_arrays
from pixfeed.support.columns import Column, Lazy
from pixfeed.support.tensors import as_array


def are_clips(column: Column) -> bool:
    """Whether a column of pictures has an axis of frames."""
    if isinstance(column, Lazy):
        files = files_in(column)
        return bool(files and files.frames)
    return getattr(column[0], "ndim", 0) == CLIP_AXES


def first_frames(clips: Any) -> Any:
    """Of a list, an array or a tensor of (T, H, W, C) clips."""
    return [clip[0] for clip in clips] if isinstance(clips, list) else clips[:, 0]


def layer_of_clips(name: str, column: Column, inputs: Inputs) -> Layer:
    """Check a column of clips, given the inputs of the images that they cover. Raises BadSample."""
    images = inputs.images
    files = files_in(column)
    pictures = opened_files(files, images, inputs.decoding) if files else _frames_of_arrays(name, column, inputs)
    own = pictures.inputs.images
    heights = own.height.reshape(len(column), -1)
    widths = own.width.reshape(len(column), -1)
    differs = (heights != heights[:, :1]) | (widths != widths[:, :1])
    if differs.any():
        row = int(differs.argmax())
        first = row - row % heights.shape[1]
        sizes = [f"{own.height[at]} x {own.width[at]}" for at in (row, first)]
        raise pictures.error("it is {}, but the clip's first frame is {}".format(*sizes), row)

    heights = heights[:, 0].copy()
    widths = widths[:, 0].copy()
    scale = common_scale(heights, widths, images, lambda row: f"{name} has frames of {heights[row]} x {widths[row]}")
    return Layer(column, np.dtype(own.dtype), (own.channels,), heights, widths, scale, pictures=pictures)


def _frames_of_arrays(name: str, column: Column, inputs: Inputs) -> FieldPictures:
    images = inputs.images
    clips = [as_array(column[row]) for row in range(len(column))]
    count = len(clips[0])
    for row, clip in enumerate(clips):
        if clip.ndim != CLIP_AXES or len(clip) != count or not count:
            found = f"its {name} has shape {clip.shape}"
            raise images.error(f"{found}, but the clips of a batch must be (T, H, W, C), all with the same T", row)
        if clip.dtype.name != images.dtype:
            raise images.error(f"its {name} is {clip.dtype.name}, and the image {images.dtype}", row)

    all_frames: list[NDArray[Any]] = [frame for clip in clips for frame in clip]
    of_frames = images.take(np.arange(len(clips)).repeat(count))
    frames: Any = layer_of_arrays(name, all_frames, of_frames).column
    return FieldPictures(InArrays(frames), images.samples, lambda row: f"its frame {row % count}", frames=count)
