"""Time a loader as a training loop sees it, for `pixfeed bench` and `pixfeed demo`.

A loader here is ours or torch's, and its batches are (images, indices).
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import click
from tqdm import tqdm

import pixfeed as pf
from pixfeed.cli.progress import progress_bar


class _Timing(NamedTuple):
    """How much of a pass was taken, and how long that took."""

    batches: int
    images: int
    seconds: float


def _time_pass(loader: Any, bar: "tqdm[Any]", seconds: float, most_batches: int) -> _Timing:
    """Take the batches of one pass, but stop early after `seconds` or `most_batches`."""
    batches = 0
    images = 0
    start = time.perf_counter()
    for _, indices in loader:
        batches += 1
        images += len(indices)
        bar.update(len(indices))
        has_enough = batches == most_batches or time.perf_counter() - start > seconds
        if has_enough and batches < len(loader):  # after its last batch, a pass is left to end by itself
            break
    return _Timing(batches, images, time.perf_counter() - start)


def _batch_sizes_for_ever(loader: Any) -> Iterator[int]:
    """Yield the size of each batch, pass after pass."""
    while True:
        for _, indices in loader:
            yield len(indices)


def peer_rate(loader: Any, seconds: float) -> float:
    """Return the images a second of torch's DataLoader, timed for about `seconds` once its workers are running."""
    with progress_bar(title="torchvision") as bar:
        _time_pass(loader, bar, seconds / 3, len(loader))
        batch_sizes = _batch_sizes_for_ever(loader)
        next(batch_sizes)  # the wait for the first batch is not timed
        images = 0
        elapsed = 0.0
        start = time.perf_counter()
        while elapsed < seconds:
            images += next(batch_sizes)
            elapsed = time.perf_counter() - start
    return images / elapsed


def _later_passes_rate(loader: "pf.Loader", seconds: float, batches_seen: int) -> float:
    """Return the images a second over files that the loader has read before, timed for about `seconds`."""
    images = 0
    elapsed = 0.0
    with progress_bar(title="later passes") as bar:
        while elapsed < seconds:
            if batches_seen < len(loader):
                loader.set_epoch(0)  # the first pass was cut short, and only its order begins with those files
            timing = _time_pass(loader, bar, seconds, batches_seen)
            images += timing.images
            elapsed += timing.seconds
    return images / elapsed


def print_rate(title: str, rate: float, remark: str = "") -> None:
    """Print one line of the table of rates."""
    click.echo(f"{title:<14}{rate:>9,.0f} images/s{remark}")


def report_rates(source: pf.Source, steps: Sequence[pf.Step], seconds: float, **options: Any) -> "pf.Loader":
    """Print the rate of the first pass and of later ones, each timed for about `seconds`.

    The `options` are the Loader's. Returns that loader, for the caller to close.
    """
    options |= {"shuffle": True, "distributed": False, "seed": 0, "fields": ("image", "index")}
    click.echo("Loading the kernels; a new install compiles them first, which takes some seconds.", err=True)
    with pf.Loader(source, steps, cache=None, **options) as warm_up:
        warm_up.peek()

    loader = pf.Loader(source, steps, cache="index", **options)  # kept pixels would flatter a large data set
    with progress_bar(len(source), "first pass") as bar:
        first_pass = _time_pass(loader, bar, seconds, len(loader))
    print_rate("first pass", first_pass.images / first_pass.seconds)
    print_rate("later passes", _later_passes_rate(loader, seconds, first_pass.batches))
    return loader
