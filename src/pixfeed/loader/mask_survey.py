"""Decide once for a source what its masks are padded with."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample, SampleError
from pixfeed.fields.mask_fill import fill_for
from pixfeed.fields.rules import Rules
from pixfeed.runner.route import Route, steps_of
from pixfeed.runner.single import run_on_source
from pixfeed.sources.base import Source
from pixfeed.steps.barriers import Map, Mixing
from pixfeed.steps.base import Step

_LOOKED_AT = 64


class MaskSurvey:
    """Looks at masks from all over a source, when a fill is first needed.

    A `Map` may turn class numbers into a binary mask, or the reverse, so the masks after each one are surveyed anew.
    """

    def __init__(self, source: Source, steps: Sequence[Step], rules: Rules, exif: bool | None) -> None:
        self._source = source
        self._steps = [step for step in steps if not steps_of(Mixing, [step])]
        self._rules = replace(rules, mask_fill=0)
        self._exif = exif
        self._fills: dict[tuple[str, int], int] = {}

    def fill(self, name: str, maps_passed: int) -> int:
        if (name, maps_passed) not in self._fills:
            self._fills[name, maps_passed] = fill_for(self._masks(name, maps_passed))
        return self._fills[name, maps_passed]

    def _masks(self, name: str, maps_passed: int) -> Iterator[NDArray[Any]]:
        ends = [0, *(number + 1 for number, step in enumerate(self._steps) if isinstance(step, Map))]
        route = Route(self._steps[: ends[maps_passed]], self._rules, (name,), self._source.field_names)
        if route.rest:
            route.make_deferred()
        for index in np.unique(np.linspace(0, len(self._source) - 1, _LOOKED_AT).astype(np.int64)).tolist():
            with suppress(BadSample, SampleError, KeyError):  # a bad sample is reported when its turn comes
                yield run_on_source(self._source, index, route, self._exif)[name]
