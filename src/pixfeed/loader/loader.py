"""The Loader: its arguments, and its life from pass to pass."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pixfeed.arguments import flag, one_of, seed_bits, whole
from pixfeed.cuda.device import Device, checked_device
from pixfeed.errors import SampleError
from pixfeed.loader.bad_samples import Ledger
from pixfeed.loader.caches import Caches
from pixfeed.loader.engine import Engine
from pixfeed.loader.explain import explain
from pixfeed.loader.job import Recipe
from pixfeed.loader.order import Order, Place, cumulative_weights
from pixfeed.loader.output import checked_output
from pixfeed.loader.prefetch import Prefetcher
from pixfeed.loader.ranks import Agreement, resolve_ranks
from pixfeed.loader.state import Identity, Progress, loaded, saved
from pixfeed.machine import usable_cores
from pixfeed.sources.base import Source
from pixfeed.sources.opening import with_steps
from pixfeed.steps.barriers import Blend
from pixfeed.steps.base import Step
from pixfeed.steps.listing import mask_fill_of
from pixfeed.targets.rules import checked_rules
from pixfeed.work.route import Route, steps_of


def _class_count(source: Source, steps: Sequence[Step]) -> int:
    """The length of the soft labels that the steps make, or 0."""
    if not (blends := steps_of(Blend, steps)):
        return 0
    if len(given := {step.num_classes for step in blends if step.num_classes}) > 1:
        raise ValueError(f"the mixing steps must agree on num_classes, and have {sorted(given)}")
    if given or source.classes:
        return given.pop() if given else len(source.classes)
    labels = source.labels()
    return 0 if labels is None else max(int(labels.max()), 0) + 1


class Loader:
    """Batches of a source's samples after `steps`. Each iteration is the next pass. docs/loader.md has the details.

    A batch is a dict of "image", "label", "index" and the source's other fields, or a tuple of those in `fields`.
    It is the caller's for as long as anything refers to it. Its bytes depend on the seed and the pass, and not on
    threads, batch size, world size or cache.

    >>> loader = pf.Loader(pf.Arrays(np.zeros((10, 32, 32, 3), np.uint8)), [pf.RandomCrop(24)], batch_size=4)
    >>> [batch["image"].shape for batch in loader]
    [(4, 3, 24, 24), (4, 3, 24, 24), (2, 3, 24, 24)]
    """

    def __init__(
        self,
        source: Source | str | os.PathLike[str] | Sized,
        steps: Any = (),
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        weights: Any = None,
        drop_last: bool = False,
        repeat: int | None = 1,
        threads: int | None = None,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        to: str | None = None,
        device: Any = "cpu",
        layout: str = "NCHW",
        ragged: str = "error",
        label_dtype: Any = "int64",
        exif: bool = True,
        skeleton: Any = None,
        mask_fill: int = 255,
        field_kinds: Mapping[str, str] | None = None,
        fields: Sequence[str] | None = None,
        on_error: str = "raise",
        cache: str | None = "index",
        cache_bytes: int | None = None,
    ) -> None:
        self._ranks = ranks = resolve_ranks(distributed, rank, world_size)
        self.source, self.steps = with_steps(source, steps)
        self.batch_size, self.rank, self.world_size = whole("batch_size", batch_size), ranks.rank, ranks.world_size
        cores = max(usable_cores() // ranks.on_this_machine, 1)
        self.threads = cores if threads is None else whole("threads", threads, most=4096)
        self._repeat = None if repeat is None else whole("repeat", repeat)
        self._device_name = checked_device(device)
        if self._device_name and one_of("to", to, (None, "torch")) is None:
            to = "torch"
        rules = flag("shuffle", shuffle), seed_bits(seed), flag("drop_last", drop_last), ranks.rank, ranks.world_size
        order = Order(len(self.source), self.batch_size, *rules, cumulative_weights(weights, self.source))
        if repeat is None and not order.batch_count:
            raise ValueError(f"{order.size} samples leave this loader no batch of {batch_size} to repeat")
        output = checked_output(self.source, self.steps, fields, to, layout, ragged, label_dtype)
        skeleton = self.source.skeleton if skeleton is None else skeleton
        field_rules = checked_rules(skeleton, mask_fill_of(self.steps, mask_fill), field_kinds)
        for name in () if output.is_open else field_rules.declared:
            one_of("a name in field_kinds", name, self.source.field_names)
        route = Route(
            self.steps, field_rules, output.names, self.source.field_names, _class_count(self.source, self.steps)
        )
        replaces = one_of("on_error", on_error, ("raise", "replace")) == "replace"
        self._recipe, self._ledger = Recipe(self.source, route, order, output, flag("exif", exif), replaces), Ledger()
        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, or moved "outside"
        self._cache = one_of("cache", cache, ("index", "decoded", None))
        self._cache_bytes = None if cache_bytes is None else whole("cache_bytes", cache_bytes, 0, 2**62)
        self._start = self._delivered = Progress(Place(0, 0))  # where the next iteration starts; what a state saves
        self._agreement = Agreement(ranks)
        self._engine: Engine | None = None
        self._parked: Prefetcher | None = None  # already at work on the next pass

    def __len__(self) -> int:
        """This rank's batches in a whole iteration."""
        if self._repeat is None:
            raise TypeError("a loader with repeat=None is endless, so it has no length")
        return self._recipe.order.batch_count * self._repeat

    def __bool__(self) -> bool:
        return self._recipe.order.batch_count > 0

    def __iter__(self) -> Iterator[Any]:
        self._ranks.check_still_true()
        self._delivered = start = self._start
        self._start = Progress(Place(start.place.epoch + 1, 0))
        self._agree("start", start.place)
        return self._batches(start)

    @property
    def errors(self) -> list[SampleError]:
        """The bad samples that `on_error="replace"` has replaced so far in this process, each once."""
        return list(self._ledger.errors.values())

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration start at pass `epoch`, keeping a loaded position inside that pass."""
        if whole("epoch", epoch, 0) != self._start.place.epoch:
            self._start = Progress(Place(int(epoch), 0))
        self._delivered = self._start
        self._agreement.restart()

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able dict of where the delivered batches end. It is the same on every rank."""
        return saved(self._delivered, self._recipe.order.seed, self._identity)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration carry on from a saved state, with its seed. A state from other data is refused."""
        self._start, seed = loaded(state, self._identity)
        self._delivered = self._start
        self._park(None)
        self._recipe = replace(self._recipe, order=replace(self._recipe.order, seed=seed))
        self._agreement.restart()

    def peek(self) -> Any:
        """The first batch of the next iteration, without moving on."""
        if not self:
            raise ValueError(f"{len(self.source)} samples leave this loader no batch of {self.batch_size}")
        place = self._recipe.order.settled(self._start.place)
        prefetcher = Prefetcher(self._recipe, self._started_engine(), place, only_one=True)
        try:
            return prefetcher.next().value
        finally:
            prefetcher.stop()

    def explain(self) -> str:
        """What the loader does, with the operations that the steps fuse into for its next sample."""
        span, _ = self._recipe.order.span(self._start.place, 1)
        return explain(self._recipe, span, self._started_engine(), self.dropped, self.errors)

    def close(self) -> None:
        """Stop the threads, and free the cache and the prefetched batches. A later iteration starts them again."""
        self._park(None)
        if self._engine:
            self._engine.close()
            self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is KeyboardInterrupt and self._engine:  # a thread may be compiling, or stuck in a read
            self._engine.close(wait=False)
            self._engine = None
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engine": None, "_parked": None}

    def __repr__(self) -> str:
        return f"Loader({self.source}, [{', '.join(map(str, self.steps))}], batch_size={self.batch_size})"

    def _started_engine(self) -> Engine:
        if self._engine is None or self._engine.process != os.getpid():
            recipe, device = self._recipe, Device(self._device_name) if self._device_name else None
            caches = Caches.of(self._cache, self._cache_bytes, self._ranks, self.source, recipe.first_on(device))
            self._engine = Engine(self.threads, caches, device, recipe.route.whole.arrays_per_batch)
        return self._engine

    def _park(self, prefetcher: Prefetcher | None) -> None:
        if self._parked:
            self._parked.stop()
        self._parked = prefetcher

    @cached_property
    def _identity(self) -> Identity:
        return Identity(self.source, self._recipe.order)

    def _agree(self, moment: str, place: Place) -> None:
        if self._agreement.applies:
            order = self._recipe.order
            settings = {"batch_size": order.batch_size, "drop_last": order.drop_last, "position": place.position}
            drawn = {"seed": order.seed, "pass": place.epoch} if order.random else {}
            images = {"images": self._identity.probes(0, 0)}
            self._agreement.check(moment, settings | drawn | self._identity.facts | images)

    def _prefetcher_at(self, place: Place) -> Prefetcher:
        engine, parked = self._started_engine(), self._parked
        if parked and parked.engine is engine and parked.place == place and parked.recipe is self._recipe:
            self._parked = None
            return parked
        self._park(None)
        return Prefetcher(self._recipe, engine, place)

    def _batches(self, start: Progress) -> Iterator[Any]:
        epoch, place = start.place.epoch, self._recipe.order.settled(start.place)
        first = epoch - (start.passes_done if self._repeat is None else min(start.passes_done, self._repeat - 1))
        end = None if self._repeat is None else Place(first + self._repeat, 0)
        prefetcher = self._prefetcher_at(place) if self and place != end else None
        try:
            while prefetcher:
                if place.epoch > epoch:
                    epoch = place.epoch
                    self._start = Progress(Place(max(self._start.place.epoch, epoch + 1), 0))
                batch = [prefetcher.next()]  # popped, so that the caller alone decides how long it lives
                if batch[0].replaced:
                    self._ledger.add(batch[0].replaced, epoch, self._recipe.order)
                place = prefetcher.place
                self._delivered = Progress(place, 0 if place == end else place.epoch - first)
                if place.epoch > epoch:
                    self._agree("end", place)
                if place == end:  # not after the yield: callers that count batches never get there
                    self._park(prefetcher)
                    prefetcher = None
                if batch[0].dropped:
                    self.dropped += batch[0].dropped
                yield batch.pop().value
        finally:
            if prefetcher:
                prefetcher.stop()
