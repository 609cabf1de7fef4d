"""What one list of steps makes of some samples: a plan, and the fields that follow it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.errors import BadSample, SizesDiffer
from pixfeed.fields.follow import EMPTY, FATES, FILTERED, KEPT, OUTSIDE
from pixfeed.fields.given import Given
from pixfeed.fields.moved import Moved
from pixfeed.fields.rules import LAYERS, POINTS
from pixfeed.fields.skeleton import Skeleton
from pixfeed.fields.undeclared import refuse_geometry, refuse_per_object
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.runner.brief import Brief, Placed
from pixfeed.runner.canvas import Arrays, Block, Canvas
from pixfeed.runner.drawing import Chance, draw
from pixfeed.runner.layers import InstanceMasks, Layer, Photo
from pixfeed.runner.maps import Maps
from pixfeed.support.columns import Column, Ragged, sliced
from pixfeed.support.dtypes import numpy_dtype


def _in_groups(column: NDArray[Any] | list[Any], size: int) -> NDArray[Any] | list[Any]:
    if isinstance(column, list):
        return [column[start : start + size] for start in range(0, len(column), size)]
    return column.reshape(len(column) // size, size, *column.shape[1:])


def _cast(column: Any, dtype: str | None) -> Any:
    if dtype is None:
        return column
    return [_cast(one, dtype) for one in column] if isinstance(column, list) else column.astype(numpy_dtype(dtype))


def _repeated(column: NDArray[Any] | list[Any], times: int) -> NDArray[Any] | list[Any]:
    if times == 1:
        return column
    return (
        [value for value in column for _ in range(times)] if isinstance(column, list) else column.repeat(times, axis=0)
    )


class View:
    def __init__(
        self,
        brief: Brief,
        steps: Sequence[Placed],
        images: Images,
        columns: Mapping[str, Column],
        given: Given | None,
        chance: Chance,
        nested: bool,
    ) -> None:
        rules, names = brief.rules, brief.names
        draft = draw(steps, images, chance, given)
        self.plan = plan = draft.finish()
        self.moves_pixels = draft.moves_pixels
        self.skeleton = rules.skeleton
        self._rules = rules
        self._nested = plan.grouping == "axis" or (nested and plan.grouping == "flat")
        self._moved = Moved(given, draft) if given else None
        self._by_row: dict[str, NDArray[Any] | list[Any]] = {}
        self._objects: dict[str, NDArray[Any]] = {}

        # A sample's own transform is composed with the steps', if it is a matrix of the same kind.
        has_own_transform = "transform" in columns and np.shape(columns["transform"][0]) != (3, 3)
        self._makes_transform = "transform" in names and not has_own_transform and "transform" not in rules.declared
        kinds = {name: rules.kind(name) for name in columns if not (name == "transform" and self._makes_transform)}
        self.by_sample = {name: columns[name] for name in names if kinds.get(name) == "plain"}
        undeclared = {name: column for name, column in self.by_sample.items() if name not in rules.declared}
        if draft.moves_pixels:
            for name, column in undeclared.items():
                refuse_geometry(name, column, images.height, images.width)
        if "image_size" in names and "image_size" not in columns:
            self._by_row["image_size"] = np.stack([plan.height, plan.width], axis=1)
        if "source_size" in names and "source_size" not in columns:
            self.by_sample["source_size"] = np.stack([images.height, images.width], axis=1)

        has_people = rules.has_people or brief.pose_step is not None or "person_center" in columns
        layers = {
            name: Layer(name, columns[name], draft, rules, weights_loss=has_people and name == "mask")
            for name, kind in kinds.items()
            if kind in LAYERS and kind != "photo"
        }
        self.canvases: list[Canvas] = [*layers.values()]
        self.canvases += [Photo(name, columns[name], draft, plan) for name, kind in kinds.items() if kind == "photo"]
        if given and self._moved:
            self._follow(brief, columns, draft, given, self._moved)
            self._refuse_per_object(undeclared, given, self._moved)
        if brief.painter:
            if not (given and self._moved and given.keypoints is not None and self.skeleton):
                raise BadSample(0, f"{brief.painter} draws from the field 'keypoints', and there is none")
            self.canvases.append(Maps(brief.painter, names, plan, self._moved, self.skeleton, layers.get("mask")))

    def _follow(self, brief: Brief, columns: Mapping[str, Column], draft: Draft, given: Given, moved: Moved) -> None:
        if brief.pose_step and given.keypoints is not None:
            self.skeleton = brief.pose_step.skeleton_for(self.skeleton or Skeleton(), given.keypoints.values.shape[1])
        self._objects = {name: moved.field(name, self.skeleton) for name in given.objects if name in brief.names}
        self._by_row |= {name: moved.person(name).astype(np.float32) for name in given.person if name in brief.names}
        if self._makes_transform:
            before = np.asarray(columns.get("transform", np.eye(3)), np.float64).reshape(-1, 3, 3)
            self._by_row["transform"] = moved.transforms @ (
                before.repeat(draft.copies, axis=0) if before[1:].size else before
            )
        for name, column in columns.items():
            kind = brief.rules.kind(name)
            if kind in POINTS:
                self._by_row[name] = moved.points(name, column, mirrors_pixels=kind == "pixel_points")
            elif kind == "instance_masks":
                decides = given.boxes is None and given.keypoints is None
                self.canvases.append(InstanceMasks(name, column, draft, moved, decides))

    def _refuse_per_object(self, undeclared: Mapping[str, Column], given: Given, moved: Moved) -> None:
        sample = moved.first_to_lose_objects() if undeclared else None
        if given.boxes is None and given.keypoints is None and given.counts.any() and self.moves_pixels:
            sample = int(given.counts.argmax())  # instance masks will decide, once they have moved
        if sample is not None:
            for name, column in undeclared.items():
                refuse_per_object(name, column, given.counts, sample)

    def check_sizes(self, bounds: Sequence[int]) -> None:
        copies, first = self.plan.copies, bounds[0] * self.plan.copies
        if (bounds[-1] - bounds[0]) * copies == 1:
            return
        height, width = self.plan.height[first : bounds[-1] * copies], self.plan.width[first : bounds[-1] * copies]
        differs = (height[1:] != height[:-1]) | (width[1:] != width[:-1])
        differs[[start * copies - 1 - first for start in bounds[1:-1]]] = False
        if differs.any():
            row = int(differs.argmax())
            own, other = (f"{height[at]} x {width[at]}" for at in (row + 1, row))
            cause = f"it is {own}, but in the same batch {{}} is {other}"
            raise SizesDiffer(bounds[0] + (row + 1) // copies, row // copies - (row + 1) // copies, cause)

    def allocate(self, first: int, end: int, room: BatchFormat) -> Arrays | list[Arrays]:
        """Memory for the batch of these samples, or for each item of a list. It must be kept alive while they run."""
        copies = self.plan.copies
        if room.ragged != "list":
            return self._allocate(first * copies, end * copies, room)
        rows = copies if self._nested else 1
        return [self._allocate(row, row + rows, room) for row in range(first * copies, end * copies, rows)]

    def _allocate(self, first: int, end: int, room: BatchFormat) -> Arrays:
        heights, widths = self.plan.height[first:end], self.plan.width[first:end]
        block = Block(first, end, heights.item(0), widths.item(0), False)
        if room.ragged != "error":
            height, width = int(heights.max()), int(widths.max())
            block = Block(first, end, height, width, bool(((heights != height) | (widths != width)).any()))
        return {name: rows for canvas in self.canvases for name, rows in canvas.allocate(block, room).items()}

    def collect(self, first: int, end: int, made: Arrays | list[Arrays]) -> Arrays:
        """The fields of a batch that has run."""
        copies = self.plan.copies
        rows = {name: column[first * copies : end * copies] for name, column in self._by_row.items()}
        fields: Arrays = rows if isinstance(made, list) else rows | made
        if self._moved and self._objects:
            starts = self._moved.starts[first * copies : end * copies + 1]
            own, starts = slice(starts[0], starts[-1]), starts - starts[0]
            kept = self._moved.fates[own] == KEPT
            fields |= {name: Ragged(values[own], starts).where(kept).split() for name, values in self._objects.items()}
        if self._nested:
            fields = {name: _in_groups(column, copies) for name, column in fields.items()}
        if isinstance(made, list):
            fields |= {name: [item[name] if self._nested else item[name][0] for item in made] for name in made[0]}
        if self._rules.dtypes:
            fields = {
                name: _cast(column, self._rules.dtypes.get(self._rules.kind(name))) for name, column in fields.items()
            }
        for name, column in self.by_sample.items():
            fields.setdefault(name, _repeated(sliced(column, first, end), 1 if self._nested else copies))
        return fields

    def dropped(self, first: int, end: int) -> Counter[str] | None:
        """How many of these samples' objects had no area in the source, have left the picture, or were filtered out."""
        if not (self._moved and self._objects):
            return None
        starts, copies = self._moved.starts, self.plan.copies
        counts = np.bincount(self._moved.fates[starts[first * copies] : starts[end * copies]], minlength=len(FATES))
        return +Counter(empty=int(counts[EMPTY]), outside=int(counts[OUTSIDE]), filtered=int(counts[FILTERED]))
