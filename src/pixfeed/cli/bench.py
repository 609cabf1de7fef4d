"""`pixfeed bench`: measure how fast a data set loads, with pixfeed and with torchvision."""

from importlib.util import find_spec
from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import decoding_options, open_source, source_options, threads_option, with_decoding
from pixfeed.cli.peer import torchvision_loader
from pixfeed.cli.timing import peer_rate, print_rate, report_rates
from pixfeed.errors import printable

_LARGEST_THUMBNAIL = 64  # pixels a side; arrays up to this size are augmented as CIFAR's are


def _training_steps(source: pf.Source, size: int) -> list[pf.Step]:
    """Return the usual training steps for images like the source's first: CIFAR's, or ImageNet's at `size`."""
    height, width, channels = source[0]["image"].shape
    crop: pf.Step
    if source.in_memory and max(height, width) <= _LARGEST_THUMBNAIL:
        crop = pf.RandomCrop((height, width), padding=4)
    else:
        crop = pf.RandomResizedCrop(size)
    return [crop, pf.RandomHorizontalFlip(), pf.Normalize(mean=(0.5,) * channels, std=(0.25,) * channels)]


def _report_torchvision(source: pf.Source, steps: list[pf.Step], batch_size: int, workers: int, seconds: float) -> None:
    """Print torchvision's rate for the same work, or why it has none."""
    try:
        rate = peer_rate(torchvision_loader(source, steps, batch_size, workers), seconds)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]  # a worker's error begins with its traceback
        click.echo(f"torchvision cannot read this: {printable(cause)}")
    else:
        print_rate("torchvision", rate, f", with {workers} DataLoader workers")


@click.command()
@click.argument("path", type=click.Path())
@click.option("--batch-size", type=click.IntRange(1), default=64, show_default=True)
@threads_option
@source_options
@decoding_options
@click.option("--size", type=click.IntRange(1), default=224, show_default=True, help="Of the crops from image files.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=3.0, show_default=True, help="Per figure.")
def bench(
    path: str,
    batch_size: int,
    threads: int | None,
    options: dict[str, Any],
    decoding: dict[str, Any],
    size: int,
    seconds: float,
) -> None:
    """Measure images/s on the data set at PATH with a standard training recipe, beside torchvision if it is there."""
    source = with_decoding(open_source(path, options), decoding)
    steps = _training_steps(source, size)
    with report_rates(source, steps, seconds, batch_size=batch_size, threads=threads) as loader:
        explanation = loader.explain()
    if find_spec("torchvision"):
        _report_torchvision(source, steps, batch_size, loader.threads, seconds)
    click.echo(f"\n{explanation}")
