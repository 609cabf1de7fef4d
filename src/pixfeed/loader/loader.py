"""The Loader: its arguments, and its life from epoch to epoch."""

import inspect
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, Self

from pixfeed.backends.cuda.device import Device, checked_device
from pixfeed.decoders.decoding import WHITE, Background
from pixfeed.errors import SampleError
from pixfeed.loader.bad_samples import BadSampleLog
from pixfeed.loader.caches.caches import Caches
from pixfeed.loader.explain import explain
from pixfeed.loader.order import Order, Place
from pixfeed.loader.position import Iteration, Position
from pixfeed.loader.prefetch import Prefetcher
from pixfeed.loader.ranks import IN_WORKERS, Agreement, resolve_ranks
from pixfeed.loader.runtime import Runtime
from pixfeed.loader.spec import LoaderSpec, Options
from pixfeed.loader.state import Identity, loaded, saved
from pixfeed.sources.adopting import as_source
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.dataset import Dataset
from pixfeed.steps.base import Step, are_same
from pixfeed.support.arguments import one_of, seed_bits, whole
from pixfeed.support.seeding import data_loader_worker
from pixfeed.translation.translate import checked_steps


class Loader:
    """Batches of a source's samples after `steps`. Each iteration is the next epoch. docs/loader.md has the details.

    A batch is a dict of "image", "label", "index" and the source's other fields, or a tuple of those in `fields`.
    It is the caller's for as long as anything refers to it. Its bytes depend on the seed and the pass, and not on
    threads, batch size, world size or cache.

    Args:
        source: A source, a path for `pf.open`, or any data set with `__len__` and `__getitem__`.
        steps: A step or a list of them. torchvision's transforms are taken too.
        batch_size: Samples in a batch, on each rank.
        shuffle: Whether each pass takes the samples in a new random order.
        seed: Of the order and the steps. With none, one is drawn from torch's or NumPy's global generator.
        weights: A weight for each sample, or "balanced" for classes. Samples are then drawn with replacement.
        drop_last: Whether to leave out a short last batch.
        repeat: Passes over the data in one iteration. None is endless.
        threads: How many make pixels. By default, this rank's share of the cores.
        distributed: Whether each rank of the job takes its own share. With several ranks, it must be given.
        rank: This process's number, from 0, if it is not to be taken from the launcher.
        world_size: The number of ranks, with `rank`.
        to: The type of the batch's arrays: "numpy" (the default on the CPU), "torch" or "jax".
        device: Where batches are made: "cpu", "cuda", or such as "cuda:1".
        layout: The images' axes: "NCHW" or "NHWC".
        ragged: What becomes of images that end up with different sizes: an "error", a "pad" or a "list".
        label_dtype: The type of class numbers. Real-valued labels keep theirs.
        exif: Whether orientation tags turn photos. By default they do, except in torchvision's own data sets.
        mode: What files give: "RGB", "L" or "RGBA" in 8 bits, or "unchanged" for their own bands and type. By default
            they have their full depth and all their bands, and grey is repeated three times.
        background: The colour that files' transparent pixels are laid on, or None to drop alpha.
        truncated: Whether a file that ends early is an "error", or is to "keep" what there is.
        skeleton: Which keypoints trade places in a mirror: a name such as "coco", a list of pairs, or a `Skeleton`.
        mask_fill: The value that masks are padded with. By default it is 0 for binary masks, and otherwise 255.
        field_kinds: How fields with other names follow the image, such as `{"depth": "image"}`.
        fields: Names that make each batch a tuple of those fields. The others are not computed.
        on_error: "raise" for a bad sample; or "replace" it by another, and list it in `errors`.
        cache: What is kept between passes: each JPEG's seek "index", the "decoded" pixels, or None.
        cache_bytes: The cache's budget, for all of a machine's ranks. By default, a quarter of free memory.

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
        seed: int | None = None,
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
        exif: bool | None = None,
        mode: str | None = None,
        background: Background = WHITE,
        truncated: str = "error",
        skeleton: Any = None,
        mask_fill: int | None = None,
        field_kinds: Mapping[str, str] | None = None,
        fields: Sequence[str] | None = None,
        on_error: str = "raise",
        cache: str | None = "index",
        cache_bytes: int | None = None,
    ) -> None:
        self._ranks = resolve_ranks(distributed, rank, world_size)
        seed = self._ranks.common_seed() if seed is None else seed_bits(seed)
        self._threads = self._ranks.cores if threads is None else whole("threads", threads, most=4096)
        self._repeat = None if repeat is None else whole("repeat", repeat)
        self._cache = one_of("cache", cache, ("index", "decoded", None))
        self._cache_bytes = None if cache_bytes is None else whole("cache_bytes", cache_bytes, 0, 2**62)
        self._device_name = checked_device(device)
        if self._device_name and one_of("to", to, (None, "torch")) is None:
            to = "torch"
        self._options = Options(
            batch_size=batch_size,
            shuffle=shuffle,
            weights=weights,
            drop_last=drop_last,
            to=to,
            layout=layout,
            ragged=ragged,
            label_dtype=label_dtype,
            exif=exif,
            mode=mode,
            background=background,
            truncated=truncated,
            skeleton=skeleton,
            mask_fill=mask_fill,
            field_kinds=field_kinds,
            fields=fields,
            on_error=on_error,
        )

        opened, self._dataset = as_source(source)
        self._given_steps = checked_steps(steps, form=opened.image_form)
        self._steps = self._steps_with(self._given_steps)
        self._spec = self._options.spec(opened, self._steps, self._order_for(opened, seed))

        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, "outside", or "filtered"
        self._process = os.getpid()
        self._position = Position(self._repeat)
        self._bad_samples = BadSampleLog()
        self._agreement = Agreement(self._ranks)
        self._identity: Identity | None = None
        self._runtime: Runtime | None = None
        self._parked: Prefetcher | None = None  # already at work on the next epoch

    @property
    def source(self) -> Source:
        return self._spec.source

    @property
    def steps(self) -> tuple[Step, ...]:
        """Setting them takes effect at the next iteration, and keeps the epoch and the cache."""
        return self._steps

    @steps.setter
    def steps(self, steps: Any) -> None:
        given = checked_steps(steps, form=self.source.image_form)
        self._use(self.source, self._steps_with(given))
        self._given_steps = given

    @property
    def seed(self) -> int:
        """The one that was given, drawn or loaded. It is the same on every rank."""
        return self._spec.order.seed

    @property
    def batch_size(self) -> int:
        return self._spec.order.batch_size

    @property
    def rank(self) -> int:
        return self._ranks.rank

    @property
    def world_size(self) -> int:
        return self._ranks.world_size

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def errors(self) -> list[SampleError]:
        """The bad samples that `on_error="replace"` has replaced so far in this process, each once."""
        return list(self._bad_samples.errors.values())

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED:
            raise AttributeError(f"a Loader's {name} cannot be changed: only its steps can. Make a new Loader")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        """This rank's batches in a whole iteration."""
        if self._repeat is None:
            raise TypeError("a loader with repeat=None is endless, so it has no length")
        self._follow_dataset()
        return self._spec.order.batch_count * self._repeat

    def __bool__(self) -> bool:
        return self._spec.order.batch_count > 0

    def __iter__(self) -> Iterator[Any]:
        if data_loader_worker() and self._process != os.getpid():
            raise RuntimeError(
                f"each of a DataLoader's workers would give the same batches from its copy, every epoch. {IN_WORKERS}"
            )
        self._ranks.check_still_true()
        self._follow_dataset()
        batches = self._batches()
        self._position.open(batches)
        return batches

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration be number `epoch`, keeping a loaded position inside that epoch.

        Args:
            epoch: It counts iterations from 0, whatever `repeat` is.
        """
        self._position.set_epoch(whole("epoch", epoch, 0))
        self._agreement.restart()

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able dict of where the delivered batches end. It is the same on every rank."""
        return saved(self._position.to_save(), self.seed, self._known_identity())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration carry on from a saved state, with its seed. A state from other data is refused.

        Args:
            state: What `state_dict` gave, in this version or an earlier one.
        """
        self._follow_dataset()
        progress, seed = loaded(state, self._known_identity(), self._repeat)
        self._position.resume(progress)
        self._park(None)
        self._spec = replace(self._spec, order=replace(self._spec.order, seed=seed))
        self._agreement.restart()

    def peek(self) -> Any:
        """The first batch of the next iteration, without moving on."""
        self._follow_dataset()
        if not self:
            raise ValueError(f"{len(self.source)} samples leave this loader no batch of {self.batch_size}")
        place = self._spec.order.settled(self._position.upcoming().place)
        prefetcher = Prefetcher(self._spec, self._started_runtime(), place, only_one=True)
        try:
            return prefetcher.next().batch
        finally:
            prefetcher.stop()

    def explain(self) -> str:
        """What the loader does, with the operations that the steps fuse into for its next sample."""
        self._follow_dataset()
        batches, _ = self._spec.order.batches(self._position.upcoming().place, 1)
        return explain(self._spec, batches, self._started_runtime(), self.dropped, self.errors)

    def close(self) -> None:
        """Stop the threads, and free the cache and the prefetched batches. A later iteration starts them again."""
        self._park(None)
        if self._runtime:
            self._runtime.close()
            self._runtime = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is KeyboardInterrupt and self._runtime:  # a thread may be compiling, or stuck in a read
            self._runtime.close(wait=False)
            self._runtime = None
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_runtime": None, "_parked": None}

    def __repr__(self) -> str:
        return f"Loader({self.source}, [{', '.join(map(str, self.steps))}], batch_size={self.batch_size})"

    def _order_for(self, source: Source, seed: int) -> Order:
        order = self._options.order(source, seed, self._ranks)
        if self._repeat is None and not order.batch_count:
            raise ValueError(f"{order.size} samples leave this loader no batch of {order.batch_size} to repeat")
        return order

    def _steps_with(self, given: tuple[Step, ...]) -> tuple[Step, ...]:
        return self._dataset.steps_or(given) if self._dataset else given

    def _follow_dataset(self) -> None:
        """Take up changes to another library's data set, such as a new transform, as a DataLoader would."""
        dataset: Dataset | None = self._dataset
        if dataset:
            dataset.refresh()
            steps = dataset.steps_or(self._given_steps)
            if dataset.source is not self.source or not are_same(steps, self._steps):
                self._use(dataset.source, steps)

    def _use(self, source: Source, steps: tuple[Step, ...]) -> None:
        """Make later iterations from these. One that is running keeps its own spec and runtime."""
        before = self._spec
        order = before.order if source is before.source else self._order_for(source, self.seed)
        self._spec = self._options.spec(source, steps, order)
        self._steps = steps
        self._park(None)
        device = self._runtime.device if self._runtime else None
        if source is not before.source:
            self._identity = None
            self._runtime = None
        elif self._runtime and _first_device(self._spec, device) is not _first_device(before, device):
            self._runtime = None  # its cache is in the memory of the other device
        elif self._runtime:
            self._runtime.renew_memory(self._spec)

    def _started_runtime(self) -> Runtime:
        if self._runtime is None or not self._runtime.is_running:
            device = Device(self._device_name) if self._device_name else None
            caches = Caches.of(
                self._cache, self._cache_bytes, self._ranks, self.source, _first_device(self._spec, device)
            )
            self._runtime = Runtime(self.threads, caches, device, self._spec)
        return self._runtime

    def _park(self, prefetcher: Prefetcher | None) -> None:
        """Keep a prefetcher for the next iteration, and stop the one that was kept before."""
        if self._parked:
            self._parked.stop()
        self._parked = prefetcher

    def _known_identity(self) -> Identity:
        self._identity = self._identity or Identity(self.source, self._spec.order)
        return self._identity

    def _agree(self, moment: str, iteration: Iteration, place: Place) -> None:
        """Check that the other ranks are at the same place. One rank may take a look by itself."""
        if self._ranks.can_confer and self._position.is_main(iteration):
            order = self._spec.order
            identity = self._known_identity()
            settings = {"batch_size": order.batch_size, "drop_last": order.drop_last, "position": place.position}
            drawn = {"seed": order.seed, "pass": place.pass_number} if order.random else {}
            self._agreement.check(moment, settings | drawn | identity.facts | {"images": identity.probes(0, 0)})

    def _prefetcher_at(self, place: Place) -> Prefetcher:
        runtime = self._started_runtime()
        parked = self._parked
        if parked and parked.runtime is runtime and parked.place == place and parked.spec is self._spec:
            self._parked = None
            return parked
        self._park(None)
        return Prefetcher(self._spec, runtime, place)

    def _batches(self) -> Iterator[Any]:
        """One iteration."""
        iteration = self._position.begin()
        spec = self._spec
        prefetcher = None
        try:
            place = iteration.start.place
            if not iteration.is_second_try:
                self._agree("start", iteration, place)
            if spec.order.settled(place) != place:  # this rank has nothing left in that pass
                self._position.advance(iteration, spec.order.settled(place))
            if self and not iteration.is_finished:
                prefetcher = self._prefetcher_at(iteration.progress.place)
            while prefetcher:
                pass_number = prefetcher.place.pass_number
                delivery = [prefetcher.next()]  # popped, so that the caller alone decides how long it lives
                if delivery[0].replaced:
                    self._bad_samples.add(delivery[0].replaced, pass_number, spec.order)
                if delivery[0].dropped:
                    self.dropped += delivery[0].dropped
                self._position.advance(iteration, prefetcher.place)
                if prefetcher.place.pass_number > pass_number:
                    self._agree("end", iteration, prefetcher.place)
                if iteration.is_finished:  # not after the yield: callers that count batches never get there
                    self._park(prefetcher)
                    prefetcher = None
                yield delivery.pop().batch
        finally:
            self._position.end(iteration)
            if prefetcher:
                prefetcher.stop()


def _first_device(spec: LoaderSpec, device: Device | None) -> Device | None:
    """Where the steps before any barrier run."""
    return device if device and not spec.program.first.needs_host else None


# Assigning to these would look as if it did something. A DataLoader's users know the last two.
_FIXED = {*inspect.signature(Loader).parameters, "dataset", "transform"} - {"steps"}
