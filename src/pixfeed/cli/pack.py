"""`pixfeed pack`: write a data set as a pack."""

from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import (
    decoding_options,
    open_source,
    ray_option,
    source_options,
    start_engine,
    threads_option,
    with_decoding,
)
from pixfeed.cli.progress import progress_bar
from pixfeed.errors import printable
from pixfeed.storage.urls import shown


@click.command()
@click.argument("source", type=click.Path())
@click.argument("out", type=click.Path(file_okay=False))
@click.option("--max-side", type=click.IntRange(1), help="Shrink larger images to this, and encode them again.")
@source_options
@decoding_options
@threads_option
@ray_option
def pack(
    source: str,
    out: str,
    max_side: int | None,
    options: dict[str, Any],
    decoding: dict[str, Any],
    threads: int | None,
    ray_address: str | None,
) -> None:
    """Write the data set at SOURCE to the new folder OUT, as Arrow shards with seek indexes."""
    data_set = with_decoding(open_source(source, options), decoding)
    engine = start_engine(ray_address)
    with progress_bar(total=len(data_set)) as bar:
        packed = pf.pack(
            data_set,
            out,
            max_side=max_side,
            engine=engine,
            threads=threads,
            progress=bar.update,
            storage_options=options.get("storage_options"),
        )
    click.echo(f"{packed} is in {printable(shown(out))}: {packed.stored_bytes / 1e6:,.1f} MB")
