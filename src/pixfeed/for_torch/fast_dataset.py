"""A data set that keeps its short cut under torch's own DataLoader, for frameworks that build one from ours."""

import copy
import os
from typing import Any

from pixfeed.for_torch.batch_maker import BatchMaker, Settings
from pixfeed.for_torch.short_cut import ShortCut
from pixfeed.for_torch.torch_dataset import ranks_with_workers
from pixfeed.loader.runtime import Resources
from pixfeed.support.seeding import fresh_seed
from pixfeed.workers.processes import IN_THIS_PROCESS


def unwrapped(dataset: Any) -> Any:
    """Return the data set that a FastDataset stands for, or any other as it is."""
    return dataset._pixfeed.dataset if type(dataset) is FastDataset else dataset


class _Fetcher:
    """Makes a batch's items, in whichever process asks for them."""

    def __init__(self, dataset: Any, threads: int | None, cache: str | None, short_cut: ShortCut | None) -> None:
        self.dataset = dataset
        self._threads = threads
        self._cache = cache
        self._short_cut = short_cut or ShortCut(dataset, IN_THIS_PROCESS)
        self._process: int | None = None
        self._served = 0  # samples, since the data set's lists were last read

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fetcher, (self.dataset, self._threads, self._cache, None)

    def items(self, indices: Any) -> list[Any]:
        """Nothing says when an epoch begins, and long lists are slow to read. So they are read once a pass."""
        ranks = ranks_with_workers()
        is_new = self._process != os.getpid()
        if is_new:
            resources = Resources.checked(ranks, self._threads, self._cache, None, "cpu")
            self._maker = BatchMaker(self.dataset, Settings(list, resources), self._short_cut)
            self._process = os.getpid()
        reads_lists = is_new or (self._served + len(indices)) * ranks.world_size > len(self.dataset)
        self._served = len(indices) + (0 if reads_lists else self._served)
        [items] = self._maker.batches(iter([indices]), fresh_seed(), 0, reads_lists)
        return list(items)


class FastDataset:
    """Stands for a data set in every way, but that it has a `__getitems__` which makes a batch's items natively."""

    _pixfeed: _Fetcher

    def __init__(self, dataset: Any, threads: int | None, cache: str | None, short_cut: ShortCut) -> None:
        vars(self)["_pixfeed"] = _Fetcher(dataset, threads, cache, short_cut)

    def __getitems__(self, indices: Any) -> list[Any]:
        return self._pixfeed.items(indices)

    def __getitem__(self, key: Any) -> Any:
        return self._pixfeed.dataset[key]

    def __len__(self) -> int:
        return len(self._pixfeed.dataset)

    def __iter__(self) -> Any:
        return iter(self._pixfeed.dataset)

    def __add__(self, other: Any) -> Any:
        return self._pixfeed.dataset + other

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pixfeed.dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._pixfeed.dataset, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._pixfeed.dataset)

    def __eq__(self, other: object) -> bool:
        return bool(self._pixfeed.dataset == unwrapped(other))

    def __hash__(self) -> int:
        return hash(self._pixfeed.dataset)

    def __repr__(self) -> str:
        return repr(self._pixfeed.dataset)

    def __copy__(self) -> Any:
        """A copy is made to be changed, so it must not stand for the same data set."""
        return copy.copy(self._pixfeed.dataset)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._pixfeed.dataset, memo)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _with_fetcher, (self._pixfeed,)


def _with_fetcher(fetcher: _Fetcher) -> FastDataset:
    dataset = object.__new__(FastDataset)
    vars(dataset)["_pixfeed"] = fetcher
    return dataset
