"""The fields that do not cover the image, for samples that are each joined from several pieces."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.errors import BadSample
from pixfeed.fields.kind import Follower
from pixfeed.fields.names import Fields
from pixfeed.fields.objects import Objects
from pixfeed.fields.schema import Schema
from pixfeed.fields.undeclared import refuse_per_object
from pixfeed.fields.view import Allocated, View
from pixfeed.plan.draft import Draft
from pixfeed.support.addresses import address_of
from pixfeed.support.columns import Column, starts_of


class JoinedTargets(Follower):
    """A sample has the objects of all its pieces, and the other values of its first. Making this raises BadSample.

    Args:
        draft: takes each piece all the way to the result.
        columns: the pieces' fields.
        objects: the pieces' objects.
        schema: of the fields.
        wanted: the fields that must come out.
        owners: for each piece, the row of its sample.
        left_out: the numbers of the objects that are not taken along.
        place: of the step that joins, for errors.
    """

    has_work = True

    def __init__(
        self,
        draft: Draft,
        columns: Mapping[str, Column],
        objects: Objects | None,
        schema: Schema,
        wanted: Collection[str],
        owners: NDArray[np.int64],
        left_out: NDArray[np.int64],
        place: str,
    ) -> None:
        _refuse_unjoinable(draft, columns, objects, schema, place)
        self._schema = schema
        self._starts = starts_of(np.bincount(owners))
        self._pieces = View(draft, columns, {}, objects, schema, wanted, (), False, left_out)
        self.skeleton = self._pieces.skeleton

    def costs(self) -> NDArray[np.float64]:
        costs = np.zeros(self._starts[-1])
        for follower in self._pieces.working_followers:
            costs += follower.costs()
        return np.add.reduceat(costs, self._starts[:-1])

    def allocate_for(self, first: int, end: int, batch_format: BatchFormat) -> Allocated:
        """Memory for the batch of these samples."""
        return self._pieces.allocate(self._starts.item(first), self._starts.item(end), batch_format, None)

    def run(self, first: int, end: int) -> list[BadSample]:
        errors = []
        for follower in self._pieces.working_followers:
            errors += follower.run(self._starts.item(first), self._starts.item(end))
        return errors

    def collect_for(self, first: int, end: int, allocated: Allocated) -> Fields:
        """The wanted fields of a batch that has run."""
        fields = self._pieces.collect(self._starts.item(first), self._starts.item(end), allocated)
        starts = (self._starts[first : end + 1] - self._starts[first]).tolist()
        for name, values in fields.items():
            if self._schema.kind(name).is_per_object:
                fields[name] = [_concatenated(values[start:stop]) for start, stop in pairwise(starts)]
            else:
                fields[name] = [values[row] for row in starts[:-1]] if isinstance(values, list) else values[starts[:-1]]
        return fields

    def dropped(self, first: int, end: int) -> Counter[str] | None:
        """How many of these samples' objects were dropped, by cause."""
        return self._pieces.dropped(self._starts.item(first), self._starts.item(end))


def _concatenated(parts: list[Any]) -> Any:
    """Lists or arrays, end to end. Arrays that already lie so in one large array, as masks may, are not copied."""
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    filled = [part for part in parts if len(part)] or parts[:1]
    first = filled[0]
    whole = first.base
    if len(filled) == 1:
        return first
    if first.ndim > 2 and whole is not None and whole.strides == first.strides and whole.dtype == first.dtype:
        start = (address_of(first) - address_of(whole)) // whole.strides[0]
        if all(_comes_just_after(one, other) for one, other in pairwise(filled)):
            return whole[start : start + sum(map(len, filled))]
    return np.concatenate(filled)


def _comes_just_after(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return other.base is one.base and address_of(other) == address_of(one) + one.nbytes


def _refuse_unjoinable(
    draft: Draft, columns: Mapping[str, Column], objects: Objects | None, schema: Schema, place: str
) -> None:
    """Refuse the fields that would stay the first piece's, but should be all the pieces'."""
    images = draft.original
    for name, kind in schema.kinds(columns).items():
        if not kind.can_be_joined:
            raise images.error(f"{place} cannot join the points in {name!r}; give them as keypoints")
        if objects and objects.counts.any() and schema.is_undeclared(name):
            refuse_per_object(name, columns[name], objects.counts, int(images.samples[0]))
