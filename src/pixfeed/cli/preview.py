"""`pixfeed preview`"""

from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import RECIPES, open_source, recipe_option, source_options
from pixfeed.errors import printable


@click.command()
@click.argument("path", type=click.Path())
@recipe_option
@source_options
@click.option("--count", type=click.IntRange(1, 1024), default=32, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("-o", "--out", type=click.Path(dir_okay=False), default="pixfeed-preview.png", show_default=True)
def preview(path: str, recipe: str | None, options: dict[str, Any], count: int, seed: int, out: str) -> None:
    """Save a picture of random samples of the data set at PATH, with their class names and targets."""
    source = open_source(path, options, recipe)
    # With no recipe, photos are shrunk by the loader, so that a batch of huge ones takes little memory.
    steps = RECIPES[recipe]() if recipe else [] if source.in_memory else [pf.Resize(None, max_size=320)]
    with pf.Loader(
        source, steps, batch_size=count, shuffle=True, seed=seed, ragged="list", distributed=False
    ) as loader:
        pf.show(loader, out, count=count)
    click.echo(f"{source}: {min(count, len(source))} are in {printable(out)}")
