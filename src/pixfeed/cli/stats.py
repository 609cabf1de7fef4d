"""`pixfeed stats`"""

import json
from typing import Any

import click
from tqdm import tqdm

import pixfeed as pf
from pixfeed.cli.options import (
    RECIPES,
    engine_for,
    open_source,
    ray_option,
    recipe_option,
    source_options,
    threads_option,
)


def _rounded(values: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:.4f}' for value in values)}{',' * (len(values) == 1)})"


@click.command()
@click.argument("path", type=click.Path())
@recipe_option
@source_options
@threads_option
@ray_option
@click.option("--json", "as_json", is_flag=True, help="Print every digit, as JSON.")
def stats(
    path: str, recipe: str | None, options: dict[str, Any], threads: int | None, ray_address: str | None, as_json: bool
) -> None:
    """Measure the channel means and standard deviations of the data set at PATH, on the 0 to 1 scale."""
    source = open_source(path, options, recipe)
    steps = [step for step in RECIPES[recipe]() if not isinstance(step, pf.Normalize)] if recipe else []
    with tqdm(total=len(source), unit=" images", leave=False, disable=None) as bar:
        found = pf.stats(source, steps, threads, engine=engine_for(ray_address), progress=bar.update)
    if as_json:
        click.echo(json.dumps({name: getattr(found, name) for name in ("count", "mean", "std", "mean_image_std")}))
        return
    click.echo(f"images          {found.count:,}")
    click.echo(f"mean            {_rounded(found.mean)}")
    click.echo(f"std             {_rounded(found.std)}  of all pixels pooled")
    click.echo(f"mean_image_std  {_rounded(found.mean_image_std)}  the average of each image's own")
    click.echo(f"\npf.Normalize(mean={_rounded(found.mean)}, std={_rounded(found.std)})")
