"""`pixfeed stats`: print a data set's channel statistics, and the `Normalize` step that uses them."""

import json
from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import (
    RECIPES,
    decoding_options,
    open_source,
    ray_option,
    recipe_option,
    source_options,
    start_engine,
    threads_option,
    with_decoding,
)
from pixfeed.cli.progress import progress_bar


def _as_tuple_text(values: tuple[float, ...]) -> str:
    """Write values to four places, or more if they are small, as a tuple that can be pasted into Python."""
    numbers = ", ".join(f"{value:.4g}" if 0 < abs(value) < 0.1 else f"{value:.4f}" for value in values)
    return f"({numbers},)" if len(values) == 1 else f"({numbers})"


def _print_table(result: "pf.Stats") -> None:
    mean = _as_tuple_text(result.mean)
    std = _as_tuple_text(result.std)
    click.echo(f"images          {result.count:,}")
    click.echo(f"mean            {mean}")
    click.echo(f"std             {std}  of all pixels pooled")
    click.echo(f"mean_image_std  {_as_tuple_text(result.mean_image_std)}  the average of each image's own")
    click.echo(f"\npf.Normalize(mean={mean}, std={std})")


@click.command()
@click.argument("path", type=click.Path())
@recipe_option
@source_options
@decoding_options
@threads_option
@ray_option
@click.option("--json", "as_json", is_flag=True, help="Print every digit, as JSON.")
def stats(
    path: str,
    recipe: str | None,
    options: dict[str, Any],
    decoding: dict[str, Any],
    threads: int | None,
    ray_address: str | None,
    as_json: bool,
) -> None:
    """Measure the channel means and standard deviations of the data set at PATH, as Normalize takes them."""
    source = with_decoding(open_source(path, options, recipe), decoding)
    recipe_steps = RECIPES[recipe]() if recipe else []
    steps = [step for step in recipe_steps if not isinstance(step, pf.Normalize)]  # to measure what Normalize is given
    engine = start_engine(ray_address)
    with progress_bar(total=len(source)) as bar:
        result = pf.stats(source, steps, threads, engine=engine, progress=bar.update)
    if as_json:
        click.echo(json.dumps({name: getattr(result, name) for name in ("count", "mean", "std", "mean_image_std")}))
    else:
        _print_table(result)
