"""Make a data set's batches for any sampler: by its short cut if it has one, and otherwise the slow way."""

import itertools
import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import ImageFile
from torch.utils.data import default_collate
from torch.utils.data._utils import worker as torch_worker

from pixfeed.errors import SampleError
from pixfeed.for_torch.collating import Collate
from pixfeed.for_torch.handing_over import AS_IT_IS, HandOver
from pixfeed.for_torch.route import Route, spec_for
from pixfeed.for_torch.short_cut import ShortCut
from pixfeed.for_torch.slow_way import SlowWay, note_sample
from pixfeed.for_torch.tensor_rows import gathered, holds_only_tensors
from pixfeed.loader.explain import Text, as_text, slow_way, work_of
from pixfeed.loader.order import Order, Place
from pixfeed.loader.prefetch import sampled_batches
from pixfeed.loader.runtime import Resources, Runtime
from pixfeed.loader.sampled_order import SampledOrder
from pixfeed.loader.spec import LoaderSpec
from pixfeed.runner.drawing import Draws
from pixfeed.support.global_generators import seed_all
from pixfeed.workers.base import OnConsumer, Workers
from pixfeed.workers.processes import IN_THIS_PROCESS, Processes, WorkerOptions


@dataclass(frozen=True)
class Settings:
    """All that a DataLoader's batches depend on, but for its data set, its sampler and its seed."""

    collate_fn: Collate
    resources: Resources
    is_batched: bool = True
    hand_over: HandOver = AS_IT_IS
    workers: WorkerOptions = IN_THIS_PROCESS
    worker_init_fn: Callable[[int], None] | None = None
    prefetch_factor: int = 1
    persistent_workers: bool = False


