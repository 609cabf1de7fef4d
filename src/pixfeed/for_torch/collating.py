"""Put items together into a batch as torch would, without copying images that are in one tensor already."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import worker as torch_worker
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from pixfeed.fields.forms import in_form
from pixfeed.for_torch.collate_tokens import Outline, Rows, collated_with_tokens
from pixfeed.sources.datasets.tracing import Slot, with_leaves
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.support.phases import Phases
from pixfeed.workers.messages import Stack, plain_array
from pixfeed.workers.serving import is_worker

Collate = Callable[[Any], Any]

_LEAST_STACKED_BYTES = 1 << 14  # smaller arrays are quicker to stack than to write one by one


@contextmanager
def _outside_worker() -> Iterator[None]:
    """In what it takes for one of its own workers, torch collates into /dev/shm, which may be small."""
    worker = torch_worker._worker_info
    torch_worker._worker_info = None
    try:
        yield
    finally:
        torch_worker._worker_info = worker


def collated_in_worker(collate_fn: Collate, items: Any) -> Any:
    """Call a collate function where the items were made. By default, large arrays are stacked only as they are sent."""
    if not is_worker():
        return collate_fn(items)
    with _outside_worker():
        if collate_fn is not default_collate:
            return collate_fn(items)
        stacking = {kind: partial(_stacked, default_collate_fn_map[kind]) for kind in (torch.Tensor, np.ndarray)}
        return collate(items, collate_fn_map=default_collate_fn_map | stacking)


def _stacked(usual_way: Any, values: list[Any], *, collate_fn_map: Any) -> Any:
    first = values[0]
    is_large = type(first) in (torch.Tensor, np.ndarray) and first.nbytes >= _LEAST_STACKED_BYTES
    if is_large and all(type(value) is type(first) for value in values):
        arrays = [value if type(value) is np.ndarray else plain_array(value) for value in values]
        layouts = {None if array is None else (array.shape, array.dtype.str) for array in arrays}
        if len(layouts) == 1 and arrays[0] is not None and arrays[0].dtype.kind in "biuf" and arrays[0].dtype.isnative:
            return Stack(arrays)  # type: ignore[arg-type]
    return usual_way(values, collate_fn_map=collate_fn_map)


@dataclass(frozen=True)
class Whole:
    """An item, as a field's value that nothing looks into."""

    item: Any
    has_slots: bool  # or else the data set has made it alone


@dataclass(frozen=True)
class Assembly:
    """Puts finished images into their items, in the `forms` of their views. None is for one that stays as it is."""

    forms: tuple[str | None, ...]
    has_views: bool
    collate_fn: Collate
    channels_first: bool  # of the images as they come

    def __call__(self, parts: tuple[list[Any], list[Any]]) -> Any:
        """Collate items that have Slots, with each view's images. Given only their outlines, it tries tokens."""
        items, views = parts
        if isinstance(views[0], Outline):
            return collated_with_tokens(partial(collated_in_worker, self.collate_fn), items, views)
        filled = [with_leaves(item, partial(self._image_for, views, row)) for row, item in enumerate(items)]
        return collated_in_worker(self.collate_fn, filled)

    def _image_for(self, views: list[Any], row: int, value: Any) -> Any:
        if type(value) is not Slot:
            return value
        image = views[value.view][row]
        form = self.forms[value.view]
        return image if form is None else in_form(np.moveaxis(image, 0, -1) if self.channels_first else image, form)


@dataclass(frozen=True, eq=False)
class Collation(Barrier):
    """Ends a batch as a DataLoader's would be. Its items are the field "item", or else images and their labels."""

    assembly: Assembly
    hand_over: Callable[[Any], Any]  # pins it, for instance
    _needs_pixels: threading.Event = field(default_factory=threading.Event)  # once the collate function has shown that

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        return () if self.assembly.collate_fn in (default_collate, list) else (self.assembly,)

    def run(self, batch: Batch) -> Phases[None]:
        are_all_traced = all(whole.has_slots for whole in batch.fields.get("item", ()))
        items = self._items(batch.fields)
        views = batch.fields["image"] if self.assembly.has_views else [batch.fields["image"]]
        if self.user_functions:
            batch.rows = [0]
            collated = yield from self._collated_by_user(batch, items, views)
        else:
            batch.samples = batch.samples[:1]
            [collated] = yield from batch.for_each(lambda _: self._collated_here(items, views, are_all_traced))
        batch.fields = {"batch": self.hand_over(collated)}

    def _collated_by_user(self, batch: Batch, items: list[Any], views: list[Any]) -> Phases[Any]:
        """Both tries have the same seed, so the batch does not depend on which makes it."""
        if set(self.assembly.forms) == {"tensor"} and not self._needs_pixels.is_set():
            outlines = [
                Outline([image.shape for image in images], torch.from_numpy(images[0]).dtype) for images in views
            ]
            [outcome] = yield from batch.call_each(self.assembly, [(items, outlines)])
            if outcome:
                return with_leaves(outcome[0], partial(_images_at, views))
            self._needs_pixels.set()
        [collated] = yield from batch.call_each(self.assembly, [(items, views)])
        return collated

    def _items(self, fields: dict[str, Any]) -> list[Any]:
        if "item" in fields:
            return [whole.item for whole in fields["item"]]
        slots = [Slot(view) for view in range(len(self.assembly.forms))]
        return [(slots if self.assembly.has_views else slots[0], label) for label in fields["label"].tolist()]

    def _collated_here(self, items: list[Any], views: list[Any], are_all_traced: bool) -> Any:
        """Images that are stacked already go into the batch as they are."""
        are_stacked = not any(isinstance(images, list) for images in views)
        if self.assembly.collate_fn is not default_collate or not (are_stacked and are_all_traced):
            return self.assembly((items, views))

        handed_out = set()

        def images_for(slots: list[Slot], *, collate_fn_map: Any) -> Any:
            """An item may have one image twice, as an input and a target. Changing one must not change the other."""
            view = slots[0].view
            images = torch.as_tensor(views[view]).clone() if view in handed_out else torch.as_tensor(views[view])
            handed_out.add(view)
            return images

        return collate(items, collate_fn_map={Slot: images_for} | default_collate_fn_map)


def _images_at(views: list[Any], value: Any) -> Any:
    if type(value) is not Rows:
        return value
    images = views[value.view]
    if isinstance(value.rows, int):
        return torch.from_numpy(images[value.rows])
    return torch.from_numpy(np.stack([images[row] for row in value.rows]))
