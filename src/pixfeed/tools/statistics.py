"""Channel statistics of a data set."""

from __future__ import annotations

import copy
import math
import os
import sys
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import WHITE, Background
from pixfeed.errors import SampleError
from pixfeed.loader.loader import Loader
from pixfeed.plan.primitives import Images, Measure, Primitive
from pixfeed.sources.adopting import with_steps
from pixfeed.sources.base import Source
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.streams.held import Held
from pixfeed.sources.streams.stream import Stream
from pixfeed.steps.base import Step
from pixfeed.support.parallel import checked_engine, map_tasks
from pixfeed.tools.decoding_options import decoded_as, opened

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

_BATCH = 256
_TASK = 64 * _BATCH  # whole batches, so that every engine sums the same ones


@dataclass(frozen=True, repr=False)
class Stats:
    """Statistics per channel, on the 0 to 1 scale for integers and on their own for floats. NaN is left out.

    Add two to get those of both data sets.

    `std` pools all pixels, and is the one to normalise with. `mean_image_std` averages each image's own standard
    deviation, as the code behind some published constants did. `count` is the number of images.

    >>> black, white = (pf.stats(pf.Arrays(np.full((1, 2, 2), level, np.uint8))) for level in (0, 255))
    >>> (black + white).mean, (black + white).count
    ((0.5,), 2)
    """

    count: int
    pixels: int
    _values: tuple[int, ...]  # for each channel, how many are not NaN
    _images: tuple[int, ...]  # and how many images have any such
    # Rational numbers, so that the order in which parts are added changes nothing.
    _sums: tuple[Fraction, ...]
    _squares: tuple[Fraction, ...]
    _image_stds: tuple[Fraction, ...]

    @property
    def mean(self) -> tuple[float, ...]:
        return _averages(self._sums, self._values)

    @property
    def std(self) -> tuple[float, ...]:
        channels = zip(self._sums, self._squares, self._values, strict=True)
        spreads = [squares - total**2 / max(count, 1) for total, squares, count in channels]
        return tuple(map(math.sqrt, _averages(spreads, self._values)))

    @property
    def mean_image_std(self) -> tuple[float, ...]:
        return _averages(self._image_stds, self._images)

    def __add__(self, other: Stats) -> Stats:
        if len(self._sums) != len(other._sums):
            raise ValueError(f"cannot add statistics of {len(self._sums)} and of {len(other._sums)} channels")
        return Stats(
            self.count + other.count,
            self.pixels + other.pixels,
            tuple(map(add, self._values, other._values)),
            tuple(map(add, self._images, other._images)),
            tuple(map(add, self._sums, other._sums)),
            tuple(map(add, self._squares, other._squares)),
            tuple(map(add, self._image_stds, other._image_stds)),
        )

    def __repr__(self) -> str:
        return f"Stats(mean={self.mean}, std={self.std}, mean_image_std={self.mean_image_std}, count={self.count})"


def _averages(totals: Sequence[Fraction], counts: Sequence[int]) -> tuple[float, ...]:
    return tuple(float(total / count) if count else math.nan for total, count in zip(totals, counts, strict=True))


