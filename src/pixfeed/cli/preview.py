"""`pixfeed preview`: save a picture of some samples, to see that a data set is read as it is meant to be."""

from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import RECIPES, decoding_options, open_source, recipe_option, source_options, with_decoding
from pixfeed.errors import printable

_LONGEST_SIDE = 320  # in pixels, of photos that go through no recipe


def _preview_steps(source: pf.Source, recipe: str | None) -> list[pf.Step]:
    """Return the recipe's steps. With none, photos are resized, so that a batch of huge ones takes little memory."""
    if recipe:
        return RECIPES[recipe]()
    if source.in_memory:
        return []
    return [pf.Resize(None, max_size=_LONGEST_SIDE)]


@click.command()
@click.argument("path", type=click.Path())
@recipe_option
@source_options
@decoding_options
@click.option("--count", type=click.IntRange(1, 1024), default=32, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("-o", "--out", type=click.Path(dir_okay=False), default="pixfeed-preview.png", show_default=True)
def preview(
    path: str, recipe: str | None, options: dict[str, Any], decoding: dict[str, Any], count: int, seed: int, out: str
) -> None:
    """Save a picture of random samples of the data set at PATH, with their class names and targets."""
    source = with_decoding(open_source(path, options, recipe), decoding)
    steps = _preview_steps(source, recipe)
    loader = pf.Loader(source, steps, batch_size=count, shuffle=True, seed=seed, ragged="list", distributed=False)
    with loader:
        pf.show(loader, out, count=count)
    click.echo(f"{source}: {min(count, len(source))} are in {printable(out)}")