class BatchMaker:
    """Keeps what lasts from epoch to epoch: the short cut, the threads, the caches and any persistent workers."""

    def __init__(self, dataset: Any, settings: Settings, short_cut: ShortCut | None = None) -> None:
        self._dataset = dataset
        self.settings = settings
        self._slow_way = SlowWay(dataset, settings.collate_fn, settings.is_batched)
        self.short_cut = short_cut or ShortCut(dataset, self._worker_options(seed=0))
        self._has_looked = False
        self._route: Route | None = None  # that the spec is for
        self._keeps_truncated = False
        self._transforms_then: list[Any] = []
        self._spec: LoaderSpec | None = None
        self._runtime: Runtime | None = None
        self._persistent: Processes | None = None

    @property
    def _is_gathered(self) -> bool:
        return (
            self.settings.is_batched
            and self.settings.collate_fn is default_collate
            and holds_only_tensors(self._dataset)
        )

    def has_short_cut(self) -> bool:
        """Tell whether there was one when the data set was last looked at."""
        if not self._has_looked:
            self.look()
        return self._spec is not None

    def look(self, reads_lists: bool = True) -> None:
        """Take up changes to the data set, as new workers would."""
        self._has_looked = True
        self._slow_way.composes.refresh()
        if self.settings.is_batched:
            self.short_cut.refresh(reads_lists)
        self._transforms_then = self.short_cut.settings_of_transforms()
        route = self.short_cut.route
        keeps_truncated = ImageFile.LOAD_TRUNCATED_IMAGES
        if route is None:
            self._spec = None
        elif self._spec is None or self._route is not route or self._keeps_truncated != keeps_truncated:
            settings = self.settings
            if self._spec is None or self._spec.source is not route.source:
                self._runtime = None
            self._spec = spec_for(route, self._slow_way, settings.collate_fn, settings.hand_over, keeps_truncated)
            self._route = route
            self._keeps_truncated = keeps_truncated

    def has_new_route(self) -> bool:
        """Tell whether the script has changed a transform since the last look. If it has, look again."""
        if self.short_cut.settings_of_transforms() == self._transforms_then:
            return False
        route = self.short_cut.route
        self.look(reads_lists=False)
        return self.short_cut.route is not route

    def batches(
        self, all_keys: Iterator[Any], seed: int, epoch: int, reads_lists: bool = True
    ) -> Generator[Any, None, None]:
        """Yield a batch for each of a sampler's results."""
        self.look(reads_lists)
        if self._spec or self._is_gathered:
            others: list[Any] = []
            plain = _while_plain(all_keys, len(self._dataset), others)
            if self._spec:
                yield from self._by_short_cut(self._spec, plain, seed, epoch)
            else:
                yield from map(self.settings.hand_over, gathered(self._dataset, plain))
            if not others:
                return
            all_keys = itertools.chain(others, all_keys)
            epoch = ~epoch  # so that these samples do not draw what the first ones did
        yield from self._by_slow_way(all_keys, seed, epoch)

    def explain(self) -> Text:
        """Describe the way that batches take."""
        self.look()
        source = f"source   {type(self._dataset).__name__}"
        if self._is_gathered:
            return as_text([f"{source}, gathered from its tensors"])
        if self._spec is None and (notes_on_composes := self._slow_way.composes.notes()):
            return as_text([f"{source}, read by its own code", *notes_on_composes])
        if self._spec is None or self._route is None:
            return as_text([source, *slow_way(self.short_cut.why_slow or "batch_size=None leaves the batching to it")])
        order = self._order(self._spec, [[0]], 0)
        order.look_ahead(Place(0, 0), 1)
        spec = replace(self._spec, order=order, fallback=None)
        batches, _ = order.batches(Place(0, 0), 1)
        work = work_of(spec, batches, self._started_runtime(spec), self.settings.workers.count)
        way = [f"{source}, {len(spec.source):,} samples, {self._route.way}"]
        if spec.source.fetch_step and spec.source.in_memory:
            way.append("pixels   come from its own code, which does more to an image before these steps than open it")
        notes = dict.fromkeys(note for ending in self._route.foreign_endings for note in ending.notes)
        return as_text([*way, *work, *(f"last     {note}" for note in notes)])

    def _order(self, spec: LoaderSpec, batches: Any, seed: int) -> Order:
        ranks = self.settings.resources.ranks
        return SampledOrder(
            size=len(spec.source),
            batch_size=1,
            shuffle=False,
            seed=seed,
            drop_last=False,
            rank=ranks.rank,
            world_size=ranks.world_size,
            batch_sampler=batches,
        )

    def _started_runtime(self, spec: LoaderSpec) -> Runtime:
        if self._runtime is None or not self._runtime.is_running:
            resources = self.settings.resources
            is_all_native = self.settings.collate_fn is default_collate and not spec.program.user_functions
            is_on_device = is_all_native and resources.device_name
            if not is_on_device:
                resources = replace(resources, device_name=None)
            self._runtime = resources.start(spec, owner=self)
        return self._runtime

    def _by_short_cut(self, spec: LoaderSpec, batches: Iterator[Any], seed: int, epoch: int) -> Iterator[Any]:
        """Processes are not started only for the few batches that may fail, unless the script prepares them."""
        needs_workers = spec.program.user_functions or self.settings.worker_init_fn
        workers = self._workers(spec.user_functions, seed) if needs_workers else OnConsumer()
        spec = replace(spec, order=self._order(spec, batches, seed), workers=workers)
        try:
            delivered = sampled_batches(spec, self._started_runtime(spec), epoch)
            yield from delivered if spec.program.finish else (list(batch) for batch in delivered)
            return
        except SampleError as error:
            if error.__cause__ is None:  # a worker has died
                raise RuntimeError(str(error)) from None
            own_error = note_sample(error.__cause__, self._dataset, error.index)
        finally:
            self._release(workers)
        raise own_error

    def _by_slow_way(self, all_keys: Iterator[Any], seed: int, epoch: int) -> Iterator[Any]:
        settings = self.settings
        ranks = settings.resources.ranks
        taken = 0

        def draws(count: int) -> Draws:
            nonlocal taken
            first = taken * ranks.world_size + ranks.rank
            taken += count
            return Draws(seed, epoch, np.arange(first, first + count * ranks.world_size, ranks.world_size))

        workers = self._workers(self._slow_way.functions, seed)
        ahead = settings.prefetch_factor * workers.count
        try:
            yield from self._slow_way.batches(all_keys, draws, workers, settings.hand_over, ahead)
        finally:
            self._release(workers)

    def _worker_options(self, seed: int) -> WorkerOptions:
        settings = self.settings
        prepare = partial(_prepare_worker, self._dataset, settings.workers.count, seed, settings.worker_init_fn)
        return replace(settings.workers, prepare=prepare)

    def _workers(self, functions: Sequence[Callable[[Any], Any]], seed: int) -> Workers:
        if self._persistent and self._persistent.has(functions):
            return self._persistent
        workers = self._worker_options(seed).start(functions)
        if self.settings.persistent_workers and isinstance(workers, Processes):
            self._persistent = workers
        return workers

    def _release(self, workers: Workers) -> None:
        if workers is not self._persistent:
            workers.close()


def _prepare_worker(dataset: Any, count: int, seed: int, initialize: Callable[[int], None] | None, number: int) -> None:
    """Make a worker look like one of torch's to the code that runs in it, and call the script's `worker_init_fn`."""
    own_seed = seed + number
    torch_worker._worker_info = torch_worker.WorkerInfo(id=number, num_workers=count, seed=own_seed, dataset=dataset)
    seed_all(own_seed)
    if initialize:
        initialize(number)


def _while_plain(all_keys: Iterator[Any], size: int, others: list[Any]) -> Iterator[list[int]]:
    """Yield batches for as long as they are of indices below `size`. The first that is not goes into `others`."""
    for keys in all_keys:
        try:
            indices = list(map(operator.index, keys))
        except TypeError:
            indices = []
        if not indices or min(indices) < 0 or max(indices) >= size:
            others.append(keys)
            return
        yield indices
