"""A stage whose steps join each sample with partners.

The steps between two joins draw as usual, each run of them into a draft of its own. Those drafts are then used twice.
For pixels, the geometry after each join is folded into its pieces, which a back end paints into collages. For targets,
they are laid end to end, so that every image from the source takes its objects all the way to the result.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cuda.device import Device
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.fields.collages import CollagePictures, CollageRaster
from pixfeed.fields.cut_outs import CutOuts
from pixfeed.fields.joined_targets import JoinedTargets
from pixfeed.fields.kinds.rasters import MovedRaster
from pixfeed.fields.layers import Layer
from pixfeed.fields.pictures import AroundChunk
from pixfeed.fields.schema import Schema
from pixfeed.fields.view import Allocated, View
from pixfeed.plan.collage import Layout
from pixfeed.plan.draft import Draft
from pixfeed.plan.folding import Fold
from pixfeed.plan.primitives import Images
from pixfeed.plan.requests import KEEP_OBJECTS
from pixfeed.plan.scales import grid_for
from pixfeed.plan.scaling import draft_for
from pixfeed.runner.arranging import arranged
from pixfeed.runner.drawing import Draws, PlacedStep, draw
from pixfeed.runner.journey import Journey
from pixfeed.runner.partners import Join, Lineage
from pixfeed.runner.planned_stage import Finished, PlannedStage, image_pictures
from pixfeed.runner.stage import Stage
from pixfeed.support.columns import Column
from pixfeed.support.fork_safety import cached_property


class Joined(NamedTuple):
    """One join of a stage, once it has been drawn."""

    item: PlacedStep
    join: Join
    layout: Layout
    later: Draft  # of the steps after it, as far as the next join
    rest: Draft  # what is left of that for the collages to go through
    cut_outs: CutOuts | None
    left_out: NDArray[np.int64]  # the numbers of the objects that it does not take along


class JoinedStage(PlannedStage):
    """Its inputs and columns have a row for each of the `lineage`'s samples, and its batches one for each final one."""

    def __init__(
        self,
        stage: Stage,
        wanted: Sequence[str],
        schema: Schema,
        inputs: Inputs,
        columns: Mapping[str, Column],
        lineage: Lineage,
        device: Device | None,
        threads: int,
    ) -> None:
        self._lineage = lineage._replace(joins=lineage.joins[: len(stage.joins)])
        super().__init__(stage, wanted, schema, inputs, columns, lineage.draws, device, False, threads)

    def _plan(self, stage: Stage, columns: Mapping[str, Column], draws: Draws, nests_crops: bool) -> None:
        first_steps, *later_steps = stage.between_joins
        first = self._drawn(first_steps, columns, draws)
        self.joined: list[Joined] = []
        journey = Journey(self._objects, first)
        pieces = first
        for item, join, steps in zip(stage.joins, self._lineage.joins, later_steps, strict=True):
            joined = self._draw_join(item, join, pieces.images(), journey, steps)
            self._check_filters(joined)
            self.joined.append(joined)
            journey = journey.through(join, joined.layout.rectangles, joined.later, joined.left_out)
            pieces = joined.later
        self._targets = self._plan_targets(journey)
        self._plan_pixels(first, columns)
        self.views[0].skeleton = self._targets.skeleton

    def _draw_join(
        self, item: PlacedStep, join: Join, pieces: Images, journey: Journey, later_steps: Sequence[PlacedStep]
    ) -> Joined:
        scales = {layer.scale for layer in self._layers.values()} - {1}
        try:
            placement, canvases, objects, left_out = arranged(item, join, pieces, journey, grid_for(scales))
        except BadSample as error:
            error.args = (f"{item}: {error}",)
            raise
        later = draw(later_steps, canvases, join.draws, begun=draft_for(canvases, scales))
        # A field at another scale could not follow a piece to whole pixels, and stencils are drawn on the canvas.
        fold = Fold(later, wanted=not scales and objects is None)
        layout = Layout(placement, fold)
        cut_outs = None if objects is None else CutOuts(layout.collage, journey.moved.paths(), objects)
        return Joined(item, join, layout, later, fold.rest(), cut_outs, left_out)

    def _plan_targets(self, journey: Journey) -> JoinedTargets:
        columns = {name: column for name, column in self._fields.items() if name not in self._layers}
        wanted = [name for name in self.wanted if name not in self._layers and name != "image"]
        given = (journey.draft, columns, self._objects, self._schema, wanted)
        return JoinedTargets(*given, journey.owners, journey.left_out, str(self.joined[0].item))

    def _check_filters(self, joined: Joined) -> None:
        if self._objects and self._objects.lack_boxes and (joined.later.geometry()["kind"] == KEEP_OBJECTS).any():
            cause = f"a step after {joined.item} judges objects by their boxes, and there are none"
            raise self.inputs.images.error(cause)

    def _plan_pixels(self, first: Draft, columns: Mapping[str, Column]) -> None:
        self._images = image_pictures(self.inputs, columns) if "image" in self.wanted else None
        self._rasters: list[tuple[int, CollageRaster]] = []  # each with the number of its join
        layers = {name: layer for name, layer in self._layers.items() if name in self.wanted}
        draft = first
        for number, joined in enumerate(self.joined):
            pieces = self._view_of_layers(joined.layout.cut(draft), layers)
            if self._images:
                self._images.add(pieces.plan)
                self._images = CollagePictures(self._images, joined.layout.collage, joined.join.starts)
            layers = {name: self._joined_layer(name, layer, pieces, number) for name, layer in layers.items()}
            draft = joined.rest
        self._layers = layers
        self.views = [self._view_of_layers(draft, layers)]

    def _view_of_layers(self, draft: Draft, layers: Mapping[str, Layer]) -> View:
        columns = {name: layer.column for name, layer in layers.items()}
        return View(draft, columns, layers, None, self._schema, ("image", *layers), (), nests_crops=False)

    def _joined_layer(self, name: str, layer: Layer, pieces: View, number: int) -> Layer:
        """A field's collages at one join, given its pieces."""
        joined = self.joined[number]
        collage = joined.layout.collage.scaled(layer.scale)
        follower = pieces.followers[name]
        is_photo = not isinstance(follower, MovedRaster)
        is_blended = (collage.patches["opacity"] < 1).any()
        if (joined.cut_outs and not (is_photo and layer.scale == 1)) or (is_blended and not is_photo):
            cause = f"{joined.item}: the field {name!r} cannot be mixed. Leave it out of fields"
            raise BadSample(int(joined.join.samples[0]), cause)
        if not isinstance(follower, MovedRaster):
            assert layer.pictures is not None
            pictures: Any = CollagePictures(layer.pictures, collage, joined.join.starts)
            return layer._replace(heights=collage.height, widths=collage.width, turns=None, pictures=pictures)
        raster = CollageRaster(name, follower, layer.pictures, collage, joined.join.starts)
        self._rasters.append((number, raster))
        return raster.layer

    def _start(self, device: Device | None) -> None:
        super()._start(device)
        for _, raster in self._rasters:
            raster.start(device)
        self._followers = [*self._followers, self._targets]
        self.has_work = True

    def _rows_at(self, number: int, bounds: Sequence[int]) -> list[int]:
        """Which of the samples that come out of the join with this number the final ones at these bounds start with."""
        return self._lineage.after(number + 1).rows_for(bounds)

    @cached_property
    def elapsed(self) -> NDArray[np.float64]:
        every_bound = range(len(self.views[0].plan.rows) + 1)
        elapsed = super().elapsed
        for number, raster in self._rasters:
            elapsed = elapsed + np.append(0, raster.costs().cumsum())[self._rows_at(number, every_bound)]
        return elapsed

    def add_to_totals(self, totals: dict[str, float], first: int, end: int) -> None:
        if self.collages:
            self.collages.add_to_totals(totals, first, end)

    @property
    def collages(self) -> CollagePictures | None:
        """What the field "image" is made from."""
        return self._images if isinstance(self._images, CollagePictures) else None

    def _samples_in(self, first: int, end: int) -> NDArray[np.int64]:
        part = self._lineage.part(first, end)
        return np.concatenate([part.samples, *(join.samples for join in part.joins)])

    def _allocate(self, first: int, end: int, batch_format: BatchFormat) -> list[Allocated]:
        return [*super()._allocate(first, end, batch_format), self._targets.allocate_for(first, end, batch_format)]

    def _run(self, first: int, end: int, around_chunk: AroundChunk | None) -> list[BadSample]:
        errors = []
        for number, raster in self._rasters:
            own_first, own_end = self._rows_at(number, [first, end])
            errors += raster.run(own_first, own_end, around_chunk)
        stencils = [
            joined.cut_outs.drawn(*self._rows_at(number, [first, end]))
            for number, joined in enumerate(self.joined)
            if joined.cut_outs
        ]
        errors += super()._run(first, end, around_chunk)
        del stencils  # only now, since the back ends read them
        return errors

    def _collect(self, first: int, end: int, allocated: list[Allocated]) -> Finished:
        pixels, targets = allocated
        fields = self.views[0].collect(first, end, pixels) | self._targets.collect_for(first, end, targets)
        return Finished(fields, self._targets.dropped(first, end) or None, self)