@dataclass(frozen=True)
class _Measure(Step):
    """Replace each image by its count, mean and sum of squared deviations."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Measure()]


def _pooled(measured: NDArray[np.float64]) -> Stats:
    """From (images, channels, 3): count, mean, and sum of squared deviations."""
    counts = measured[..., 0]
    means = measured[..., 1]
    deviations = np.maximum(measured[..., 2], 0)
    values = counts.sum(axis=0).astype(np.int64).tolist()
    mean = (counts * means).sum(axis=0) / np.maximum(values, 1)
    spread = (deviations + counts * (means - mean) ** 2).sum(axis=0)
    sums = []
    squares = []
    for channel, count in enumerate(values):
        sums.append(Fraction(mean[channel]) * count)
        squares.append(Fraction(spread[channel]) + Fraction(mean[channel]) ** 2 * count)
    image_stds = np.sqrt(deviations / np.maximum(counts - 1, 1)).sum(axis=0)
    return Stats(
        count=len(measured),
        pixels=int(counts.max(axis=1).sum()),
        _values=tuple(values),
        _images=tuple(np.count_nonzero(counts, axis=0).tolist()),
        _sums=tuple(sums),
        _squares=tuple(squares),
        _image_stds=tuple(map(Fraction, image_stds.tolist())),
    )


def stats(
    source: Source | Stream | str | os.PathLike[str] | Sized,
    steps: Any = (),
    threads: int | None = None,
    *,
    mode: str | None = None,
    background: Background = WHITE,
    truncated: str = "error",
    engine: str = "threads",
    progress: Callable[[int], object] | None = None,
    storage_options: StorageOptions = None,
) -> Stats:
    """The statistics of every pixel of every image, after `steps`.

    Args:
        source: A source, a `Stream`, a path for `pf.open`, or another library's data set.
        steps: A step or a list of them, such as the resize and crop that a model will see.
        threads: How many read images. By default, all the cores; or on Ray, one for each task.
        mode: What files give, as for `Loader`.
        background: What their transparent pixels are laid on, likewise.
        truncated: Whether a file that ends early is an "error", or is to "keep" what there is.
        engine: "threads"; or "ray", which shares the work out on a Ray cluster, with the same result.
        progress: A function that is told each batch's number of samples.
        storage_options: For a URL, the options of its fsspec file system, such as credentials.

    >>> pf.stats(pf.Arrays(np.array([[[0]], [[255]]], np.uint8)))
    Stats(mean=(0.5,), std=(0.5,), mean_image_std=(0.0,), count=2)
    """
    if isinstance(source, Stream) and checked_engine(engine) == "threads":
        stream = copy.copy(source)
        head, steps = with_steps(source.head, steps)
        stream.head = cast(Held, decoded_as(head, mode, background, truncated))
        return _measured(_Settings(stream, steps, threads, progress), range(sys.maxsize))
    source, steps = with_steps(opened(source, storage_options), steps)
    source = decoded_as(source, mode, background, truncated)
    everything = range(len(source))
    if checked_engine(engine) == "threads":
        return _measured(_Settings(source, steps, threads, progress), everything)
    spans = [everything[first : first + _TASK] for first in everything[::_TASK]]
    results = map_tasks(engine, 0, _measured, _Settings(source, steps, threads or 1, None), spans)
    parts = []
    for span, part in zip(spans, results, strict=True):
        parts.append(part)
        if progress:
            progress(len(span))
    return reduce(add, parts)


class _Settings(NamedTuple):
    """What every task shares."""

    source: Source | Stream
    steps: tuple[Step, ...]
    threads: int | None
    progress: Callable[[int], object] | None


def _measured(settings: _Settings, span: range) -> Stats:
    """The statistics of the samples at these indices, which start with a batch."""
    source = settings.source
    loader = Loader(
        source,
        [settings.steps, _Measure()],
        batch_size=_BATCH,
        seed=0,
        threads=settings.threads,
        distributed=False,
        fields=("image", "index"),
        cache=None,
    )
    total = None
    with loader:
        if span.start:
            loader.load_state_dict(loader.state_dict() | {"position": span.start})
        for _, (images, indices) in zip(span[::_BATCH], loader, strict=False):
            count = len(np.unique(indices))  # a sample may have several crops
            if isinstance(images, list):  # with an item for each view
                images = np.stack(images, axis=1)
            measured = images.reshape(-1, images.shape[-3], 3)
            is_finite = np.isfinite(measured).all(axis=(1, 2))
            if not is_finite.all():
                index = int(indices[is_finite.argmin() * len(indices) // len(measured)])
                raise SampleError(source.name(index), index, "it has pixels that are infinite")
            total = _pooled(measured) if total is None else total + _pooled(measured)
            if settings.progress:
                settings.progress(count)
    assert total is not None
    return total
