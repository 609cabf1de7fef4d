"""A traced data set, with items of any structure."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import AS_PILLOW
from pixfeed.decoders.locations import Stored
from pixfeed.for_torch.assembling import Whole
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.stand_ins import Recording, Touched
from pixfeed.sources.datasets.tracing import Trace, sendable
from pixfeed.sources.datasets.trials import Trials
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.support.global_generators import is_seeded_anew, sample_seed, seed_all


class TracedWholes(Source):
    """A traced data set's images, each with its whole item. One that has another pattern is made the slow way."""

    decoding = AS_PILLOW

    def __init__(self, dataset: Any, trials: Trials) -> None:
        super().__init__(len(dataset), {})
        assert trials.finding.traces
        self._dataset = dataset
        self._trials = trials
        self._example = next(iter(trials.finding.traces.values()))
        self.pattern = self._example.pattern
        self.in_memory = not trials.finding.has_files

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("item",)

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return {}

    @property
    def fetch_step(self) -> Fetch:
        return Fetch(self._fetch)

    def _fetch(self, index: int) -> dict[str, Any]:
        """An item that fails is made again from the same draws, or a rare random branch would become rarer still."""
        tracer = self._trials.tracer
        recording = Recording()
        with suppress(Touched, Exception):  # its own code will say whether that is an error
            trace = tracer.trace(index, recording=recording)
            if trace.pattern is None or (trace.pattern == self.pattern and not is_seeded_anew()):
                return self.sample_of(trace)
        if is_seeded_anew():  # then its transforms must draw from that seed
            recording.put_off_turns.clear()
        seed_all(sample_seed.value or 0)
        return self.sample_of(tracer.trace(index, recording=Recording(replaying=recording)))

    def sample_of(self, trace: Trace) -> dict[str, Any]:
        """Return a trace as a sample. A whole item gets another's image, so that the steps have one to work on."""
        image = self._example.image if trace.image is None else trace.image
        assert image is not None
        return {"image": sendable(image), "item": Whole(trace.item, has_slots=trace.image is not None)}

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        raise NotImplementedError("its images are fetched")

    def name(self, index: int) -> str:
        return f"{type(self._dataset).__name__}[{index}]"
