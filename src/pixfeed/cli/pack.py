"""`pixfeed pack`"""

from typing import Any

import click
from tqdm import tqdm

import pixfeed as pf
from pixfeed.cli.options import engine_for, open_source, ray_option, source_options, threads_option
from pixfeed.errors import printable


@click.command()
@click.argument("source", type=click.Path())
@click.argument("out", type=click.Path(file_okay=False))
@click.option("--max-side", type=click.IntRange(1), help="Shrink larger images to this, and encode them again.")
@source_options
@threads_option
@ray_option
def pack(
    source: str, out: str, max_side: int | None, options: dict[str, Any], threads: int | None, ray_address: str | None
) -> None:
    """Write the data set at SOURCE to the new folder OUT, as Arrow shards with seek indexes."""
    opened = open_source(source, options)
    with tqdm(total=len(opened), unit=" images", leave=False, disable=None) as bar:
        made = pf.pack(
            opened, out, max_side=max_side, engine=engine_for(ray_address), threads=threads, progress=bar.update
        )
    click.echo(
        f"{made} is in {printable(out)}: {sum(file.stat().st_size for file in made.path.iterdir()) / 1e6:,.1f} MB"
    )
