"""The user's own code, as a step."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixfeed.errors import FieldsAsked
from pixfeed.fields.given_clips import plain_image_or_clip
from pixfeed.fields.typed import as_typed
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.barriers.left_behind import Snapshot
from pixfeed.support.phases import Phases


@dataclass(frozen=True)
class Map(Barrier):
    """Call a function on each sample, on the loader's threads.

    Args:
        function: It is called as `function(sample, rng)`, and returns the sample to carry on with. The sample is a dict
            with an (H, W, C) "image", and `rng` is a NumPy generator that is seeded for this sample.

    >>> darken = pf.Map(lambda sample, rng: sample | {"image": sample["image"] // rng.integers(2, 3, dtype="uint8")})
    >>> pf.Pipeline(darken)(np.full((1, 2), 80, np.uint8)).ravel()
    array([40, 40], dtype=uint8)
    """

    function: Callable[[dict[str, Any], np.random.Generator], Any]

    reshapes = True
    runs_user_code = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"Map takes a function of a sample and a generator, not {self.function!r}")

    def run(self, batch: Batch) -> Phases[None]:
        generators = batch.rng.generators()
        samples = yield from batch.for_each(lambda row: self._call(batch, row, generators[row]), f"{batch.place}: ")
        listed = [name for name, column in batch.fields.items() if isinstance(column, list)]
        batch.schema = replace(batch.schema, maps_passed=batch.schema.maps_passed + 1)
        batch.take_samples(samples, listed)

    def _call(self, batch: Batch, row: int, rng: np.random.Generator) -> dict[str, Any]:
        """The function on one sample, with a check that its targets still fit its pixels."""
        sample = {}
        for name, column in batch.fields.items():
            value = column[row]
            sample[name] = value.item() if isinstance(value, np.generic) else value
        kinds = batch.schema.kinds(sample)
        has_targets = "transform" in sample or any(kind.follows_pixels for kind in kinds.values())
        before = Snapshot(sample, kinds) if has_targets else None
        channels = sample["image"].shape[-1]

        result = self.function(_PartialSample(sample, batch.withheld) if batch.withheld else sample, rng)
        if not isinstance(result, Mapping) or "image" not in result:
            raise TypeError(
                f"the function must return the sample, a dict with an 'image', and gave a {type(result).__name__}"
            )
        image = plain_image_or_clip(result["image"], channels=channels)
        result = {name: image if name == "image" else as_typed(value) for name, value in result.items()}

        if before and isinstance(image, np.ndarray):
            before.check(result, batch.asked_for, "Change those too, or move the pixels with a step")
        return result


class _PartialSample(dict[str, Any]):
    """A sample that lacks some fields, and notices when they are asked for."""

    def __init__(self, values: dict[str, Any], withheld: Collection[str]) -> None:
        super().__init__(values)
        self._withheld = withheld

    def __missing__(self, name: str) -> Any:
        raise FieldsAsked if name in self._withheld else KeyError(name)

    def __contains__(self, name: object) -> bool:
        is_there = super().__contains__(name)
        if name in self._withheld and not is_there:
            raise FieldsAsked
        return is_there

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name) if name in self else default

    def pop(self, name: str, *default: Any) -> Any:
        return super().pop(name) if name in self else super().pop(name, *default)
