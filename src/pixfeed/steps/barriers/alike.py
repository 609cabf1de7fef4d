"""Give a sample's other photos, and all of a clip's frames, the draws that an untranslated transform gives its image.

Each call has the global generators seeded for its sample, so calling again repeats the draws.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from pixfeed.errors import BadSample
from pixfeed.fields.names import CLIP_AXES, first_frame
from pixfeed.steps.barriers.base import Batch
from pixfeed.support.phases import Phases

_REMEDY = "Use a step in its place, or change the whole sample in a Map"


def transform_alike(batch: Batch, function: Callable[[Any], Any]) -> Phases[list[Any]]:
    """What a function makes of the images in the batch's `rows`. It also replaces their photos, in the batch."""
    photos = batch.photos
    images = [batch.fields["image"][row] for row in batch.rows]
    if not photos and getattr(images[0], "ndim", 0) != CLIP_AXES:
        return (yield from batch.call_each(function, images))

    results = yield from _transformed(batch, function, images)
    [again] = yield from _transformed(replace(batch, rows=batch.rows[:1]), function, [first_frame(images[0])])
    if not np.array_equal(again, first_frame(results[0]), equal_nan=True):
        raise _error(batch, 0, "it draws from a generator of its own, so a sample's pictures cannot share its draws")
    for name in photos:
        column = batch.fields[name]
        new_photos = yield from _transformed(batch, function, [column[row] for row in batch.rows])
        for number, row in enumerate(batch.rows):
            before = (_size(images[number]), _size(column[row]))
            if before[0] != before[1] and before != (_size(results[number]), _size(new_photos[number])):
                raise _error(batch, number, f"it changes sizes in pixels, and {name!r} is at another scale")
            column[row] = new_photos[number]
    return results


def _transformed(batch: Batch, function: Callable[[Any], Any], pictures: list[Any]) -> Phases[list[Any]]:
    """A picture or a clip for each of the batch's `rows`, transformed with the seeds that the batch draws next."""
    are_clips = pictures[0].ndim == CLIP_AXES
    by_frame = []
    for frames in zip(*pictures, strict=True) if are_clips else [pictures]:
        results = yield from replace(batch, rng=copy(batch.rng)).call_each(function, frames)
        for number, result in enumerate(results):
            if not isinstance(result, np.ndarray):
                raise _error(batch, number, "it gives no image that can be joined with the sample's other pictures")
        by_frame.append(results)
    return [np.stack(frames) for frames in zip(*by_frame, strict=True)] if are_clips else by_frame[0]


def _size(picture: Any) -> tuple[int, ...]:
    return first_frame(picture).shape[:2]


def _error(batch: Batch, number: int, cause: str) -> BadSample:
    return batch.error(f"{cause}. {_REMEDY}", batch.rows[number])
