"""MixUp and CutMix, in place on a finished batch."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from pixfeed.errors import BadSample
from pixfeed.fields.names import PLAN_FIELDS
from pixfeed.fields.soft_labels import soft_labels
from pixfeed.fields.undeclared import refuse_geometry
from pixfeed.plan.scales import grid_for
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.options import optional, probability
from pixfeed.support.arguments import positive, whole
from pixfeed.support.phases import Phases, together

if TYPE_CHECKING:
    from pixfeed.fields.schema import Schema

_OTHER_LABEL_NAMES = ("labels", "target", "targets", "class", "cls", "fine_label", "y")


@dataclass(frozen=True)
class _Mixing(Barrier):
    """Mixes each image with the one before it in its batch, and their labels in the same shares."""

    alpha: float = 1.0
    num_classes: int | None = None
    label_smoothing: float = 0.0

    works_in_place = True
    mixes_samples = True

    def __post_init__(self) -> None:
        self._check(alpha=positive, num_classes=optional(whole), label_smoothing=probability)

    def adjust(self, schema: Schema) -> Schema:
        if schema.kind("label").follows_pixels:
            return schema
        counts = {schema.class_count, self.num_classes or 0} - {0}
        if len(counts) > 1:
            raise ValueError(f"the mixing steps must agree on num_classes, and have {sorted(counts)}")
        schema = replace(schema, label_smoothing=max(schema.label_smoothing, self.label_smoothing))
        return replace(schema, label_mixer=schema.label_mixer or str(self), class_count=max(counts, default=0))

    def _draw_share(self, batch: Batch) -> float:
        return float(batch.rng.beta(self.alpha)[0])


def _size(batch: Batch, name: str = "image") -> tuple[int, int]:
    """The height and width of the batch's images, or of one of its rasters."""
    array = batch.fields[name]
    height, width = array.shape[-3:-1] if _has_channels_last(batch, name) else array.shape[-2:]
    return height, width


def _has_channels_last(batch: Batch, name: str) -> bool:
    return not batch.channels_first and batch.fields[name].ndim > 3


def _refuse_unmixable(batch: Batch, mixed: Collection[str]) -> None:
    """Refuse every field, apart from the `mixed`, that would no longer fit its image."""
    samples = np.array(batch.samples)
    heights, widths = (np.full(len(samples), side) for side in _size(batch))
    for name, column in batch.fields.items():
        if name in mixed:
            continue
        if not batch.schema.kind(name).can_be_mixed or name == "heatmaps":
            raise batch.error(f"the field {name!r} cannot be mixed. Leave it out of fields, or use Mosaic")
        if not batch.schema.is_undeclared(name) or name in PLAN_FIELDS:
            continue
        if "label" not in batch.fields and name.lower() in _OTHER_LABEL_NAMES:
            cause = f"{batch.place} mixes the field 'label', and {name!r} would stay unmixed"
            raise BadSample(batch.samples[0], f"{cause}. Call it 'label', or give field_kinds={{{name!r}: 'plain'}}")
        refuse_geometry(name, column, samples, heights, widths)


def _mix_labels(batch: Batch, share: float, smoothing: float) -> None:
    """Each label keeps `share` of itself."""
    if "label" not in batch.fields or batch.schema.kind("label").follows_pixels:
        return
    given = np.asarray(batch.fields["label"])
    labels = soft_labels(given, batch.schema.class_count, batch.samples, smoothing)
    if smoothing and labels.ndim == given.ndim:
        cause = "label_smoothing needs class numbers, and these labels are real numbers, vectors or already mixed"
        raise batch.error(f"{cause}. Give it to the first mixing step only, or to none")
    batch.fields["label"] = labels * share + np.roll(labels, 1, axis=0) * (1 - share)


@dataclass(frozen=True)
class MixUp(_Mixing):
    """Blend each image with the one before it in its batch, and photos likewise.

    Labels become (B, classes) probabilities.

    Args:
        alpha: The share that each image keeps of itself is drawn from Beta(alpha, alpha), once for a batch.
        num_classes: The length of the labels. By default it is the source's number of classes.
        label_smoothing: The share of each label that is spread evenly over all the classes, from 0 to 1.

    >>> source = pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), [0, 1, 2, 0])
    >>> pf.Loader(source, pf.MixUp(), batch_size=4).peek()["label"].shape
    (4, 3)
    """

    def run(self, batch: Batch) -> Phases[None]:
        from pixfeed.backends.mixing import blending_tasks  # not at the top: it loads Numba

        blended = ["image", *batch.photos]
        _refuse_unmixable(batch, blended)
        share = self._draw_share(batch)
        yield from together(
            [task for name in blended for task in blending_tasks(batch.fields[name], share, batch.device)]
        )
        _mix_labels(batch, share, self.label_smoothing)


@dataclass(frozen=True)
class CutMix(_Mixing):
    """Paste a rectangle from the image before each one in its batch. Masks are pasted too.

    Labels become (B, classes) probabilities, mixed by area.

    Args:
        alpha: The share that the rectangle leaves is drawn from Beta(alpha, alpha), once for a batch, as its place is.
        num_classes: The length of the labels. By default it is the source's number of classes.
        label_smoothing: The share of each label that is spread evenly over all the classes, from 0 to 1.

    >>> source = pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), [0, 1, 2, 0])
    >>> pf.Loader(source, pf.CutMix(), batch_size=4).peek()["label"].sum(axis=1).round(3)
    array([1., 1., 1., 1.], dtype=float32)
    """

    def run(self, batch: Batch) -> Phases[None]:
        from pixfeed.backends.mixing import pasting_task  # not at the top: it loads Numba

        pasted = ["image", *(name for name in batch.fields if batch.schema.kind(name).is_raster)]
        _refuse_unmixable(batch, pasted)
        share = self._draw_share(batch)
        size = _size(batch)
        scales = {name: Fraction(_size(batch, name)[0], size[0]) for name in pasted}
        grid = grid_for(scales.values())  # so that the rectangle is whole pixels in each of them
        spans = []
        for side in size:
            middle = int(batch.rng.up_to(side - 1)[0])
            half = int(0.5 * math.sqrt(1 - share) * side)
            spans.append(slice(max(middle - half, 0) // grid * grid, min(middle + half, side) // grid * grid))

        tasks = []
        for name, scale in scales.items():
            array = batch.fields[name]
            leading_axes = (slice(None),) * (array.ndim - 2 - _has_channels_last(batch, name))
            own_spans = (slice(int(span.start * scale), int(span.stop * scale)) for span in spans)
            tasks.append(pasting_task(array, (*leading_axes, *own_spans), batch.device))
        yield from together(tasks)
        pasted_share = math.prod(span.stop - span.start for span in spans) / math.prod(size)
        _mix_labels(batch, 1 - pasted_share, self.label_smoothing)
