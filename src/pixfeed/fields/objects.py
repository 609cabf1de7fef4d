"""Some samples' objects and people before any step, in flat arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.outlines.column import SampleOutlines, outlines_in
from pixfeed.fields.outlines.paths import boxes_round, corners_of, or_else
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Lazy, Ragged, slice_rows, starts_of


def is_blank(column: Column) -> bool:
    """Whether a field has None for its value, which asks for it to be made from the outlines."""
    return isinstance(column, list) and column[0] is None


def is_to_be_made(column: Column) -> bool:
    """Whether outlines give a field, if there are any: it is blank, or its source would make it from them itself."""
    return isinstance(column, Lazy) or is_blank(column)


class Objects:
    """`values` has the per-object fields, and `kinds` the name of every field's kind.

    Making this raises BadSample if those fields disagree on how many objects a sample has.
    """

    def __init__(
        self, values: Mapping[str, Ragged], columns: Mapping[str, Column], kinds: Mapping[str, str], images: Images
    ) -> None:
        self.values = dict(values)
        self.images = images
        self._kinds = kinds
        self.outlines = self._polygons(columns)
        self.counts = self._agreed_counts()
        self.starts = starts_of(self.counts)
        self._add_oriented_outlines()

        self.boxes = self._values_of("boxes")
        self.has_own_boxes = self.boxes is not None
        if self.boxes is None and self.outlines:
            self.boxes = Ragged(boxes_round(self.outlines.paths), self.starts)
        self.keypoints = self._values_of("keypoints")
        self.person_centres = self._person(columns, "person_center", (2,))
        self.person_heights = self._person(columns, "person_height", ())

    @property
    def lack_boxes(self) -> bool:
        """Whether there are objects, and no boxes by which a step could judge them."""
        return self.boxes is None and bool(self.counts.any())

    def _only(self, kind: str) -> str | None:
        """The field of this kind."""
        names = [name for name, its_kind in self._kinds.items() if its_kind == kind]
        if len(names) > 1:
            raise self.images.error(
                f"{names[0]!r} and {names[1]!r} both hold {kind}, and only one such field can follow"
            )
        return names[0] if names else None

    def _values_of(self, kind: str) -> Ragged | None:
        return self.values.get(self._only(kind) or "")

    def _polygons(self, columns: Mapping[str, Column]) -> SampleOutlines | None:
        name = self._only("polygons")
        if name is None:
            return None
        outlines = outlines_in(columns[name], self.images)
        self.values[name] = Ragged(np.arange(outlines.starts[-1]), outlines.starts)
        return outlines

    def _add_oriented_outlines(self) -> None:
        """Give each object that has an oriented box and no outline the corners of that."""
        boxes = self._values_of("oriented_boxes")
        if boxes is not None:
            paths = or_else(self.outlines.paths if self.outlines else None, corners_of(boxes.values))
            faults = self.outlines.faults if self.outlines else {}
            self.outlines = SampleOutlines(self.starts, self.images, lambda: (paths, faults))

    def _agreed_counts(self) -> NDArray[np.int64]:
        if not self.values:
            return np.zeros(len(self.images.height), np.int64)
        first, *others = self.values
        counts = self.values[first].counts
        for name in others:
            other_counts = self.values[name].counts
            differs = other_counts != counts
            if differs.any():
                row = int(differs.argmax())
                found = f"it has {counts[row]} {first}, but {other_counts[row]} {name}"
                remedy = f"each object needs both. If not, give field_kinds={{{name!r}: 'plain'}}"
                raise self.images.error(f"{found}; {remedy}", row)
        return counts

    def _person(self, columns: Mapping[str, Column], kind: str, shape: tuple[int, ...]) -> NDArray[Any] | None:
        name = self._only(kind)
        if name is None:
            return None
        values = np.asarray(slice_rows(columns[name], 0, len(self.counts)), np.float64)
        if values.shape[1:] != shape:
            found = f"its {name} has shape {values.shape[1:]}"
            raise self.images.error(f"{found}; a centre is x and y, and a height one number")
        return values
