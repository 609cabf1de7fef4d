"""One view of some samples: the plan that one list of steps makes, and the fields that follow it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.errors import SizesDiffer
from pixfeed.fields.follow import FILTERED
from pixfeed.fields.kind import Follower, Movement, RowValues
from pixfeed.fields.layers import Layer
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.names import Fields
from pixfeed.fields.objects import Objects
from pixfeed.fields.outlines.column import FROM_POLYGONS
from pixfeed.fields.picture_files import files_in
from pixfeed.fields.schema import Schema
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.draft import Draft
from pixfeed.support.columns import Column, slice_rows
from pixfeed.support.dtypes import numpy_dtype
from pixfeed.support.fork_safety import cached_property

Values: TypeAlias = NDArray[Any] | list[Any]
Allocated: TypeAlias = Fields | list[Fields]  # a batch's arrays; or each sample's, where the batch is a list
# Gives the follower of the fields that a step makes, from the movement and the other fields' followers.
Maker: TypeAlias = Callable[[Movement, Mapping[str, Follower]], Follower | None]


class View:
    """Making this raises BadSample for a field that cannot follow.

    With `nests_crops`, a sample's several crops always get an axis of their own. `left_out` has the numbers of objects
    that are dropped whatever the draft does to them.
    """

    def __init__(
        self,
        draft: Draft,
        columns: Mapping[str, Column],
        layers: Mapping[str, Layer],
        objects: Objects | None,
        schema: Schema,
        wanted: Collection[str],
        makers: Sequence[Maker],
        nests_crops: bool,
        left_out: NDArray[np.int64] | None = None,
    ) -> None:
        self.plan = plan = draft.finish()
        self._samples = draft.original.samples
        self._schema = schema
        self._wanted = wanted
        self._is_nested = plan.grouping == "axis" or (nests_crops and plan.grouping == "flat")
        self._objects = MovedObjects(objects, draft) if objects else None
        if self._objects and left_out is not None:
            self._objects.fates_of(range(len(plan.rows)))[left_out] = FILTERED
        self.skeleton = self._skeleton()
        self.by_sample: dict[str, Column] = {}  # fields that are the same in all of a sample's rows and views

        usual_mask_fill = partial(schema.usual_mask_fill, has_person="person_center" in columns)
        movement = Movement(
            draft, plan, wanted, self._objects, self.skeleton, schema.mask_fill, usual_mask_fill, layers
        )
        followers = self._plan_fields(draft, columns)
        if objects and objects.outlines:
            lacking = [name for name in FROM_POLYGONS if name in wanted and name not in columns]
            columns = {**columns, **{name: [None] * len(self._samples) for name in lacking}}
        for name, column in columns.items():
            if name in followers:
                continue
            follower = schema.kind(name).follow(name, column, movement)
            if follower:
                followers[name] = follower
            elif name in wanted:
                self.by_sample[name] = _paths_or(column)
        self._scales = {followers[name]: layer.scale for name, layer in layers.items() if name in followers}
        made = [make(movement, followers) for make in makers]
        self.followers = followers  # of the fields that came in, by name
        self._followers = [*followers.values(), *filter(None, made)]
        self.working_followers = [follower for follower in self._followers if follower.has_work]

    def _skeleton(self) -> Skeleton | None:
        schema = self._schema
        if schema.complete_skeleton and self._objects and self._objects.keypoint_count is not None:
            return schema.complete_skeleton(schema.skeleton or Skeleton(), self._objects.keypoint_count)
        return schema.skeleton

    def _plan_fields(self, draft: Draft, columns: Mapping[str, Column]) -> dict[str, Follower]:
        """Make the wanted fields that describe the plan, unless the samples have their own."""
        followers: dict[str, Follower] = {}
        if "source_size" in self._wanted and "source_size" not in columns:
            self.by_sample["source_size"] = np.stack([draft.original.height, draft.original.width], axis=1)
        if "image_size" in self._wanted and "image_size" not in columns:
            followers["image_size"] = RowValues("image_size", np.stack([self.plan.height, self.plan.width], axis=1))
        if "transform" in self._wanted and "transform" not in self._schema.declared:
            assert self._objects is not None
            # A sample's own transform is composed with the steps', if it is a matrix of the same kind.
            if "transform" not in columns:
                followers["transform"] = RowValues("transform", self._objects.transforms @ np.eye(3))
            elif np.shape(columns["transform"][0]) == (3, 3):
                before = np.asarray(columns["transform"], np.float64).repeat(draft.copies, axis=0)
                followers["transform"] = RowValues("transform", self._objects.transforms @ before)
        return followers

    def _rows(self, first: int, end: int) -> range:
        return range(first * self.plan.copies, end * self.plan.copies)

    @cached_property
    def _size_changes(self) -> list[int]:
        """The rows whose size is not that of the row before."""
        heights = self.plan.height
        widths = self.plan.width
        if len(heights) == 1:
            return []
        differs = (heights[1:] != heights[:-1]) | (widths[1:] != widths[:-1])
        rows: list[int] = (np.flatnonzero(differs) + 1).tolist()
        return rows

    def check_sizes(self, bounds: Sequence[int], remedy: str) -> None:
        """Refuse images of different sizes in any of the batches that start and end at these samples."""
        if not self._size_changes:
            return
        copies = self.plan.copies
        batch_starts = {bound * copies for bound in bounds}
        for row in self._size_changes:
            if row in self._rows(bounds[0], bounds[-1]) and row not in batch_starts:
                size, other_size = (f"{self.plan.height[at]} x {self.plan.width[at]}" for at in (row, row - 1))
                sample, other = (int(self._samples[at // copies]) for at in (row, row - 1))
                raise SizesDiffer(sample, other, f"it is {size}, but in the same batch {{}} is {other_size}. {remedy}")

    def allocate(
        self, first: int, end: int, batch_format: BatchFormat, new_images: Callable[[range, BatchFormat], Any] | None
    ) -> Allocated:
        """Memory for the batch of these samples. It must be kept alive while they run."""

        def allocate_rows(rows: range) -> Fields:
            fields = {"image": new_images(rows, batch_format)} if new_images else {}
            for follower in self.working_followers:
                fields |= follower.allocate(rows, batch_format.at_scale(self._scales.get(follower, 1)))
            return fields

        rows = self._rows(first, end)
        if batch_format.ragged != "list":
            return allocate_rows(rows)
        each = self.plan.copies if self._is_nested else 1
        return [allocate_rows(range(row, row + each)) for row in rows[::each]]

    def collect(self, first: int, end: int, allocated: Allocated) -> Fields:
        """The wanted fields of a batch that has run."""
        copies = self.plan.copies
        fields = {} if isinstance(allocated, list) else dict(allocated)
        for follower in self._followers:
            fields |= follower.collect(self._rows(first, end))
        if self._is_nested:
            fields = {name: _in_groups(values, copies) for name, values in fields.items()}
        if isinstance(allocated, list):
            for name in allocated[0]:
                fields[name] = [item[name] if self._is_nested else item[name][0] for item in allocated]
        fields = {name: values for name, values in fields.items() if name in self._wanted}

        if self._schema.dtypes:
            for name, values in fields.items():
                if dtype := self._schema.dtypes.get(self._schema.kind(name).name):
                    fields[name] = _cast(values, numpy_dtype(dtype))
        for name, column in self.by_sample.items():
            values = slice_rows(column, first, end)
            fields.setdefault(name, values if self._is_nested else _repeated(values, copies))
        return fields

    def dropped(self, first: int, end: int) -> Counter[str] | None:
        """How many of these samples' objects were dropped, by cause; None if no wanted field has any."""
        if self._objects is None or not any(self._schema.kind(name).is_per_object for name in self._wanted):
            return None
        return self._objects.dropped(self._rows(first, end))


def _paths_or(column: Column) -> Column:
    """A column of files as their paths, for a field that follows nothing. Any other as it is."""
    files = files_in(column)
    return [files.path(row) for row in range(len(column))] if files else column


def _in_groups(values: Values, size: int) -> Values:
    if isinstance(values, list):
        return [values[start : start + size] for start in range(0, len(values), size)]
    return values.reshape(len(values) // size, size, *values.shape[1:])


def _repeated(values: Values, times: int) -> Values:
    if times == 1:
        return values
    if isinstance(values, list):
        return [value for value in values for _ in range(times)]
    return values.repeat(times, axis=0)


def _cast(values: Values, dtype: np.dtype[Any]) -> Values:
    if isinstance(values, list):
        return [_cast(inner, dtype) for inner in values]
    return values.astype(dtype)
