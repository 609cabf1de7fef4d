"""`pixfeed check`: read a whole data set, and print what is wrong with it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import click

import pixfeed as pf
from pixfeed.cli.options import decoding_options, source_options, threads_option, with_decoding
from pixfeed.cli.progress import progress_bar
from pixfeed.errors import printable
from pixfeed.sources.opening import open_every_split
from pixfeed.storage.urls import shown
from pixfeed.system.machine import usable_cores

_MOST_LISTED = 20  # classes of a split, or lines of a section
_CLASSES_AT_EACH_END = 5  # of a list that is too long, the largest and the smallest are shown


def _joined_counts(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts)


def _class_summary(counts: dict[str, int]) -> str:
    """Return the number of classes, and then their sizes from the largest down."""
    classes = sorted(counts.items(), key=lambda pair: pair[1], reverse=True)
    if len(classes) <= _MOST_LISTED:
        return f"{len(classes):,}; {_joined_counts(classes)}"
    largest = _joined_counts(classes[:_CLASSES_AT_EACH_END])
    smallest = _joined_counts(classes[-_CLASSES_AT_EACH_END:])
    return f"{len(classes):,}; {largest}, ... {smallest}"


def _split_summary(split: str, summary: dict[str, Any]) -> Iterator[str]:
    """Yield the lines that describe one split."""
    yield f"{split}: {summary['samples']:,} samples"
    if summary["sizes"]:
        sizes = []
        for name in ("smallest", "median", "largest"):
            height, width = summary["sizes"][name]
            sizes.append(f"{name} {height} x {width}")
        yield f"  sizes    {', '.join(sizes)}"
        yield f"  modes    {_joined_counts(summary['modes'].items())}"
    if summary["range"]:
        yield "  values   from {:g} to {:g}".format(*summary["range"])
    if summary["classes"]:
        yield f"  classes  {_class_summary(summary['classes'])}"


def _describe_sample(entry: dict[str, Any], with_split: bool) -> str:
    """Name one of the report's samples, and say what is wrong with it if the entry does."""
    place = f"sample {entry['index']}"
    if with_split:
        place += f" of {entry['split']}"
    description = f"{entry['name']} ({place})"
    if "cause" in entry:
        description += f": {entry['cause']}"
    return description


def _describe_duplicates(group: list[dict[str, Any]], with_split: bool) -> str:
    """Name the first and the last of a group of equal samples, and count the others."""
    description = f"{_describe_sample(group[0], with_split)} = {_describe_sample(group[-1], with_split)}"
    if len(group) > 2:
        description += f" = {len(group) - 2:,} more"
    return description


def _section(title: str, lines: list[str], most: int | None = _MOST_LISTED) -> Iterator[str]:
    """Yield a heading with the number of lines, and then the first `most` of them, or with None all."""
    yield f"{title}: {len(lines):,}"
    for line in lines[:most]:
        yield f"  {line}"
    if most is not None and len(lines) > most:
        yield f"  and {len(lines) - most:,} more, which --json lists"


def _report_lines(findings: dict[str, Any]) -> Iterator[str]:
    """Yield the report as text for a person to read."""
    for split, summary in findings["splits"].items():
        yield from _split_summary(split, summary)

    has_several_splits = len(findings["splits"]) > 1
    within_a_split = []
    across_splits = []
    for group in findings["duplicates"]:
        line = _describe_duplicates(group, has_several_splits)
        if group[0]["split"] == group[-1]["split"]:  # a group is in the order of the splits
            within_a_split.append(line)
        else:
            across_splits.append(line)
    yield from _section("duplicates within a split", within_a_split)
    if has_several_splits:
        yield from _section("duplicates across splits", across_splits)

    doubtful = [_describe_sample(entry, has_several_splits) for entry in findings["annotations"]]
    yield from _section("annotations that disagree with their images", doubtful)
    if findings["pixels"]:
        odd = [_describe_sample(entry, has_several_splits) for entry in findings["pixels"]]
        yield from _section("images that use little of their range, or differ from their source", odd)
    unreadable = [_describe_sample(entry, has_several_splits) for entry in findings["unreadable"]]
    yield from _section("unreadable", unreadable, most=None)
    yield from _section("problems with the whole", findings["problems"], most=None)


def _open_splits(paths: tuple[str, ...], options: dict[str, Any]) -> dict[str, pf.Source]:
    """Open every split at these paths. Each goes by its own name, after its path if that is needed to tell it apart."""
    splits = {}
    for path in paths:
        for name, source in open_every_split(path, **options).items():
            needs_path = not name or len(paths) > 1
            title = f"{shown(path)} {name}".strip() if needs_path else name
            splits[title] = source
    return splits


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path())
@source_options
@decoding_options
@threads_option
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def check(
    paths: tuple[str, ...], options: dict[str, Any], decoding: dict[str, Any], threads: int | None, as_json: bool
) -> None:
    """Read every sample of every split at PATHS, and report what is wrong. It exits with 1 if that is serious."""
    from pixfeed.tools.checking.report import report  # not at the top: it loads Numba, which --help does not need

    splits = {name: with_decoding(source, decoding) for name, source in _open_splits(paths, options).items()}
    with progress_bar(total=sum(map(len, splits.values()))) as bar:
        findings = report(splits, threads or usable_cores(), bar.update)
    if as_json:
        click.echo(json.dumps(findings))
    else:
        click.echo("\n".join(map(printable, _report_lines(findings))))
    if findings["unreadable"] or findings["problems"]:
        raise SystemExit(1)
