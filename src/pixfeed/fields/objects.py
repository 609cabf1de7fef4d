"""Some samples' objects and people before any step, in flat arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Ragged, slice_rows, starts_of


class Objects:
    """`values` has the per-object fields, and `kinds` the name of every field's kind.

    Making this raises BadSample if those fields disagree on how many objects a sample has.
    """

    def __init__(
        self, values: Mapping[str, Ragged], columns: Mapping[str, Column], kinds: Mapping[str, str], images: Images
    ) -> None:
        self.values = values
        self.images = images
        self._kinds = kinds
        boxes = self._only("boxes")
        keypoints = self._only("keypoints")
        self.boxes = None if boxes is None else values[boxes]
        self.keypoints = None if keypoints is None else values[keypoints]
        self.counts = self._agreed_counts()
        self.starts = starts_of(self.counts)
        self.person_centres = self._person(columns, "person_center", (2,))
        self.person_heights = self._person(columns, "person_height", ())

    def _only(self, kind: str) -> str | None:
        """The field of this kind."""
        names = [name for name, its_kind in self._kinds.items() if its_kind == kind]
        if len(names) > 1:
            raise self.images.error(
                f"{names[0]!r} and {names[1]!r} both hold {kind}, and only one such field can follow"
            )
        return names[0] if names else None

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
