"""Check every split of a data set, and gather the findings into the plain data that `pixfeed check --json` prints."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from pixfeed.sources.base import Source
from pixfeed.support.parallel import map_tasks
from pixfeed.tools.checking.examining import Findings, examine

Place: TypeAlias = tuple[str, int]  # a sample's split, and its index there

# The samples that one task examines.
_FILES_AT_ONCE = 64
_ARRAYS_AT_ONCE = 1024

_SIZES_LISTED = 5


class _Duplicates:
    """Finds the samples that have the same bytes, by their digests."""

    def __init__(self) -> None:
        self._first_seen: dict[bytes, Place] = {}
        self.groups: dict[bytes, list[Place]] = {}  # only for the digests that were seen again

    def add(self, digest: bytes, place: Place) -> None:
        first = self._first_seen.setdefault(digest, place)
        if first != place:
            self.groups.setdefault(digest, [first]).append(place)


def _size_summary(sizes: Counter[tuple[int, int]]) -> dict[str, Any]:
    """From the number of images of each (height, width), return the extremes, the median and the commonest."""
    if not sizes:
        return {}
    by_area = sorted(sizes, key=lambda size: size[0] * size[1])
    images_up_to = np.cumsum([sizes[size] for size in by_area])
    middle = images_up_to.searchsorted(sizes.total() / 2)
    commonest = {f"{height} x {width}": count for (height, width), count in sizes.most_common(_SIZES_LISTED)}
    return {"smallest": by_area[0], "median": by_area[middle], "largest": by_area[-1], "commonest": commonest}


def _class_counts(source: Source, labels: Counter[int]) -> dict[str, int]:
    """Return how often each class occurs, by its name. A label that has no name goes by its number."""
    if not labels:
        return {}
    names = dict(enumerate(source.classes))
    counts = dict.fromkeys(source.classes, 0)  # so that a class with no samples shows
    for label, count in sorted(labels.items()):
        name = names.get(label, str(label))
        counts[name] = counts.get(name, 0) + count
    return counts


def _label_problems(splits: Mapping[str, Source], summaries: Mapping[str, Any]) -> list[str]:
    """Return what is wrong with the labels as a whole: a split with one class, and a name with two numbers."""
    problems = []
    for split, summary in summaries.items():
        used = [name for name, count in summary["classes"].items() if count]
        if len(used) == 1 and summary["samples"] > 1 and "label" in splits[split].field_names:
            problems.append(f"every sample of {split} has the one class {used[0]}")
    for (split, source), (other_split, other) in combinations(splits.items(), 2):
        other_numbers = {name: number for number, name in enumerate(other.classes)}
        for number, name in enumerate(source.classes):
            if other_numbers.get(name, number) != number:
                problems.append(f"the class {name} is {number} in {split}, and {other_numbers[name]} in {other_split}")
                break
    return problems


def _overlaps(groups: Iterable[list[Place]]) -> list[str]:
    """Return how many images each two splits share."""
    shared: Counter[tuple[str, str]] = Counter()
    for places in groups:
        shared.update(combinations(dict.fromkeys(split for split, _ in places), 2))
    return [f"{first} and {second} share {count:,} of their images" for (first, second), count in shared.items()]


def _spans(source: Source) -> list[range]:
    """Divide a source's indices among tasks."""
    length = _ARRAYS_AT_ONCE if source.in_memory else _FILES_AT_ONCE
    return [range(first, min(first + length, len(source))) for first in range(0, len(source), length)]


def report(splits: Mapping[str, Source], threads: int, progress: Callable[[int], object]) -> dict[str, Any]:
    """Read every sample of the `splits`, and return what was found. `progress` is told each number of samples done.

    `splits` summarises each one. `unreadable` lists the samples that a loader would refuse, and `annotations` those
    that it would mend or pass on. `duplicates` lists groups of samples with the same bytes, within and across splits.
    `pixels` lists images that use little of their range, or whose type is not their source's.
    `problems` says in words what is wrong with the data set as a whole.
    """

    def entry(split: str, index: int) -> dict[str, Any]:
        return {"split": split, "index": index, "name": splits[split].name(index)}

    def entries_with_causes(split: str, causes: Mapping[int, str]) -> list[dict[str, Any]]:
        return [entry(split, index) | {"cause": cause} for index, cause in sorted(causes.items())]

    summaries = {}
    unreadable = []
    annotations = []
    pixels = []
    problems = []
    duplicates = _Duplicates()
    for split, source in splits.items():
        totals = Findings()
        spans = _spans(source)
        for span, findings in zip(spans, map_tasks("threads", threads, examine, source, spans), strict=True):
            unreadable += entries_with_causes(split, findings.unreadable)
            annotations += entries_with_causes(split, findings.doubtful)
            pixels += entries_with_causes(split, findings.odd_pixels)
            totals.widen_range(findings.lowest, findings.highest)
            for index, digest in findings.digests.items():
                duplicates.add(digest, (split, index))
            totals.sizes.update(findings.sizes)
            totals.modes.update(findings.modes)
            totals.labels.update(findings.labels)
            totals.beyond_classes += findings.beyond_classes
            progress(len(span))
        if totals.beyond_classes:
            problems.append(f"{totals.beyond_classes:,} samples of {split} have a label or mask value of no class")
        summaries[split] = {
            "samples": len(source),
            "sizes": _size_summary(totals.sizes),
            "modes": dict(totals.modes.most_common()),
            "range": [totals.lowest, totals.highest] if totals.lowest <= totals.highest else None,
            "classes": _class_counts(source, totals.labels),
        }

    groups = [[entry(split, index) for split, index in places] for places in duplicates.groups.values()]
    problems += _label_problems(splits, summaries) + _overlaps(duplicates.groups.values())
    return {
        "splits": summaries,
        "unreadable": unreadable,
        "annotations": annotations,
        "pixels": pixels,
        "duplicates": groups,
        "problems": problems,
    }
