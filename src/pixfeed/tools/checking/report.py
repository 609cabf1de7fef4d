"""Gather the findings on every split into plain data."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pixfeed.sources.base import Source
from pixfeed.support.parallel import each
from pixfeed.tools.checking.examining import Findings, examine

_FILES_AT_ONCE, _ARRAYS_AT_ONCE, _COMMONEST = 64, 1024, 5


def _sizes(sizes: Counter[tuple[int, int]]) -> dict[str, Any]:
    if not sizes:
        return {}
    by_area = sorted(sizes, key=lambda size: size[0] * size[1])
    middle = np.cumsum([sizes[size] for size in by_area]).searchsorted(sizes.total() / 2)
    commonest = {f"{height} x {width}": count for (height, width), count in sizes.most_common(_COMMONEST)}
    return {"smallest": by_area[0], "median": by_area[middle], "largest": by_area[-1], "commonest": commonest}


def _classes(source: Source, labels: Counter[int]) -> dict[str, int]:
    counts, names = Counter(dict.fromkeys(source.classes if labels else (), 0)), dict(enumerate(source.classes))
    for label, count in sorted(labels.items()):
        counts[names.get(label, str(label))] += count
    return dict(counts)


def report(splits: Mapping[str, Source], threads: int, progress: Callable[[int], object]) -> dict[str, Any]:
    """`duplicates` lists groups of samples with the same bytes, within and across splits."""

    def named(split: str, index: int) -> dict[str, Any]:
        return {"split": split, "index": index, "name": splits[split].name(index)}

    result: dict[str, Any] = {"splits": {}, "unreadable": [], "annotations": []}
    firsts, repeats = dict[bytes, tuple[str, int]](), dict[bytes, list[tuple[str, int]]]()
    for split, source in splits.items():
        step, total = _ARRAYS_AT_ONCE if source.in_memory else _FILES_AT_ONCE, Findings()
        spans = [range(len(source))[first : first + step] for first in range(0, len(source), step)]
        for span, found in zip(spans, each("threads", threads, examine, source, spans), strict=True):
            for key, causes in (("unreadable", found.unreadable), ("annotations", found.doubtful)):
                result[key] += [named(split, index) | {"cause": cause} for index, cause in sorted(causes.items())]
            for index, digest in found.digests.items():
                if (first := firsts.setdefault(digest, (split, index))) != (split, index):
                    repeats.setdefault(digest, [first]).append((split, index))
            total.sizes.update(found.sizes)
            total.modes.update(found.modes)
            total.labels.update(found.labels)
            progress(len(span))
        result["splits"][split] = {
            "samples": len(source),
            "sizes": _sizes(total.sizes),
            "modes": dict(total.modes.most_common()),
            "classes": _classes(source, total.labels),
        }
    return result | {"duplicates": [[named(*place) for place in places] for places in repeats.values()]}
