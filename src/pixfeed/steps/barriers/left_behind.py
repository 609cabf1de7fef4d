"""Notice when users' code moves a sample's pixels and leaves its targets behind."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.names import first_frame
from pixfeed.plan.scales import scale_of
from pixfeed.steps.barriers.outlines_left import OutlineSnapshot

if TYPE_CHECKING:
    from pixfeed.fields.kind import FieldKind


def lost_transform() -> NDArray[np.float64]:
    """Return the field `transform` of a sample whose pixels have moved in a way that is not known."""
    return np.full((3, 3), np.nan)


class Snapshot:
    """Enough of a sample to tell afterwards what a function has moved, even if it worked in place.

    Only a change of size and a plain mirror can be told from a change of colour.
    """

    def __init__(self, sample: Mapping[str, Any], kinds: Mapping[str, FieldKind]) -> None:
        self._image = first_frame(sample["image"])
        self._size = self._image.shape[:2]
        self._lines = _middle_lines(self._image)
        self._kinds = kinds
        self._outlines = OutlineSnapshot(sample, kinds)
        self._coordinates = {}
        self._raster_lines = {}
        self._raster_sizes = {}
        for name, value in sample.items():
            if (kinds[name].holds_coordinates or name == "transform") and np.size(value):
                self._coordinates[name] = np.array(value)
            picture = kinds[name].picture_of(value)
            if picture is not None:
                self._raster_lines[name] = _middle_lines(picture)
                self._raster_sizes[name] = picture.shape[:2]

    def check(self, result: dict[str, Any], asked_for: Collection[str], remedy: str) -> None:
        """Raise ValueError if the result's pixels have moved without its targets.

        Its `transform` and its outlines are given up instead, unless they were `asked_for`.
        """
        movement, stale = self._left_behind(result)
        if stale == ["transform"] and "transform" not in asked_for:
            result["transform"] = lost_transform()
        elif stale:
            names = " and ".join(map(repr, stale))
            raise ValueError(f"the function changed the image {movement}, and not {names}. {remedy}")
        is_only_padded = movement and self._is_only_padded(first_frame(result["image"]))
        self._outlines.settle(result, "" if is_only_padded else movement, asked_for)

    def _left_behind(self, result: Mapping[str, Any]) -> tuple[str, list[str]]:
        """How the image has moved, in words, and the targets that have not moved with it."""
        image = first_frame(result["image"])
        unchanged = [name for name, before in self._coordinates.items() if np.array_equal(result.get(name, ()), before)]
        if image.shape[:2] != self._size:
            sizes = "from {} x {} to {} x {}".format(*self._size, *image.shape[:2])
            rasters = [name for name in self._raster_sizes if self._would_pass_for_scaled(name, result)]
            return sizes, rasters if self._is_only_padded(image) else unchanged + rasters
        for axis, line in enumerate(_middle_lines(image)):
            if _is_mirrored(line, self._lines[axis]):
                coordinates = [name for name in unchanged if not self._is_symmetric(name, axis)]
                rasters = [name for name in self._raster_lines if self._is_unmirrored(name, result, axis)]
                return "into its mirror image", coordinates + rasters
        return "", []

    def _is_only_padded(self, image: NDArray[Any]) -> bool:
        """Whether the old image is in the new one's top left corner. A blank one shows nothing."""
        height, width = self._size
        return np.array_equal(image[:height, :width], self._image) and bool(np.ptp(self._image, axis=(0, 1)).any())

    def _would_pass_for_scaled(self, name: str, result: Mapping[str, Any]) -> bool:
        """Whether a raster has kept its size, at a whole scale of the new image's. Other sizes are refused later."""
        picture = self._kinds[name].picture_of(result[name]) if name in result else None
        if picture is None or not self._kinds[name].is_raster or picture.shape[:2] != self._raster_sizes[name]:
            return False
        return scale_of(picture.shape[:2], first_frame(result["image"]).shape[:2]) not in (None, 1)

    def _is_symmetric(self, name: str, axis: int) -> bool:
        return self._kinds[name].is_own_mirror_image(self._coordinates[name], axis, self._size[1 - axis])

    def _is_unmirrored(self, name: str, result: Mapping[str, Any], axis: int) -> bool:
        """Whether a raster is as it was, although a mirror would have changed it."""
        picture = self._kinds[name].picture_of(result[name]) if name in result else None
        if picture is None:
            return False
        return _is_mirrored(_middle_lines(picture)[axis], self._raster_lines[name][axis][::-1])


def _middle_lines(pixels: NDArray[Any]) -> list[NDArray[Any]]:
    """Copies of a row and a column: the lines along x and along y."""
    return [pixels[pixels.shape[0] // 2].copy(), pixels[:, pixels.shape[1] // 2].copy()]


def _is_mirrored(line: NDArray[Any], before: NDArray[Any]) -> bool:
    return np.array_equal(line, before[::-1]) and not np.array_equal(line, before)
