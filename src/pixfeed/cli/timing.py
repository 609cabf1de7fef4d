"""Time a loader as a training loop sees it."""

import time
from collections.abc import Sequence
from itertools import count
from typing import Any

import click
from tqdm import tqdm

import pixfeed as pf


def _time_pass(loader: Any, bar: "tqdm[Any]", seconds: float, most: int) -> tuple[int, int, float]:
    """Take up to `most` batches of one pass, stopping early after `seconds`. Returns batches, images and seconds."""
    batches = images = 0
    start = time.perf_counter()
    for _, indices in loader:
        batches, images = batches + 1, images + len(indices)
        bar.update(len(indices))
        if batches < len(loader) and (batches == most or time.perf_counter() - start > seconds):
            break
    return batches, images, time.perf_counter() - start


def peer_rate(loader: Any, seconds: float) -> float:
    """Of a loader of (images, indices), once its workers are running."""
    images, elapsed = 0, 0.0
    with tqdm(desc="torchvision", unit=" images", leave=False, disable=None) as bar:
        _time_pass(loader, bar, seconds / 3, len(loader))
        batches = (indices for _ in count() for _, indices in loader)
        next(batches)
        start = time.perf_counter()
        while elapsed < seconds:
            images, elapsed = images + len(next(batches)), time.perf_counter() - start
    return images / elapsed


def report_rates(source: pf.Source, steps: Sequence[pf.Step], seconds: float, **options: Any) -> "pf.Loader":
    """Print the rate of the first pass and of later ones, each timed for about `seconds`. Returns the loader."""
    options |= {"shuffle": True, "distributed": False, "seed": 0, "fields": ("image", "index")}
    click.echo("Loading the kernels; a new install compiles them first, which takes about 10 s.", err=True)
    with pf.Loader(source, steps, cache=None, **options) as warm_up:
        warm_up.peek()
    loader = pf.Loader(source, steps, **options)
    with tqdm(desc="first pass", total=len(source), unit=" images", leave=False, disable=None) as bar:
        batches, images, elapsed = _time_pass(loader, bar, seconds, len(loader))
    click.echo(f"first pass    {images / elapsed:>9,.0f} images/s")
    images, elapsed = 0, 0.0
    with tqdm(desc="later passes", unit=" images", leave=False, disable=None) as bar:
        while elapsed < seconds:
            if batches < len(loader):
                loader.set_epoch(0)  # only these files have been seen before
            _, more_images, more_time = _time_pass(loader, bar, seconds, batches)
            images, elapsed = images + more_images, elapsed + more_time
    click.echo(f"later passes  {images / elapsed:>9,.0f} images/s")
    return loader
