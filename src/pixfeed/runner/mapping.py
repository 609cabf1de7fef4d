"""Call a `Map`'s function on one sample, and check that its targets still fit its pixels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.errors import FieldsAsked
from pixfeed.fields.rules import LAYERS, POINTS, Rules
from pixfeed.fields.typed import as_typed
from pixfeed.steps.barriers import Map

_COORDINATES = ("boxes", "keypoints", *POINTS)
_RASTERS = (*LAYERS, "instance_masks")


class _Sample(dict[str, Any]):
    """A sample that lacks some fields, and notices when they are asked for."""

    def __init__(self, values: dict[str, Any], deferred: Collection[str]) -> None:
        super().__init__(values)
        self._deferred = deferred

    def __missing__(self, name: str) -> Any:
        raise FieldsAsked if name in self._deferred else KeyError(name)

    def __contains__(self, name: object) -> bool:
        is_there = super().__contains__(name)
        if name in self._deferred and not is_there:
            raise FieldsAsked
        return is_there

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name) if name in self else default

    def pop(self, name: str, *default: Any) -> Any:
        return super().pop(name) if name in self else super().pop(name, *default)


class _Snapshot:
    """Enough of a sample to tell afterwards what a function has moved, even if it worked in place."""

    def __init__(self, sample: Mapping[str, Any], rules: Rules) -> None:
        self._image = sample["image"]
        self._size = self._image.shape[:2]
        self._lines = [line.copy() for line in _middle_lines(self._image)]
        self._kinds = {name: rules.kind(name) for name in sample}
        self._coordinates = {
            name: np.array(value)
            for name, value in sample.items()
            if (self._kinds[name] in _COORDINATES or name in ("person_center", "transform")) and np.size(value)
        }
        self._rasters = {
            name: [line.copy() for line in self._lines_of(name, value)]
            for name, value in sample.items()
            if self._kinds[name] in _RASTERS
        }

    def _lines_of(self, name: str, raster: Any) -> list[NDArray[Any]]:
        return _middle_lines(np.moveaxis(raster, 0, -1) if self._kinds[name] == "instance_masks" else raster)

    def left_behind(self, result: Mapping[str, Any]) -> tuple[str, list[str]]:
        """How the image has moved, in words, and the targets that have not moved with it.

        Only a change of size and a plain mirror can be told from a change of colour.
        """
        image = result["image"]
        unchanged = [name for name, before in self._coordinates.items() if np.array_equal(result.get(name, ()), before)]
        if image.shape[:2] != self._size:
            is_in_place = np.array_equal(image[: self._size[0], : self._size[1]], self._image)
            is_only_padded = is_in_place and np.ptp(self._image, axis=(0, 1)).any()  # a blank image shows nothing
            sizes = "from {} x {} to {} x {}".format(*self._size, *image.shape[:2])
            return sizes, [] if is_only_padded else unchanged  # rasters are refused for their size
        for axis, (now, before) in enumerate(zip(_middle_lines(image), self._lines, strict=True)):
            if _is_mirrored(now, before):
                stale = [name for name in unchanged if not self._is_centred(name, axis)]
                return "into its mirror image", stale + [n for n in self._rasters if self._is_stale(n, result, axis)]
        return "", []

    def _is_centred(self, name: str, axis: int) -> bool:
        """Whether they are boxes that a mirror leaves as they are. Axis 0 is x."""
        boxes = self._coordinates[name]
        return self._kinds[name] == "boxes" and np.allclose(boxes[:, axis] + boxes[:, axis + 2], self._size[1 - axis])

    def _is_stale(self, name: str, result: Mapping[str, Any], axis: int) -> bool:
        before = self._rasters[name][axis]
        return name in result and _is_mirrored(self._lines_of(name, result[name])[axis], before[::-1])


def _middle_lines(pixels: NDArray[Any]) -> list[NDArray[Any]]:
    """A row and a column."""
    return [pixels[pixels.shape[0] // 2], pixels[:, pixels.shape[1] // 2]]


def _is_mirrored(line: NDArray[Any], before: NDArray[Any]) -> bool:
    return np.array_equal(line, before[::-1]) and not np.array_equal(line, before)


@dataclass(frozen=True)
class MapCall:
    """A Map at work on one batch."""

    step: Map
    fields: Mapping[str, Any]  # a column for each
    generators: list[np.random.Generator]
    rules: Rules
    deferred: Collection[str]
    needs_transform: bool  # whether the user asked for that field, or only got it by default

    def __call__(self, row: int) -> dict[str, Any]:
        values = {name: column[row] for name, column in self.fields.items()}
        sample = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
        has_targets = "transform" in sample or any(self.rules.kind(name) != "plain" for name in sample)
        before = _Snapshot(sample, self.rules) if has_targets else None
        channels = sample["image"].shape[2]

        result = self.step.function(_Sample(sample, self.deferred) if self.deferred else sample, self.generators[row])
        if not isinstance(result, Mapping) or "image" not in result:
            raise TypeError(
                f"the function must return the sample, a dict with an 'image', and gave a {type(result).__name__}"
            )
        image = plain_image(result["image"], channels=channels)
        result = {name: image if name == "image" else as_typed(value) for name, value in result.items()}

        if before and isinstance(image, np.ndarray):
            movement, stale = before.left_behind(result)
            if stale == ["transform"] and not self.needs_transform:
                result["transform"] = np.full((3, 3), np.nan)  # the way back to the source is lost
            elif stale:
                names = " and ".join(map(repr, stale))
                remedy = "Change those too, or move the pixels with a step"
                raise ValueError(f"the function changed the image {movement}, and not {names}. {remedy}")
        return result
