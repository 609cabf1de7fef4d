"""A source and its steps as a torch data set."""

import os
from collections import deque
from dataclasses import replace
from typing import Any

import torch
from torch.utils import data

from pixfeed.loader.prefetch import sampled_batches
from pixfeed.loader.ranks import Ranks, ranks_of_launch
from pixfeed.loader.runtime import Resources, Runtime
from pixfeed.loader.spec import Options
from pixfeed.pipeline.call_draws import CallDraws
from pixfeed.sources.adopting import as_source, steps_for
from pixfeed.sources.pose.each_person import source_for
from pixfeed.steps.listing import flattened
from pixfeed.support.seeding import data_loader_worker
from pixfeed.workers.processes import IN_THIS_PROCESS

_OF_THE_LOADER = ("batch_size", "shuffle", "weights", "sampler", "batch_sampler", "drop_last", "pad_last", "workers")
_PASS_LIMIT = 2**62
_SMALL_BATCH = 4  # items; these alone would fill a mosaic with repeats
_RECENT_ITEMS = 256


def ranks_with_workers() -> Ranks:
    """Count a DataLoader's workers as ranks. They then share the cores, and a seek index that outlasts them."""
    ranks = ranks_of_launch()
    worker = data_loader_worker()
    if worker is None:
        return ranks
    return Ranks(ranks.rank * worker.num_workers + worker.id, ranks.world_size * worker.num_workers, detected=False)


class TorchDataset(data.Dataset):  # type: ignore[misc]
    """A torch data set whose `__getitems__` makes a whole batch's items natively.

    It is for code that builds its own DataLoader, such as Hugging Face's `Trainer`. An item is a dict of tensors, or
    what `fields` asks for. Each call draws afresh, and each worker has draws of its own.

    It cannot see which samples a sampler or a `Subset` holds out. So a mosaic's partners come from the same batch. A
    batch of four or fewer, or an item that is asked for by itself, also takes them from the latest such items.

    Args:
        source: A source, a path for `pf.open`, or another library's data set.
        steps: A step or a list of them, as for a Loader.
        seed: Of the steps' draws. With none, one is drawn from torch's global generator.
        threads: How many make pixels in each process. By default, its share of the cores.
        cache: What is kept between epochs: "auto", only seek indexes with "index", the "decoded" pixels, or None.
        cache_bytes: The cache's budget, for all of a machine's processes.
        cache_dir: A folder to keep it in, in place of memory. It then serves all processes, and later runs too.
        **options: Those of a Loader's that say what a sample holds, such as `fields`, `layout` and `on_error`.

    >>> source = pf.Arrays(np.zeros((10, 32, 32, 3), np.uint8), range(10))
    >>> dataset = pf.TorchDataset(source, pf.RandomCrop(24), fields={"pixel_values": "image", "labels": "label"})
    >>> dataset[7]["pixel_values"].shape, dataset[7]["labels"]
    (torch.Size([3, 24, 24]), tensor(7))
    """

    def __init__(
        self,
        source: Any,
        steps: Any = (),
        *,
        seed: int | None = None,
        threads: int | None = None,
        cache: str | None = "auto",
        cache_bytes: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        for name in options:
            if name in _OF_THE_LOADER or name not in Options.__dataclass_fields__:
                raise TypeError(f"TorchDataset takes no {name}; that is for its DataLoader to decide")
        self._arguments = (threads, cache, cache_bytes, "cpu", cache_dir)
        Resources.checked(ranks_of_launch(), *self._arguments)
        self._options = Options(**{"to": "torch", "ragged": "list", **options}, batch_sampler=())
        self._draws = CallDraws(seed)
        self._given_steps = flattened(steps, "steps")
        self.source, self._dataset = as_source(source, IN_THIS_PROCESS)
        checked = steps_for(self.source, self._dataset, self._given_steps)
        self.source = source_for(self.source, checked, may_renumber=True)
        self._runtime: Runtime | None = None
        self._recent: deque[int] = deque(maxlen=_RECENT_ITEMS)
        self._specify()

    def _specify(self) -> None:
        order = self._options.order(self.source, 0, ranks_with_workers())
        steps = steps_for(self.source, self._dataset, self._given_steps)
        self._spec = self._options.spec_for_data_set(self.source, steps, order, self._dataset, self._given_steps)

    @property
    def classes(self) -> list[str]:
        """The source's."""
        return self.source.classes

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Any:
        [item] = self.__getitems__([index])
        return item

    def __getitems__(self, indices: Any) -> list[Any]:
        needs_others = self._spec.program.joins or self._spec.replaces
        if not needs_others or len(indices) > _SMALL_BATCH:
            self._recent.clear()  # or the last batch of a held-out part would reach the last of the training part
            return self._items(indices, pool=indices)
        items = self._items(indices, pool=[*self._recent, *indices])
        self._recent.extend(indices)  # only now, since one that is out of range has raised
        return items

    def _items(self, indices: Any, pool: Any) -> list[Any]:
        """Partners and stand-ins are drawn from the `pool`."""
        if self._runtime is None or not self._runtime.is_running:  # as in a new worker
            self._specify()
            resources = Resources.checked(ranks_with_workers(), *self._arguments)
            self._runtime = resources.start(self._spec, owner=self)
        while (call := self._draws.next_call()) is None:
            self._draws = self._draws.renewed()
        order = replace(self._spec.order, seed=self._draws.seed, batch_sampler=[indices], given_pool=pool)  # type: ignore[call-arg]
        spec = replace(self._spec, order=order.begun(), workers=IN_THIS_PROCESS.start(self._spec.user_functions))
        [batch] = sampled_batches(spec, self._runtime, (self._draws.stream + call) % _PASS_LIMIT)

        count = len(indices)
        has_views = any(item.step.view_steps for item in spec.program.steps)
        columns = batch.values() if isinstance(batch, dict) else batch
        rows = [tuple(_value_of(column, row, count, has_views) for column in columns) for row in range(count)]
        return [dict(zip(batch, row, strict=True)) for row in rows] if isinstance(batch, dict) else rows

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runtime": None}


def _value_of(column: Any, row: int, count: int, has_views: bool) -> Any:
    """Return one sample's part of a field. Several crops of it that are flattened into the batch stay together."""
    if has_views and isinstance(column, list) and isinstance(column[0], list | torch.Tensor):
        return [_value_of(view, row, count, False) for view in column]
    copies = len(column) // count
    if copies == 1:
        return column[row]
    part = column[row * copies : (row + 1) * copies]
    return torch.stack(part) if isinstance(part, list) and isinstance(part[0], torch.Tensor) else part
