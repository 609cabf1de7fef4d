"""`pixfeed bench`"""

from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import open_source, source_options, threads_option
from pixfeed.cli.timing import report_rates


@click.command()
@click.argument("path", type=click.Path())
@click.option("--batch-size", type=click.IntRange(1), default=64, show_default=True)
@threads_option
@source_options
@click.option("--size", type=click.IntRange(1), default=224, show_default=True, help="Of the crops from image files.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=3.0, show_default=True, help="Per figure.")
def bench(path: str, batch_size: int, threads: int | None, options: dict[str, Any], size: int, seconds: float) -> None:
    """Measure images/s on the data set at PATH, with its standard training recipe."""
    source = open_source(path, options)
    steps = pf.recipes.cifar() if isinstance(source, pf.Cifar) else pf.recipes.imagenet_train(size)
    with report_rates(source, steps, seconds, batch_size=batch_size, threads=threads) as loader:
        click.echo(f"\n{loader.explain()}")
