"""`pixfeed bench`"""

from importlib.util import find_spec
from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import open_source, source_options, threads_option
from pixfeed.cli.peer import torchvision_loader
from pixfeed.cli.timing import peer_rate, report_rates
from pixfeed.errors import printable

_SMALL = 64


def _recipe(source: pf.Source, size: int) -> list[pf.Step]:
    height, width, channels = source[0]["image"].shape
    normalize = pf.Normalize((0.5,) * channels, (0.25,) * channels)
    if source.in_memory and max(height, width) <= _SMALL:
        return [pf.RandomCrop((height, width), 4), pf.RandomHorizontalFlip(), normalize]
    return [pf.RandomResizedCrop(size), pf.RandomHorizontalFlip(), normalize]


@click.command()
@click.argument("path", type=click.Path())
@click.option("--batch-size", type=click.IntRange(1), default=64, show_default=True)
@threads_option
@source_options
@click.option("--size", type=click.IntRange(1), default=224, show_default=True, help="Of the crops from image files.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=3.0, show_default=True, help="Per figure.")
def bench(path: str, batch_size: int, threads: int | None, options: dict[str, Any], size: int, seconds: float) -> None:
    """Measure images/s on the data set at PATH with a standard training recipe, beside torchvision if it is there."""
    source = open_source(path, options)
    steps = _recipe(source, size)
    with report_rates(source, steps, seconds, batch_size=batch_size, threads=threads) as loader:
        explanation = loader.explain()
    if find_spec("torchvision"):
        try:
            rate = peer_rate(torchvision_loader(source, steps, batch_size, loader.threads), seconds)
            click.echo(f"torchvision   {rate:>9,.0f} images/s, with {loader.threads} DataLoader workers")
        except RuntimeError as error:
            click.echo(f"torchvision cannot read this: {printable(str(error).strip().splitlines()[-1])}")
    click.echo(f"\n{explanation}")
