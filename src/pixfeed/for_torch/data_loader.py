"""torch's DataLoader, with pixfeed behind it."""

import itertools
import multiprocessing
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import data

from pixfeed.for_torch.batch_maker import BatchMaker, Settings
from pixfeed.for_torch.epoch import Epoch
from pixfeed.for_torch.fast_dataset import FastDataset
from pixfeed.for_torch.handing_over import HandOver
from pixfeed.loader.explain import Text
from pixfeed.loader.ranks import Ranks, ranks_of_launch
from pixfeed.loader.runtime import Resources
from pixfeed.sources.datasets.face import unwrapped
from pixfeed.sources.streams.stream import NO_RANDOM_ACCESS, Stream
from pixfeed.workers.processes import WorkerOptions


class _ExtraOptions(NamedTuple):
    """The arguments that torch's DataLoader lacks."""

    device: Any
    threads: int | None
    cache: str | None
    cache_bytes: int | None
    cache_dir: Any

    def resources(self, ranks: Ranks) -> Resources:
        return Resources.checked(ranks, self.threads, self.cache, self.cache_bytes, self.device, self.cache_dir)


class DataLoader(data.DataLoader):  # type: ignore[misc]
    """torch's DataLoader, with its arguments, attributes and order. Batches are made natively where they are the same.

    Whatever pixfeed cannot do itself, the data set's own code does, in `num_workers` processes and with the global
    generators seeded for each sample. `explain()` says which way is taken. docs/data_loader.md has the details.

    Args:
        dataset: Any that torch takes.
        batch_size: As in torch, as are all the arguments as far as `in_order`.
        shuffle: Whether the order is random. It is the one that torch would draw.
        sampler: An iterable of the data set's keys.
        batch_sampler: An iterable of lists of them.
        num_workers: How many processes run the data set's own code. With 0, it runs in this one.
        collate_fn: Makes a batch of a list of items.
        pin_memory: Whether batches are put into page-locked memory, if there is a GPU.
        drop_last: Whether to leave out a short last batch.
        timeout: The most seconds to wait for a worker, or 0 for no limit.
        worker_init_fn: It is called in each new worker, with that worker's number.
        multiprocessing_context: How workers are started.
        generator: Draws the order, and the seed of the transforms, in place of torch's global generator.
        prefetch_factor: How many batches each worker makes ahead, where the data set does all the work.
        persistent_workers: Whether workers last from one epoch to the next.
        pin_memory_device: It is ignored, as it is by torch.
        in_order: It is ignored: batches always come in order.
        device: Where batches are delivered, and made if they can be: "cpu", "cuda", or such as "cuda:1".
        threads: How many make pixels. By default, this rank's share of the cores, whatever `num_workers` is.
        cache: What is kept between epochs: "auto", only seek indexes with "index", the "decoded" pixels, or None.
        cache_bytes: The cache's budget, for all of a machine's processes.
        cache_dir: A folder to keep it in, in place of memory. It then serves all processes, and later runs too.

    >>> import torch
    >>> loader = pf.DataLoader([(torch.zeros(3, 8, 8), label) for label in range(6)], batch_size=4)
    >>> [labels.tolist() for images, labels in loader]
    [[0, 1, 2, 3], [4, 5]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: Any = "cpu",
        threads: int | None = None,
        cache: str | None = "auto",
        cache_bytes: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(dataset, Stream):
            raise TypeError(NO_RANDOM_ACCESS)
        extra_options = _ExtraOptions(device, threads, cache, cache_bytes, cache_dir)
        extra_options.resources(ranks_of_launch())
        self._maker: BatchMaker | None = None
        self._face: FastDataset | None = None
        self._seed: int | None = None
        self._epochs = 0  # since the seed was drawn
        self._is_made = False
        super().__init__(
            unwrapped(dataset),
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
        )
        self.in_order = in_order
        self._given_options = extra_options
        for name, value in self._given_options._asdict().items():
            self.__dict__.setdefault(name, value)  # where Lightning finds them, to make the loader again
        self._is_made = True

    @property
    def dataset(self) -> Any:
        """The data set. One that has a short cut is in a wrapper that keeps this, for frameworks that take it out."""
        if not self._is_made or self._is_torchs_own:
            return self._dataset
        if self._face is None and self._batch_maker().has_short_cut():
            resources_for = self._extra_options()._replace(device="cpu").resources
            self._face = FastDataset(self._dataset, resources_for, self._batch_maker().short_cut)
        return self._dataset if self._face is None else self._face

    @dataset.setter
    def dataset(self, dataset: Any) -> None:
        self.__dict__["dataset"] = dataset  # where Lightning looks for it

    @property
    def _dataset(self) -> Any:
        return vars(self)["dataset"]

    @property
    def _is_torchs_own(self) -> bool:
        """An iterable data set shares itself out among torch's workers, and has no sample to take a short cut to."""
        return isinstance(self._dataset, data.IterableDataset)

    def __iter__(self) -> Iterator[Any]:
        if self._is_torchs_own:
            hand_over = HandOver.of(self._extra_options().device, pins=False)
            return map(hand_over, super().__iter__()) if hand_over.device else super().__iter__()

        # Generators are drawn from when torch would draw from them, so that a seeded script gets the same order.
        index_sampler = self._index_sampler
        keys = iter(index_sampler)
        is_told_epochs = any(hasattr(sampler, "set_epoch") for sampler in (self.sampler, index_sampler))
        if self._seed is None or not self.persistent_workers:
            self._seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=self.generator))
            self._epochs = 0
        self._epochs += 1
        if self.num_workers and not is_told_epochs:  # Lightning tells the epoch only after this
            keys = itertools.chain(list(itertools.islice(keys, 1)), keys)
        return Epoch(self._batch_maker(), index_sampler, keys, self._seed, self._epochs - 1)

    def explain(self) -> str:
        """Which way the batches are made, with the steps that stand for the transform, or else why none can."""
        if self._is_torchs_own:
            return Text("slow     an iterable data set goes through torch's own workers")
        return self._batch_maker().explain()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_maker": None, "_face": None}

    def _extra_options(self) -> _ExtraOptions:
        """A subclass may use the attributes of these names for something of its own."""
        if type(self) is not DataLoader:
            return self._given_options
        return _ExtraOptions(self.device, self.threads, self.cache, self.cache_bytes, self.cache_dir)

    def _batch_maker(self) -> BatchMaker:
        """It is made anew if the script has set one of the attributes that it depends on."""
        options = self._extra_options()
        start_method = multiprocessing.get_start_method(allow_none=True)
        settings = Settings(
            collate_fn=self.collate_fn,
            is_batched=self.batch_sampler is not None,
            hand_over=HandOver.of(options.device, self.pin_memory),
            resources=options.resources(ranks_of_launch()),
            workers=WorkerOptions(
                count=self.num_workers,
                context=self.multiprocessing_context or (start_method and multiprocessing.get_context(start_method)),
                timeout=self.timeout,
            ),
            worker_init_fn=self.worker_init_fn,
            prefetch_factor=self.prefetch_factor or 1,
            persistent_workers=self.persistent_workers,
        )
        if self._maker is None or self._maker.settings != settings:
            self._maker = BatchMaker(self._dataset, settings)
        return self._maker
