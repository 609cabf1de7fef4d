"""What a kind of field is. Each is a class in `fields/kinds`, and has a line in `fields/schema.py`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.fields.layers import Layer
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.names import Fields
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.plan.table import Plan
from pixfeed.support.columns import Column, Ragged


class Movement(NamedTuple):
    """What the steps have done to some samples' images, which is all that a field needs in order to follow them."""

    draft: Draft  # its `original` describes the images before the steps
    plan: Plan
    wanted: Collection[str]  # the fields that must come out; the others are only there to decide by
    objects: MovedObjects | None  # wherever a field holds objects, points or people
    skeleton: Skeleton | None
    mask_fill: int | None  # the user's
    usual_mask_fill: Callable[[str], int | None]  # the source's, for a mask of this name
    layers: Mapping[str, Layer]  # the fields that cover the image, as their kinds have opened them


class Follower:
    """One field of some samples, on its way into batches. A sample has a row for each image that is made of it.

    If the field's values are known once the steps have drawn, `collect` gives them. If they take work, as pixels do,
    `allocate` makes room for them and `run` writes them on a worker thread.
    """

    has_work = False

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        """Make these rows' outputs, which the caller must keep alive while they run."""
        return {}

    def run(self, first: int, end: int) -> list[BadSample]:
        """Write the rows of these samples. Threads may run different samples at once."""
        return []

    def costs(self) -> NDArray[np.float64]:
        """Rough seconds that `run` takes for each sample."""
        return np.zeros(1)

    def collect(self, rows: range) -> Fields:
        """These rows' values, if `allocate` has not given them. Every follower has run by now."""
        return {}


def by_sample(by_row: NDArray[Any], plan: Plan) -> NDArray[np.float64]:
    """Add up the costs of each sample's rows."""
    return np.asarray(by_row.reshape(-1, plan.copies).sum(axis=1), np.float64)


class RowValues(Follower):
    """A field whose value in each row is known already."""

    def __init__(self, name: str, values: NDArray[Any] | list[Any]) -> None:
        self._name = name
        self._values = values

    def collect(self, rows: range) -> Fields:
        return {self._name: self._values[rows.start : rows.stop]}


class FieldKind:
    """How fields of one kind follow the image, lose their objects, and go into batches and mosaics.

    The defaults here are those of a field that no step changes.
    """

    name: str  # in `field_kinds`
    is_public = True  # whether users may give that name

    follows_pixels = False
    is_raster = False  # whether it is an (H, W) or (H, W, C) array that covers the image
    keeps_layout = False  # whether a Pipeline gives it back as (C, H, W) if it came so, unlike the image
    is_per_object = False  # whether it has a value for each object, and loses those of the objects that are dropped
    holds_coordinates = False  # whether its values change whenever the pixels move
    needs_objects = False  # whether it follows by `Movement.objects`
    is_costly = False  # whether it is worth making only once it is asked for
    can_be_mixed = False  # whether it may stay as it is when its image is mixed with another
    can_be_joined = True  # into a mosaic

    def open(self, name: str, column: Column, inputs: Inputs) -> Layer | None:
        """For a raster: check it against the images, before any step draws. Raises BadSample."""
        return None

    def follow(self, name: str, column: Column, movement: Movement) -> Follower | None:
        """The field after the steps; or None, if each sample keeps its value. Raises BadSample."""
        return None

    def depends_on(self, kinds: Mapping[str, "FieldKind"]) -> list[str]:
        """Which of the samples' fields must be read for a field of this kind to follow."""
        return []

    def flatten(self, name: str, column: Column, images: Images) -> Ragged | None:
        """For a per-object kind: every object's value, checked. None if even their number takes work to find."""
        return None

    def picture_of(self, value: Any) -> NDArray[Any] | None:
        """One sample's value with the image's rows and columns as its first axes, if it has those."""
        return None

    def is_own_mirror_image(self, value: NDArray[Any], axis: int, length: int) -> bool:
        """Whether coordinates are known to stay the same when x (axis 0) or y is mirrored in an image so long."""
        return False
