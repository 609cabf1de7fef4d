"""`pixfeed info`: say how a data set is understood, without reading its images."""

from collections.abc import Iterator
from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import source_options
from pixfeed.errors import printable
from pixfeed.sources.opening import open_every_split

_CLASSES_SHOWN = 8


def _classes(source: pf.Source) -> str:
    if not source.classes:
        return "none named"
    shown = ", ".join(f"{number} {name}" for number, name in enumerate(source.classes[:_CLASSES_SHOWN]))
    more = ", ..." if len(source.classes) > _CLASSES_SHOWN else ""
    return f"{len(source.classes):,}: {shown}{more}"


def _lines(split: str, source: pf.Source) -> Iterator[str]:
    yield f"{split or 'no splits'}: {len(source):,} samples"
    yield f"  format   {source.format_name or type(source).__name__}"
    yield f"  fields   {', '.join(('image', *source.field_names))}"
    yield f"  classes  {_classes(source)}"
    yield f"  first    {source.name(0)}"


@click.command()
@click.argument("path", type=click.Path())
@source_options
def info(path: str, options: dict[str, Any]) -> None:
    """Say how the data set at PATH is understood: its format, splits, samples, classes and fields."""
    missing: dict[str, str] = {}
    for split, source in open_every_split(path, missing.__setitem__, **options).items():
        click.echo("\n".join(map(printable, _lines(split, source))))
    for split, cause in missing.items():
        click.echo(printable(f"{split}: missing, since {cause}"))
