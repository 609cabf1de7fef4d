"""A data set that keeps its short cut under torch's own DataLoader, for frameworks that build one from ours."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

from pixfeed.for_torch.batch_maker import BatchMaker, Settings
from pixfeed.for_torch.short_cut import ShortCut
from pixfeed.for_torch.torch_dataset import ranks_with_workers
from pixfeed.loader.ranks import Ranks
from pixfeed.loader.runtime import Resources
from pixfeed.sources.datasets.face import Face
from pixfeed.support.seeding import fresh_seed
from pixfeed.workers.processes import IN_THIS_PROCESS

ResourcesFor: TypeAlias = Callable[[Ranks], Resources]  # each process is one of its own ranks


class _Fetcher:
    """Makes a batch's items, in whichever process asks for them."""

    def __init__(self, dataset: Any, resources_for: ResourcesFor, short_cut: ShortCut | None) -> None:
        self.dataset = dataset
        self.resources_for = resources_for
        self._short_cut = short_cut or ShortCut(dataset, IN_THIS_PROCESS)
        self._process: int | None = None
        self._served = 0  # samples, since the data set's lists were last read

    def items(self, indices: Any) -> list[Any]:
        """Nothing says when an epoch begins, and long lists are slow to read. So they are read once a pass."""
        ranks = ranks_with_workers()
        is_new = self._process != os.getpid()
        if is_new:
            resources = self.resources_for(ranks)
            self._maker = BatchMaker(self.dataset, Settings(list, resources), self._short_cut)
            self._process = os.getpid()
        reads_lists = is_new or (self._served + len(indices)) * ranks.world_size > len(self.dataset)
        self._served = len(indices) + (0 if reads_lists else self._served)
        [items] = self._maker.batches(iter([indices]), fresh_seed(), 0, reads_lists)
        return list(items)


class FastDataset(Face):
    """A data set, with a `__getitems__` that makes a batch's items natively."""

    __slots__ = ("_pixfeed_fetcher",)
    _pixfeed_fetcher: _Fetcher

    def __init__(self, dataset: Any, resources_for: ResourcesFor, short_cut: ShortCut | None = None) -> None:
        super().__init__(dataset)
        object.__setattr__(self, "_pixfeed_fetcher", _Fetcher(dataset, resources_for, short_cut))

    def __getitems__(self, indices: Any) -> list[Any]:
        return self._pixfeed_fetcher.items(indices)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        fetcher = self._pixfeed_fetcher
        return FastDataset, (fetcher.dataset, fetcher.resources_for)
