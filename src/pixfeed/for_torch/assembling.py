"""Put a batch's finished images into their items, and collate those."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from pixfeed.fields.forms import in_form
from pixfeed.for_torch.collate_tokens import Outline, Rows, collated_with_tokens
from pixfeed.for_torch.collating import Collate, collated_in_worker
from pixfeed.sources.datasets.tracing import Slot, with_leaves
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.support.phases import Phases

# What becomes of a view's pixels: they take this form, or go through transforms that run as they are.
Ending: TypeAlias = str | Foreign


def has_channels_first(endings: tuple[Ending, ...]) -> bool:
    """Tell in which layout images are best made for these endings."""
    return (endings[0].form if isinstance(endings[0], Foreign) else endings[0]) not in ("pil", "array")


@dataclass(frozen=True)
class Whole:
    """An item, as a field's value that nothing looks into."""

    item: Any
    has_slots: bool  # or else the data set has made it alone


class Assembly(Barrier):
    """Ends a batch as a DataLoader's would be. Its items are the field "item", or else images and their labels.

    Last transforms that run as they are do so here, in the worker that collates, which saves the pixels a trip.
    """

    def __init__(self, endings: tuple[Ending, ...], has_views: bool, collate_fn: Collate, hand_over: Collate) -> None:
        self._endings = endings
        self._has_views = has_views
        self._collate_fn = collate_fn
        self._hand_over = hand_over
        self._needs_pixels = set(map(str, endings)) != {"tensor"}  # or once the collate function has shown that
        has_foreign_ending = any(isinstance(ending, Foreign) for ending in endings)
        is_users = has_foreign_ending or collate_fn not in (default_collate, list)
        functions = [self._filled, partial(collated_in_worker, collate_fn), self._with_tokens]
        self._functions: tuple[Callable[[Any], Any], ...] = tuple(functions) if is_users else ()  # type: ignore[arg-type]

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        return self._functions

    def run(self, batch: Batch) -> Phases[None]:
        wholes = self._wholes(batch.fields)
        views = batch.fields["image"] if self._has_views else [batch.fields["image"]]
        if self._functions:
            collated = yield from self._in_workers(batch, wholes, views)
        else:
            batch.samples = batch.samples[:1]
            [collated] = yield from batch.for_each(lambda _: self._here(wholes, views))
        batch.fields = {"batch": self._hand_over(collated)}

    def _wholes(self, fields: dict[str, Any]) -> list[Whole]:
        if "item" in fields:
            return list(fields["item"])
        slots = [Slot(view) for view in range(len(self._endings))]
        return [Whole((slots if self._has_views else slots[0], label), True) for label in fields["label"].tolist()]

    def _filled(self, parts: tuple[Whole, tuple[NDArray[Any], ...]]) -> Any:
        """Return one item, with what becomes of its image for each view in its Slots."""
        whole, images = parts
        if not whole.has_slots:
            return whole.item
        results = []
        for image, ending in zip(images, self._endings, strict=True):
            pixels = np.moveaxis(image, 0, -1) if has_channels_first(self._endings) else image
            results.append(ending.result_for(pixels) if isinstance(ending, Foreign) else in_form(pixels, ending))
        return with_leaves(whole.item, lambda value: results[value.view] if type(value) is Slot else value)

    def _with_tokens(self, parts: tuple[list[Any], list[Outline]]) -> tuple[Any] | None:
        return collated_with_tokens(partial(collated_in_worker, self._collate_fn), *parts)

    def _in_workers(self, batch: Batch, wholes: list[Whole], views: list[Any]) -> Phases[Any]:
        """The collate function has the same seed in both tries, so the batch does not depend on which makes it."""
        fill, combine, with_tokens = self._functions
        if not self._needs_pixels:
            outlines = [Outline([one.shape for one in images], torch.from_numpy(images[0]).dtype) for images in views]
            outcome = yield from batch.call_once(with_tokens, ([whole.item for whole in wholes], outlines))
            if outcome:
                return with_leaves(outcome[0], partial(_images_at, views))
            self._needs_pixels = True
        [collated] = yield from batch.call_each(fill, _by_sample(wholes, views), combine)
        return collated

    def _here(self, wholes: list[Whole], views: list[Any]) -> Any:
        """Images that are stacked already go into the batch as they are."""
        if self._collate_fn is list:
            return list(map(self._filled, _by_sample(wholes, views)))
        if not all(whole.has_slots for whole in wholes):
            return self._mixed(wholes, views)
        handed_out = set()

        def images_for(slots: list[Slot], *, collate_fn_map: Any) -> Any:
            """An item may have one image twice, as an input and a target. Changing one must not change the other."""
            view = slots[0].view
            images = torch.as_tensor(views[view]).clone() if view in handed_out else torch.as_tensor(views[view])
            handed_out.add(view)
            return images

        return collate([whole.item for whole in wholes], collate_fn_map={Slot: images_for} | default_collate_fn_map)

    def _mixed(self, wholes: list[Whole], views: list[Any]) -> Any:
        """For a batch with items that the data set has made alone. Those are on the host, even if the rest are not."""
        on_host = [torch.as_tensor(images).cpu().numpy() for images in views]
        return default_collate(list(map(self._filled, _by_sample(wholes, on_host))))


def _by_sample(wholes: list[Whole], views: list[Any]) -> list[tuple[Whole, tuple[NDArray[Any], ...]]]:
    return list(zip(wholes, zip(*views, strict=True), strict=True))


def _images_at(views: list[Any], value: Any) -> Any:
    if type(value) is not Rows:
        return value
    images = views[value.view]
    if isinstance(value.rows, int):
        return torch.from_numpy(images[value.rows])
    return torch.from_numpy(np.stack([images[row] for row in value.rows]))
