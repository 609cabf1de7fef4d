"""Plan every wanted field of some samples, and hand out the results a batch at a time."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.columns import Column, Ragged, sliced
from pixfeed.cpu.backend import Execution
from pixfeed.errors import RowError
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.reading.inputs import Inputs
from pixfeed.steps.base import Step
from pixfeed.steps.pose import PoseTargets
from pixfeed.targets.follow import EMPTY, KEPT, OUTSIDE
from pixfeed.targets.given import Given
from pixfeed.targets.moved import Moved
from pixfeed.targets.rules import GEOMETRY, LAYERS, SHAPES, Rules
from pixfeed.targets.skeleton import Skeleton
from pixfeed.work.canvas import Arrays, Block, Canvas, ImageCanvas, Room
from pixfeed.work.drawing import Chance, draw
from pixfeed.work.layers import InstanceMasks, Layer
from pixfeed.work.maps import Maps


@dataclass(frozen=True)
class Brief:
    """What to make of each sample."""

    steps: tuple[Step, ...]
    rules: Rules
    names: tuple[str, ...]  # of the wanted fields

    @cached_property
    def painter(self) -> PoseTargets | None:
        """The step that draws maps, if any of them is wanted."""
        painters = [step for step in self.steps if isinstance(step, PoseTargets)]
        return painters[0] if painters and set(painters[0].makes) & set(self.names) else None

    @cached_property
    def needs_plan(self) -> bool:
        planned = any(name in ("image", *GEOMETRY) or self.rules.kind(name) != "plain" for name in self.names)
        return planned or bool(self.painter) or any(step.multiplies for step in self.steps)

    @property
    def arrays_per_batch(self) -> int:
        """Roughly how many large ones."""
        return 1 + sum(self.rules.kind(name) in LAYERS for name in self.names) + 4 * bool(self.painter)

    def needed(self, available: Collection[str]) -> list[str]:
        """The fields that must be read: those that are wanted, and those that they or the steps depend on."""
        steps = [step for step in self.steps if not step.makes or step is self.painter] if self.needs_plan else []
        names = {*self.names} - {*(self.painter.makes if self.painter else ())}
        names |= {name for step in steps for name in step.needs if self.rules.kind(name) != "plain"}
        if self.painter and {"weights", "label", "mask"}.isdisjoint(self.names):
            names.discard("mask")
        if any(self.rules.kind(name) == "object" for name in names):
            names |= {*[name for name in SHAPES if name in available and self.rules.kind(name) == "object"][:1]}
        if "person_height" in names and self.rules.kind("person_center") == "person":
            names.add("person_center")
        return [name for name in available if name in names]


def _refuse_undeclared(name: str, column: Column, images: Images) -> None:
    for row in range(len(column) if isinstance(column, list) else 1):
        value = column[row]
        shape = value.size[::-1] if isinstance(value, Image.Image) else tuple(getattr(value, "shape", ()))
        if len(shape) > 1:
            rows = slice(row, row + 1) if isinstance(column, list) else slice(None)
            for height, width in {shape[:2], shape[-2:]}:
                if (same := (images.height[rows] == height) & (images.width[rows] == width)).any():
                    remedy = f"Give field_kinds={{{name!r}: 'image'}}, or 'mask'; or 'plain' to leave it as it is"
                    cause = f"the steps move the image's pixels, and the field {name!r} would not follow them. {remedy}"
                    raise RowError(row + int(same.argmax()), cause)


def _in_groups(column: NDArray[Any] | list[Any], size: int) -> NDArray[Any] | list[Any]:
    if isinstance(column, list):
        return [column[start : start + size] for start in range(0, len(column), size)]
    return column.reshape(len(column) // size, size, *column.shape[1:])


def _repeated(column: NDArray[Any] | list[Any], times: int) -> NDArray[Any] | list[Any]:
    if times == 1:
        return column
    return (
        [value for value in column for _ in range(times)] if isinstance(column, list) else column.repeat(times, axis=0)
    )


class Work:
    """Making this draws and plans, and raises RowError for a sample that cannot be planned.

    With `nested`, a sample's crops always get an axis of their own.
    """

    def __init__(
        self, brief: Brief, inputs: Inputs, columns: Mapping[str, Column], chance: Chance, nested: bool = False
    ) -> None:
        rules, names, self.inputs = brief.rules, brief.names, inputs
        kinds = {name: rules.kind(name) for name in columns}
        has_targets = "transform" in names or not {"object", "person"}.isdisjoint(kinds.values())
        given = Given(columns, rules, len(chance.positions)) if has_targets else None
        draft = draw(brief.steps, inputs.images, chance, given)
        self.plan = plan = draft.finish()
        self._nested = plan.grouping == "axis" or (nested and plan.grouping == "flat")
        self._by_sample = {name: columns[name] for name in names if kinds.get(name) == "plain"}
        for name, column in self._by_sample.items() if draft.moves_pixels else ():
            if name not in rules.declared:
                _refuse_undeclared(name, column, inputs.images)
        self._by_row: dict[str, NDArray[Any]] = {}
        self._objects: dict[str, NDArray[Any]] = {}
        self._moved = Moved(given, draft) if given else None
        self.skeleton = rules.skeleton
        if "image_size" in names:
            self._by_row["image_size"] = np.stack([plan.height, plan.width], axis=1)
        if "source_size" in names:
            self._by_sample["source_size"] = np.stack([inputs.images.height, inputs.images.width], axis=1)
        self.canvases: list[Canvas] = [ImageCanvas(Execution(plan, inputs))] if "image" in names else []
        layers = {
            name: Layer(name, columns[name], draft, kind, rules.mask_fill)
            for name, kind in kinds.items()
            if kind in LAYERS
        }
        self.canvases += layers.values()
        if given and self._moved:
            self._follow(brief, columns, draft, given, self._moved)
        if brief.painter:
            if not (given and self._moved and "keypoints" in given.objects and self.skeleton):
                raise RowError(0, f"{brief.painter} draws from the field 'keypoints', and there is none")
            self.canvases.append(Maps(brief.painter, names, plan, self._moved, self.skeleton, layers.get("mask")))

    def _follow(self, brief: Brief, columns: Mapping[str, Column], draft: Draft, given: Given, moved: Moved) -> None:
        painters = [step for step in brief.steps if isinstance(step, PoseTargets)]
        if painters and "keypoints" in given.objects:
            self.skeleton = painters[0].skeleton_for(
                self.skeleton or Skeleton(), given.objects["keypoints"].values.shape[1]
            )
        self._objects = {name: moved.field(name, self.skeleton) for name in given.objects if name in brief.names}
        self._by_row |= {name: moved.person(name).astype(np.float32) for name in given.person if name in brief.names}
        if "transform" in brief.names:
            self._by_row["transform"] = moved.transforms
        if "instance_masks" in columns and brief.rules.kind("instance_masks") == "object":
            decides = not given.objects.keys() & {"boxes", "keypoints"}
            self.canvases.append(InstanceMasks(columns["instance_masks"], draft, moved, decides))

    def costs(self) -> NDArray[np.float64]:
        """Rough seconds for each sample."""
        return sum((canvas.costs() for canvas in self.canvases), np.zeros(len(self.inputs.table)))

    def allocate(self, first: int, end: int, room: Room) -> Arrays | list[Arrays]:
        """Memory for the batch of these samples, or for each item of a list. It must be kept alive while they run."""
        copies = self.plan.copies
        if room.ragged != "list":
            return self._allocate(first * copies, end * copies, room)
        rows = copies if self._nested else 1
        return [self._allocate(row, row + rows, room) for row in range(first * copies, end * copies, rows)]

    def _allocate(self, first: int, end: int, room: Room) -> Arrays:
        heights, widths = self.plan.height[first:end], self.plan.width[first:end]
        block = Block(first, end, heights.item(0), widths.item(0), False)
        if room.ragged != "error":
            height, width = int(heights.max()), int(widths.max())
            block = Block(first, end, height, width, bool(((heights != height) | (widths != width)).any()))
        return {name: rows for canvas in self.canvases for name, rows in canvas.allocate(block, room).items()}

    def run(self, first: int, end: int) -> list[RowError]:
        """Write these samples' rows. Returns an error for each sample that failed; the others are complete."""
        return [error for canvas in self.canvases for error in canvas.run(first, end)]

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
        for name, column in self._by_sample.items():
            fields.setdefault(name, _repeated(sliced(column, first, end), 1 if self._nested else copies))
        return fields

    def dropped(self, first: int, end: int) -> Counter[str] | None:
        """How many of these samples' objects had no area in the source, and how many have left the picture."""
        if not (self._moved and self._objects):
            return None
        starts, copies = self._moved.starts, self.plan.copies
        counts = np.bincount(self._moved.fates[starts[first * copies] : starts[end * copies]], minlength=3)
        return +Counter(empty=int(counts[EMPTY]), outside=int(counts[OUTSIDE]))
