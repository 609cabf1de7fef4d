"""The Loader: its arguments, and its life from epoch to epoch."""

import inspect
import os
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, Self

from pixfeed.decoders.decoding import WHITE, Background
from pixfeed.errors import SampleError
from pixfeed.loader.bad_samples import BadSampleLog
from pixfeed.loader.explain import explain
from pixfeed.loader.grouping.grouper import Grouper
from pixfeed.loader.lightning import epoch_being_set_up
from pixfeed.loader.order import Order, Place
from pixfeed.loader.position import Iteration, Position, Progress
from pixfeed.loader.prefetch import Prefetcher
from pixfeed.loader.ranks import IN_WORKERS, Agreement, resolve_ranks
from pixfeed.loader.runtime import Resources, Runtime, first_device
from pixfeed.loader.spec import LoaderSpec, Options
from pixfeed.loader.state import Identity, loaded, saved
from pixfeed.loader.streams.streaming import Streaming
from pixfeed.sources.adopting import as_source, steps_for
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.dataset import Dataset
from pixfeed.sources.pose.each_person import source_for
from pixfeed.sources.streams.stream import Stream
from pixfeed.steps.base import Step, are_same
from pixfeed.steps.listing import flattened
from pixfeed.support.arguments import one_of, seed_bits, whole
from pixfeed.support.seeding import data_loader_worker, fresh_seed
from pixfeed.translation.translate import own_seed
from pixfeed.workers.base import Workers
from pixfeed.workers.processes import WorkerOptions, can_have_workers


