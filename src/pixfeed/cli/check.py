"""`pixfeed check`"""

import json
from collections.abc import Iterator
from typing import Any

import click
from tqdm import tqdm

from pixfeed.cli.options import source_options, threads_option
from pixfeed.errors import printable
from pixfeed.sources.opening import open_every_split
from pixfeed.system.machine import usable_cores

_LISTED = 20


def _counts(counts: Any) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts)


def _summary(split: str, facts: dict[str, Any]) -> Iterator[str]:
    yield f"{split}: {facts['samples']:,} samples"
    if sizes := facts["sizes"]:
        yield "  sizes    " + ", ".join(
            "{} {} x {}".format(key, *sizes[key]) for key in ("smallest", "median", "largest")
        )
        yield f"  modes    {_counts(facts['modes'].items())}"
    if classes := sorted(facts["classes"].items(), key=lambda pair: -pair[1]):
        shown = _counts(classes) if len(classes) <= _LISTED else f"{_counts(classes[:5])}, ... {_counts(classes[-5:])}"
        yield f"  classes  {len(classes):,}; {shown}"


def _section(title: str, lines: list[str], most: int | None = _LISTED) -> Iterator[str]:
    yield f"{title}: {len(lines):,}"
    yield from (f"  {line}" for line in lines[:most])
    if most and len(lines) > most:
        yield f"  and {len(lines) - most:,} more, which --json lists"


def _lines(found: dict[str, Any]) -> Iterator[str]:
    def sample(entry: dict[str, Any]) -> str:
        split = f" of {entry['split']}" * (len(found["splits"]) > 1)
        return f"{entry['name']} (sample {entry['index']}{split})" + (f": {entry['cause']}" if "cause" in entry else "")

    for split, facts in found["splits"].items():
        yield from _summary(split, facts)
    for title, across in (("duplicates within a split", False), ("duplicates across splits", True)):
        groups = [group for group in found["duplicates"] if (group[0]["split"] != group[-1]["split"]) == across]
        lines = [f"{sample(g[0])} = {sample(g[-1])}" + f" = {len(g) - 2:,} more" * (len(g) > 2) for g in groups]
        yield from _section(title, lines) if len(found["splits"]) > across else ()
    yield from _section("annotations that disagree with their images", list(map(sample, found["annotations"])))
    yield from _section("unreadable", list(map(sample, found["unreadable"])), None)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path())
@source_options
@threads_option
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def check(paths: tuple[str, ...], options: dict[str, Any], threads: int | None, as_json: bool) -> None:
    """Read every sample of every split at PATHS, and report what is wrong. Exits with 1 if any is unreadable."""
    from pixfeed.tools.checking.report import report  # not at the top: it loads Numba, which --help does not need

    splits = {}
    for path in paths:
        for name, source in open_every_split(path, **options).items():
            splits[name if name and len(paths) == 1 else f"{path} {name}".strip()] = source
    with tqdm(total=sum(map(len, splits.values())), unit=" images", leave=False, disable=None) as bar:
        found = report(splits, threads or usable_cores(), bar.update)
    click.echo(json.dumps(found) if as_json else "\n".join(map(printable, _lines(found))))
    if found["unreadable"]:
        raise SystemExit(1)
