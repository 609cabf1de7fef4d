"""Steps that stand for timm's resizes, pads and erasing. open_clip has copies of some of those."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import LARGEST, Erase, Images, Noise, Primitive, Rescale, Window
from pixfeed.steps.base import Step
from pixfeed.steps.crop import centre_window
from pixfeed.steps.draws import drawn_whole
from pixfeed.steps.options import Fill, border, colour, fill_values, whole_pair
from pixfeed.steps.rectangles import draw_patch, whole_pixels
from pixfeed.translation.forms import TENSOR_FORMS
from pixfeed.translation.pillow_steps import PILLOW

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


def padding_fill(fill: Any, form: str | None) -> Any:
    """Return the fill that torchvision's `pad` uses. For a PIL image it drops fractions."""
    return fill if form in TENSOR_FORMS or fill is None else np.trunc(fill).tolist()


@dataclass(frozen=True)
class ResizeKeepRatio(Step):
    """Resize to cover `size` if `longest` is 0, or to fit inside it if that is 1. Scale and shape may then be jittered.

    The factor drawn from `scale` is on the sides, or with `scale_is_area` it is the share of the area that `size` then
    shows. The one from `aspect` is on the width over the height and is log-uniform, or with `aspect_is_on_sides` it
    both widens and flattens the image and is uniform.
    """

    size: tuple[int, int]
    interpolation: str
    longest: float = 0.0
    scale_p: float = 0.0
    scale: tuple[float, float] = (0.85, 1.05)
    scale_is_area: bool = False
    aspect_p: float = 0.0
    aspect: tuple[float, float] = (0.9, 1.11)
    aspect_is_on_sides: bool = False

    conventions = PILLOW

    def __post_init__(self) -> None:
        self._check(size=whole_pair)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        ratios = images.height / self.size[0], images.width / self.size[1]
        ratio = np.maximum(*ratios) * self.longest + np.minimum(*ratios) * (1 - self.longest)
        scale = self._draw_scale(rng) if self.scale_p > 0 else 1.0
        stretch = self._draw_stretch(rng) if self.aspect_p > 0 else 1.0
        height = whole_pixels(np.rint(images.height * (scale / stretch) / ratio))
        width = whole_pixels(np.rint(images.width * (scale * stretch) / ratio))
        return [Rescale(height, width, self.interpolation)]

    def _draw_scale(self, rng: Rng) -> NDArray[np.float64]:
        scale = rng.between(*self.scale)
        return np.where(rng.chance(self.scale_p), scale**-0.5 if self.scale_is_area else scale, 1)

    def _draw_stretch(self, rng: Rng) -> NDArray[np.float64]:
        """Return the factor on the width, by which the height is divided too."""
        low, high = self.aspect
        if self.aspect_is_on_sides:
            stretch = rng.between(low, high)
        else:
            stretch = np.exp(rng.between(math.log(low), math.log(high)) / 2)
        return np.where(rng.chance(self.aspect_p), stretch, 1)


@dataclass(frozen=True)
class _ToSize(Step):
    """A step that may pad the image to a size."""

    size: tuple[int, int]
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check(size=whole_pair, fill=colour, padding_mode=border)


@dataclass(frozen=True)
class CenterCropOrPad(_ToSize):
    """`CenterCrop`, with a choice of border."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [centre_window(images, self.size, self.padding_mode, self.fill)]


@dataclass(frozen=True)
class RandomPad(_ToSize):
    """Pad each side that is shorter than `size`, with the image at a uniformly drawn place."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        height = np.maximum(images.height, self.size[0])
        width = np.maximum(images.width, self.size[1])
        top = -rng.up_to(height - images.height)
        left = -rng.up_to(width - images.width)
        return [Window(top, left, height, width, self.padding_mode, fill_values(self.fill))]


@dataclass(frozen=True)
class TimmRandomErasing(Step):
    """Erase some rectangles in some of the images. Their number is drawn from `count`, and they share out `scale`.

    With the `mode` "const" they get zeros, with "rand" a standard normal colour each, and with "pixel" such noise.
    `log_ratio` is the range of the logarithm of their height over their width.
    """

    p: float
    scale: tuple[float, float]
    log_ratio: tuple[float, float]
    mode: str
    count: tuple[int, int]

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if self.mode != "const" and images.dtype in LARGEST:
            raise images.error(f"it paints standard normal values, which {images.dtype} cannot hold. Normalize first")
        is_erased = rng.chance(self.p)
        counts = drawn_whole(rng, self.count)
        erasures: list[Primitive] = []
        for number in range(self.count[1]):
            patch, found = draw_patch(rng, images, self.scale, self.log_ratio, parts=np.maximum(counts, 1))
            where = is_erased & found & (number < counts)
            fill = self._draw_fill(rng, images)
            erasures.append(Erase(patch.top, patch.left, patch.height, patch.width, fill, where))
        return erasures

    def _draw_fill(self, rng: Rng, images: Images) -> tuple[float, ...] | NDArray[np.float64] | Noise:
        if self.mode == "pixel":
            return Noise(mean=0, sigma=1, key=rng.between(0, 1), clip=False)
        return rng.normals(images.channels) if self.mode == "rand" else (0,)