class Loader:
    """Batches of a source's samples after `steps`. Each iteration is the next epoch. docs/loader.md has the details.

    A batch is a dict of "image", "label", "index" and the source's other fields, or a tuple of those in `fields`.
    It is the caller's for as long as anything refers to it. Its bytes depend on the seed and the pass, and not on
    threads, batch size, world size or cache.

    Args:
        source: A source, a `Stream`, a path for `pf.open`, or any data set with `__len__` and `__getitem__`.
        steps: A step or a list of them. Other libraries' transforms, and any function of an image, are taken too.
        batch_size: Samples in a batch, on each rank.
        shuffle: Whether each pass takes the samples in a new random order.
        seed: Of the order and the steps. With none, it is that of an `A.Compose` among the steps, or else is drawn
            from torch's or NumPy's global generator.
        weights: A weight for each sample, or "balanced" for classes. Samples are then drawn with replacement.
        sampler: Any iterable of indices, as in torch. It replaces the order and the sharding.
        batch_sampler: Any iterable of lists of indices. It replaces `batch_size` too.
        group_by: "aspect" for batches of like shape, which need little padding; or a group number for each sample.
            A batch then holds one group.
        drop_last: Whether to leave out a short last batch, or each group's.
        pad_last: Whether samples are repeated so that all ranks' last batches have one size. The field "is_padding"
            marks the repeats.
        repeat: Passes over the data in one iteration. None is endless. No batch spans two passes.
        threads: How many make pixels. By default, this rank's share of the cores.
        workers: How many processes run a data set's own `__getitem__`, and transforms that cannot be translated. By
            default, as many as `threads`. With 0 they run in this process, while the loop waits for a batch.
        distributed: Whether each rank of the job takes its own share. With several ranks, it must be given.
        rank: This process's number, from 0, if it is not to be taken from the launcher.
        world_size: The number of ranks, with `rank`.
        to: The type of the batch's arrays: "numpy" (the default on the CPU), "torch" or "jax".
        device: Where batches are made: "cpu", "cuda", or such as "cuda:1".
        layout: The images' axes: "NCHW" or "NHWC".
        ragged: What becomes of images that end up with different sizes: an "error", a "list", or a "pad" below and
            to the right, with zeros or `mask_fill`.
        pad_to: With ragged="pad", a batch's height and width are rounded up to a multiple of this many pixels.
        label_dtype: The type of class numbers. Real-valued labels keep theirs.
        mask_dtype: The type of masks, such as "int64" for cross-entropy. By default they keep their own. A value that
            would change is an error.
        box_format: Of the boxes delivered: "xyxy", "xywh", "cxcywh", or "cxcywhn" for 0 to 1 in each image.
            Steps always see corners.
        exif: Whether orientation tags turn photos. By default they do, except in torchvision's own data sets.
            Pillow always turns TIFFs.
        mode: What files give: "RGB", "L" or "RGBA" in 8 bits, or "unchanged" for their own bands and type. By default
            they have their full depth and all their bands, and grey is repeated three times.
        background: The colour that files' transparent pixels are laid on, or None to drop alpha.
        truncated: Whether a file that ends early is an "error", or is to "keep" what there is.
        skeleton: Which keypoints trade places in a mirror: a name such as "coco", a list of pairs, or a `Skeleton`.
        mask_fill: The value that masks are padded with. By default it is 0 for binary masks, and otherwise 255.
        field_kinds: How fields with other names follow the image, such as `{"bboxes": "boxes"}`.
        fields: Names that make each batch a tuple of those fields, or a mapping from new names to theirs that makes
            it a dict. The others are not computed. "target" is the list of dicts that torchvision's detectors take.
        target_keys: Those that each dict in "target" has, such as ("boxes", "labels"). By default, all that the source
            can give, so name them to spare the work of masks.
        on_error: "raise" for a bad sample; or "replace" it by another, and list it in `errors`.
        cache: What is kept between passes: with "auto", whatever saves the most time for its bytes; or only each
            file's seek "index", or the "decoded" pixels, or None. docs/cache.md has the details.
        cache_bytes: The cache's budget, for all of a machine's ranks. By default, a quarter of free memory.
        cache_dir: A folder to keep it in, in place of memory. It then serves all ranks, and later runs too.

    >>> loader = pf.Loader(pf.Arrays(np.zeros((10, 32, 32, 3), np.uint8)), [pf.RandomCrop(24)], batch_size=4)
    >>> [batch["image"].shape for batch in loader]
    [(4, 3, 24, 24), (4, 3, 24, 24), (2, 3, 24, 24)]
    """

    def __init__(
        self,
        source: Source | Stream | str | os.PathLike[str] | Sized,
        steps: Any = (),
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int | None = None,
        weights: Any = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        group_by: Any = None,
        drop_last: bool = False,
        pad_last: bool = False,
        repeat: int | None = 1,
        threads: int | None = None,
        workers: int | None = None,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        to: str | None = None,
        device: Any = "cpu",
        layout: str = "NCHW",
        ragged: str = "error",
        pad_to: int = 1,
        label_dtype: Any = "int64",
        mask_dtype: Any = None,
        box_format: str = "xyxy",
        exif: bool | None = None,
        mode: str | None = None,
        background: Background = WHITE,
        truncated: str = "error",
        skeleton: Any = None,
        mask_fill: int | None = None,
        field_kinds: Mapping[str, str] | None = None,
        fields: Sequence[str] | Mapping[str, str] | None = None,
        target_keys: Sequence[str] | None = None,
        on_error: str = "raise",
        cache: str | None = "auto",
        cache_bytes: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._given_steps = flattened(steps, "steps")
        is_sampled = sampler is not None or batch_sampler is not None
        self._ranks = resolve_ranks(distributed, rank, world_size, is_sampled)
        if seed is None:
            proposed = own_seed(self._given_steps)
            seed = (
                fresh_seed() if proposed is None else seed_bits(proposed)
            )  # on every rank, to keep generators in step
            seed = seed if is_sampled else self._ranks.common_seed(seed)
        self._resources = Resources.checked(self._ranks, threads, cache, cache_bytes, device, cache_dir)
        if workers is None:
            workers = self.threads if can_have_workers() else 0
        self._workers = WorkerOptions(whole("workers", workers, 0, 4096))
        self._repeat = None if repeat is None else whole("repeat", repeat)
        if self._resources.device_name and one_of("to", to, (None, "torch")) is None:
            to = "torch"
        self._options = Options(
            batch_size=batch_size,
            shuffle=shuffle,
            weights=weights,
            sampler=sampler,
            batch_sampler=batch_sampler,
            group_by=group_by,
            drop_last=drop_last,
            pad_last=pad_last,
            to=to,
            layout=layout,
            ragged=ragged,
            pad_to=pad_to,
            label_dtype=label_dtype,
            mask_dtype=mask_dtype,
            box_format=box_format,
            exif=exif,
            mode=mode,
            background=background,
            truncated=truncated,
            skeleton=skeleton,
            mask_fill=mask_fill,
            field_kinds=field_kinds,
            fields=fields,
            target_keys=target_keys,
            on_error=on_error,
            workers=self._workers,
        )

        self._streaming = None
        if isinstance(source, Stream):
            self._streaming = Streaming(source, self._options, self._resources)
            self._resources = replace(self._resources, cache=None)
            source = source.head  # its first samples decide the fields and the type of pixels
        opened, self._dataset = as_source(source, self._workers)
        self._steps = steps_for(opened, self._dataset, self._given_steps)
        opened = source_for(opened, self._steps, may_renumber=weights is None and not is_sampled)
        order = self._options.order(opened, seed_bits(seed), self._ranks)
        self._grouper = self._streaming or Grouper(opened, self._options, self.threads)
        order = self._checked(self._grouper.order(order, self._steps))
        self._spec = self._options.spec_for_data_set(opened, self._steps, order, self._dataset, self._given_steps)

        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, "outside", or "filtered"
        self._process = os.getpid()
        self._position = Position(self._repeat)
        self._bad_samples = BadSampleLog()
        self._agreement = Agreement(self._ranks)
        self._identity: Identity | None = None
        self._runtime: Runtime | None = None
        self._parked: Prefetcher | None = None  # already at work on the next epoch
        self._started: list[weakref.ref[Workers | Order]] = []  # of the iterations that may be running

    @property
    def source(self) -> Source | Stream:
        return self._streaming.stream if self._streaming else self._spec.source

    @property
    def steps(self) -> tuple[Step, ...]:
        """Setting them takes effect at the next iteration, and keeps the epoch and the cache."""
        return self._steps

    @steps.setter
    def steps(self, steps: Any) -> None:
        given = flattened(steps, "steps")
        checked = steps_for(self._spec.source, self._dataset, given)
        self._use(source_for(self._spec.source, checked, may_renumber=False), checked, given)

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
        return self._resources.threads

    @property
    def sampler(self) -> Any:
        """The one that was given; or else the loader itself, since scripts and frameworks call `sampler.set_epoch`."""
        options = self._options
        if options.is_sampled:
            return getattr(options.batch_sampler, "sampler", options.sampler)
        return self

    @property
    def target_classes(self) -> list[str]:
        """The name of each label in the field "target". Class 0 is the background, so the length is `num_classes`."""
        return self._spec.output.forms.target_classes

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
        if self._dataset is not None and len(self._dataset) != len(self.source):
            self._follow_dataset()
        return self._spec.order.batch_count * self._repeat

    def __bool__(self) -> bool:
        return self._options.is_sampled or self._spec.order.has_batches

    def __iter__(self) -> Iterator[Any]:
        if data_loader_worker() and self._process != os.getpid():
            raise RuntimeError(
                f"each of a DataLoader's workers would give the same batches from its copy, every epoch. {IN_WORKERS}"
            )
        self._ranks.check_still_true()
        self._follow_dataset()
        if self._position.is_new and (epoch := epoch_being_set_up()):
            self.set_epoch(epoch)
        batches = self._batches()
        self._position.open(batches)
        return batches

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration be number `epoch`, keeping a loaded position inside it. A sampler is told too.

        Args:
            epoch: It counts iterations from 0, whatever `repeat` is.
        """
        self._position.set_epoch(whole("epoch", epoch, 0))
        self._agreement.restart()
        sampler = self._options.sampler if self._options.batch_sampler is None else self._options.batch_sampler
        for holder in (sampler, getattr(sampler, "sampler", None)):
            if holder is not None and hasattr(holder, "set_epoch"):
                holder.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-able dict of where the delivered batches end. It is the same on every rank."""
        progress = self._position.to_save()
        return saved(progress, self.seed, self._known_identity()) | self._spec.order.saved(progress.place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration carry on from a saved state, with its seed. A state from other data is refused.

        Args:
            state: What `state_dict` gave, in this version or an earlier one.
        """
        self._follow_dataset()
        progress, seed = loaded(state, self._known_identity(), self._repeat)
        self._spec.order.resumed(progress.place, progress.legs)
        self._spec.order.load(state, seed, progress.place)
        self._position.resume(progress)
        self._park(None)
        self._spec = replace(self._spec, order=replace(self._spec.order, seed=seed))
        self._agreement.restart()

    def peek(self) -> Any:
        """The first batch of the next iteration, without moving on."""
        self._follow_dataset()
        if not self:
            raise ValueError(f"{len(self.source)} samples leave this loader no batch of {self.batch_size}")
        upcoming = self._position.upcoming()
        place = upcoming.place
        spec = self._begun(self._spec, upcoming)
        prefetcher = None
        try:
            prefetcher = Prefetcher(spec, self._started_runtime(), spec.order.settled(place), only_one=True)
            spec.order.look_ahead(prefetcher.place, 1)
            if not spec.order.knows(prefetcher.place, 1):
                raise ValueError("the sampler gives no batch")
            return prefetcher.next().batch
        finally:
            if prefetcher:
                prefetcher.stop()
            spec.close()

    def explain(self) -> str:
        """What the loader does, with the operations that the steps fuse into for its next sample."""
        self._follow_dataset()
        upcoming = self._position.upcoming()
        place = upcoming.place
        spec = self._spec.begun(place, upcoming.legs)
        batches, _ = spec.order.batches(place, 1)
        spec.close()
        why_slow = "" if self._dataset is None else self._dataset.why_slow
        return explain(spec, batches, self._started_runtime(), self._workers.count, why_slow, self.dropped, self.errors)

    def close(self) -> None:
        """Stop the threads and workers, and free the cache and the batches ahead. A later iteration starts anew."""
        self._park(None)
        for reference in self._started:
            if started := reference():
                started.close()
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
        return self.__dict__ | {"_runtime": None, "_parked": None, "_started": []}

    def __repr__(self) -> str:
        return f"Loader({self.source}, [{', '.join(map(str, self.steps))}], batch_size={self.batch_size})"

    def _checked(self, order: Order) -> Order:
        if self._repeat is None and not self._options.is_sampled and not order.has_batches:
            raise ValueError(f"{order.size} samples leave this loader no batch of {order.batch_size} to repeat")
        return order

    def _follow_dataset(self) -> None:
        """Take up changes to another library's data set, such as a new transform, as a DataLoader would."""
        dataset: Dataset | None = self._dataset
        if dataset is not None:
            dataset.refresh()
            steps = dataset.steps_with(self._given_steps)
            if dataset.source is not self.source or not are_same(steps, self._steps):
                self._use(dataset.source, steps, self._given_steps)

    def _use(self, source: Source, steps: tuple[Step, ...], given: tuple[Any, ...]) -> None:
        """Make later iterations from these. One that is running keeps its own spec and runtime."""
        before = self._spec
        is_same = source is before.source
        grouper = self._grouper if is_same else Grouper(source, self._options, self.threads)
        order = before.order if is_same else self._options.order(source, self.seed, self._ranks)
        order = self._checked(grouper.order(order, steps))
        self._spec = self._options.spec_for_data_set(source, steps, order, self._dataset, given)
        self._grouper = grouper
        self._given_steps = given
        self._steps = steps
        self._park(None)
        device = self._runtime.device if self._runtime else None
        if not is_same:
            self._identity = None
            self._runtime = None
        elif self._runtime and first_device(self._spec, device) is not first_device(before, device):
            self._runtime = None  # its cache is in the memory of the other device
        elif self._runtime:
            self._runtime.renew_memory(self._spec)

    def _started_runtime(self) -> Runtime:
        if self._runtime is None or not self._runtime.is_running:
            self._runtime = self._resources.start(self._spec, owner=self)
        return self._runtime

    def _park(self, prefetcher: Prefetcher | None) -> None:
        """Keep a prefetcher for the next iteration, and stop the one that was kept before."""
        if self._parked:
            self._parked.stop()
        self._parked = prefetcher

    def _known_identity(self) -> Identity:
        if self._identity is None:
            order = self._spec.order
            self._identity = self._streaming.identity(order) if self._streaming else Identity(self._spec.source, order)
        return self._identity

    def _agree(self, moment: str, iteration: Iteration, place: Place) -> None:
        """Check that the other ranks are at the same place. One rank may take a look by itself."""
        if self._ranks.can_confer and not self._options.is_sampled and self._position.is_main(iteration):
            order = self._spec.order
            identity = self._known_identity()
            settings = order.settings | {"position": place.position}
            drawn = {"seed": order.seed, "pass": place.pass_number} if order.random else {}
            self._agreement.check(moment, settings | drawn | identity.facts | {"images": identity.probes(0, 0)})

    def _begun(self, spec: LoaderSpec, start: Progress) -> LoaderSpec:
        """The spec for one iteration. Its workers are new, so that they see users' objects as they are now."""
        spec = spec.begun(start.place, start.legs)
        self._started = [one for one in self._started if one()]
        if self._streaming:
            self._started.append(weakref.ref(spec.order))
        if spec.user_functions:
            spec = replace(spec, workers=self._workers.start(spec.user_functions))
            self._started.append(weakref.ref(spec.workers))
        return spec

    def _prefetcher_at(self, spec: LoaderSpec, place: Place) -> Prefetcher:
        runtime = self._started_runtime()
        parked = self._parked
        if parked and parked.runtime is runtime and parked.place == place and parked.spec is spec:
            self._parked = None
            return parked
        self._park(None)
        return Prefetcher(spec, runtime, place)

    def _batches(self) -> Iterator[Any]:
        """One iteration."""
        iteration = self._position.begin()
        lasting_spec = self._spec
        spec = lasting_spec
        prefetcher = None
        try:
            place = iteration.start.place
            spec = self._begun(spec, iteration.start)
            if spec.order.checksum(place) != iteration.start.checksum:
                raise ValueError(
                    "the sampler does not repeat the indices that it gave before the state was saved, so this epoch "
                    "cannot be resumed. Seed it as it was seeded then, or call set_epoch with the next epoch"
                )
            if not iteration.is_second_try:
                self._agree("start", iteration, place)
            if spec.order.settled(place) != place:  # this rank has nothing left in that pass
                self._position.advance(iteration, spec.order.settled(place))
            if self and not iteration.is_finished:
                prefetcher = self._prefetcher_at(spec, iteration.progress.place)
            while prefetcher:
                pass_number = prefetcher.place.pass_number
                delivery = [prefetcher.next()]  # popped, so that the caller alone decides how long it lives
                if delivery[0].replaced:
                    self._bad_samples.add(delivery[0].replaced, pass_number, spec.order)
                if delivery[0].dropped:
                    self.dropped += delivery[0].dropped
                place = prefetcher.place
                self._position.advance(iteration, place, spec.order.checksum(place), spec.order.legs(place))
                if place.pass_number > pass_number:
                    self._agree("end", iteration, place)
                if iteration.is_finished:  # not after the yield: callers that count batches never get there
                    if spec is lasting_spec:
                        self._park(prefetcher)
                    else:
                        prefetcher.stop()
                        spec.close()
                    prefetcher = None
                yield delivery.pop().batch
        finally:
            self._position.end(iteration)
            if prefetcher:
                prefetcher.stop()
            spec.close()


# Assigning to these would look as if it did something. A DataLoader's users know the last two.
_FIXED = {*inspect.signature(Loader).parameters, "dataset", "transform"} - {"steps"}
