"""A stage that has been drawn and planned for some samples. Every batch is allocated, run and collected here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample, first_of
from pixfeed.fields.clips import layer_of_clips
from pixfeed.fields.kinds.rasters import MovedRaster
from pixfeed.fields.layers import Layer
from pixfeed.fields.masks_so_far import mask_field
from pixfeed.fields.names import FRAMES, HIDDEN_FIELDS, TILE, TILE_FILE, Fields
from pixfeed.fields.pictures import AroundChunk, Pictures
from pixfeed.fields.schema import Schema
from pixfeed.fields.view import Allocated, View
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images, Window
from pixfeed.plan.scaling import draft_for
from pixfeed.runner.drawing import Draws, PlacedStep, draw
from pixfeed.runner.stage import Stage
from pixfeed.support.columns import Column
from pixfeed.support.fork_safety import cached_property
from pixfeed.support.phases import Phases

# A chunk lasts many times the 5 ms that it can take to win the GIL back from a busy training loop.
_CHUNK_SECONDS = 0.02
_ONE_SIZE_REMEDY = 'End the steps with a fixed size, as Resize((h, w)) does, or set ragged to "pad" or "list"'


class Finished(NamedTuple):
    """A batch that has come out of a stage."""

    fields: Fields
    dropped: Counter[str] | None  # how many objects, by cause
    stage: "PlannedStage | None"  # that last wrote its pixels


def only_batch(results: list[Finished | BadSample]) -> Finished:
    """Take out the one batch, or raise the error that stands in its place."""
    if isinstance(results[0], BadSample):
        raise results.pop()  # type: ignore[misc]  # no name is left on it, since its traceback holds this frame
    return results.pop()  # type: ignore[return-value]


class PlannedStage:
    """Making this draws and plans the `wanted` fields, and raises BadSample for a sample that cannot be planned.

    With a `device`, the images are made there. With `nests_crops`, a sample's crops always get an axis of their own.
    A step that decides by the masks may read them on so many `threads`.
    """

    def __init__(
        self,
        stage: Stage,
        wanted: Sequence[str],
        schema: Schema,
        inputs: Inputs,
        columns: Mapping[str, Column],
        draws: Draws,
        device: Device | None,
        nests_crops: bool,
        threads: int = 1,
    ) -> None:
        self.inputs = inputs
        self.wanted = wanted
        self.has_views = stage.has_views
        self._schema = schema
        self._fields = fields = {name: column for name, column in columns.items() if name not in HIDDEN_FIELDS}
        needs_objects = "transform" in wanted or any(schema.kind(name).needs_objects for name in fields)
        self._objects = schema.objects_in(fields, inputs.images) if needs_objects else None
        self._layers = {name: layer for name in fields if (layer := schema.kind(name).open(name, fields[name], inputs))}
        self._mask = mask_field(self._layers, schema, threads)
        self._plan(stage, columns, draws, nests_crops or stage.has_views)
        if device and not (stage.later or stage.makers or schema.dtypes):  # those work on masks on the host
            self._allow_masks_on_device()
        self._start(device if device and not stage.needs_host else None)

    def _plan(self, stage: Stage, columns: Mapping[str, Column], draws: Draws, nests_crops: bool) -> None:
        """Make the views, and find what the images are made from."""
        self.views = []
        given = (self._fields, self._layers, self._objects, self._schema)
        for steps in stage.views:
            draft = self._drawn(steps, columns, draws)
            self.views.append(View(draft, *given, self.wanted, stage.makers, nests_crops))
        self._images = image_pictures(self.inputs, columns) if "image" in self.wanted else None

    def _drawn(self, steps: Sequence[PlacedStep], columns: Mapping[str, Column], draws: Draws) -> Draft:
        """The draft of these steps, for the inputs."""
        images = self.inputs.images
        begun = _begun_draft(images, self._layers, columns.get(TILE))
        return draw(steps, images, draws, self._objects, begun, self._mask)

    def _allow_masks_on_device(self) -> None:
        for view in self.views:
            for follower in view.followers.values():
                if isinstance(follower, MovedRaster):
                    follower.allow_device()

    def _start(self, device: Device | None) -> None:
        """Make the back ends."""
        self._pictures: list[Pictures] = [layer.pictures for layer in self._layers.values() if layer.pictures]
        if self._images:
            self._pictures.insert(0, self._images)
            for view in self.views:
                self._images.add(view.plan)
        for pictures in self._pictures:
            pictures.start(device)
        self._followers = [follower for view in self.views for follower in view.working_followers]
        self.has_work = bool(self._pictures or self._followers)

    @cached_property
    def elapsed(self) -> NDArray[np.float64]:
        """Rough seconds of work before each sample, and after the last."""
        costs = np.zeros(len(self.views[0].plan.regions))
        for pictures in self._pictures:
            costs += pictures.costs()
        for follower in self._followers:
            costs += follower.costs()
        return np.concatenate([[0], costs.cumsum()])

    def chunks(self, first: int, end: int) -> list[tuple[int, int]]:
        """Cut these samples into runs that are each worth a task."""
        if not self.has_work:
            return []
        if end - first == 1:
            return [(first, end)]
        start = self.elapsed.item(first)
        duration = self.elapsed.item(end) - start
        count = int(duration / _CHUNK_SECONDS) + 1
        cuts = [int(self.elapsed.searchsorted(start + duration * number / count)) for number in range(1, count)]
        return list(pairwise(sorted({first, *cuts, end})))

    def check_sizes(self, bounds: Sequence[int], remedy: str = _ONE_SIZE_REMEDY) -> None:
        """Refuse images of different sizes in any of the batches that start and end at these samples."""
        if self.has_work:
            for view in self.views:
                view.check_sizes(bounds, remedy)

    def is_by_sample(self, name: str) -> bool:
        """Whether a field has the sample's one value, and is not a list with an item for each view."""
        return not self.has_views or name in self.views[0].by_sample

    def merged(self, by_view: Sequence[Fields]) -> Fields:
        """One batch, from the fields of each of its views."""
        return {
            name: values if self.is_by_sample(name) else [view[name] for view in by_view]
            for name, values in by_view[0].items()
        }

    def batches(
        self, bounds: Sequence[int], batch_format: BatchFormat, around_chunk: AroundChunk | None = None
    ) -> Phases[list[Finished | BadSample]]:
        """Make the batches that start and end at these samples, in one phase. One that fails gives its first error."""
        if batch_format.ragged == "error":
            self.check_sizes(bounds)
        allocated = [self._allocate(first, end, batch_format) for first, end in pairwise(bounds)]
        errors = yield [partial(self._run, *chunk, around_chunk) for chunk in self.chunks(bounds[0], bounds[-1])]

        results: list[Finished | BadSample] = []
        for (first, end), arrays in zip(pairwise(bounds), allocated, strict=True):
            its_errors = [error for error in errors if error.sample in self._samples_in(first, end)]
            results.append(first_of(its_errors) if its_errors else self._collect(first, end, arrays))
        return results

    def add_to_totals(self, totals: dict[str, float], first: int, end: int) -> None:
        """Count the files that were decoded for these samples."""
        if self.inputs.encoded:
            self.inputs.add_to_totals(totals, first, end)

    def _samples_in(self, first: int, end: int) -> NDArray[np.int64]:
        """The numbers that these samples' errors may carry."""
        return self.inputs.images.samples[first:end]

    def _allocate(self, first: int, end: int, batch_format: BatchFormat) -> list[Allocated]:
        allocated = []
        for number, view in enumerate(self.views):
            new_images = partial(self._images.output, number) if self._images else None
            allocated.append(view.allocate(first, end, batch_format, new_images))
        return allocated

    def _run(self, first: int, end: int, around_chunk: AroundChunk | None) -> list[BadSample]:
        """Write these samples' rows. Returns an error for each sample that failed; the others are complete."""
        errors = []
        for pictures in self._pictures:
            errors += pictures.run(first, end, around_chunk)
        for follower in self._followers:
            errors += follower.run(first, end)
        return errors

    def _collect(self, first: int, end: int, allocated: list[Allocated]) -> Finished:
        by_view = [view.collect(first, end, arrays) for view, arrays in zip(self.views, allocated, strict=True)]
        fields = self.merged(by_view) if self.has_views else by_view[0]
        counts = [count for view in self.views if (count := view.dropped(first, end))]
        return Finished(fields, sum(counts, Counter()) if counts else None, self)


def _begun_draft(images: Images, layers: Mapping[str, Layer], tiles: Any) -> Draft:
    """The draft that the steps draw into. A sample that is a tile has been cut from its image."""
    draft = draft_for(images, {layer.scale for layer in layers.values() if layer.has_own_geometry})
    if tiles is not None:
        top, left, height, width = tiles[:, :TILE_FILE].T
        is_padded = ((height > images.height) | (width > images.width)).any()
        draft.add(Window(top, left, height, width, "constant" if is_padded else None))
    return draft


def image_pictures(inputs: Inputs, columns: Mapping[str, Any]) -> Pictures | None:
    """What the field "image" is made from."""
    if FRAMES in columns:
        return layer_of_clips("clip", columns[FRAMES], inputs).pictures
    return Pictures(inputs, columns[TILE][:, TILE_FILE].copy() if TILE in columns else None)
