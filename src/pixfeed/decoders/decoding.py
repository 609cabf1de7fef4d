"""The choices that decide which pixels a file gives. This module imports no Numba, since sources use it."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from PIL import ImageColor

from pixfeed.support.arguments import flag, one_of

PixelType: TypeAlias = tuple[int, str]  # the number of channels, and the name of their type
Colour: TypeAlias = tuple[int, int, int]
Background: TypeAlias = str | int | Colour | None

EIGHT_BIT_MODES = {"RGB": 3, "L": 1, "RGBA": 4}  # with their channels
MODES = (*EIGHT_BIT_MODES, "unchanged")
RGB: PixelType = (3, "uint8")


class _Default(str):
    """A keyword's default. Unlike the same word from the user, it gives way to what a source says."""


WHITE = _Default("white")


@dataclass(frozen=True)
class Decoding:
    """How files become pixels. Images that are pixels already are not affected.

    Attributes:
        exif: False to ignore orientation tags. None applies them too, and means that the user has not said.
        mode: One of MODES, or None for full depth and all bands, with grey as three channels.
        background: What transparent pixels are laid on, from 0 to 255; or None to drop alpha.
        truncated: Whether a file that ends early is an "error", or is to "keep" what there is.
        clips_deep_values: Whether deep grey is clipped at 255 to make 8 bits, as Pillow does it, and not scaled.
        keeps_indices: Whether "unchanged" gives a palette's indices and not its colours, and 1 for a set bit and not
            255. Masks want that.
        pixel_type: What all files must come as, once their source has decided. Until then each gives its own.
    """

    exif: bool | None = None
    mode: str | None = None
    background: Colour | None = (255, 255, 255)
    truncated: str = "error"
    clips_deep_values: bool = False
    keeps_indices: bool = False
    pixel_type: PixelType | None = None

    @property
    def applies_exif(self) -> bool:
        return self.exif is not False

    @property
    def is_eight_bit(self) -> bool:
        return self.mode in EIGHT_BIT_MODES

    @property
    def keeps_truncated(self) -> bool:
        return self.truncated == "keep"

    def with_options(self, exif: Any, mode: Any, background: Any, truncated: Any) -> "Decoding":
        """This, changed by those of a user's keywords that are not at their defaults. Raises for a bad one."""
        changes: dict[str, Any] = {}
        if exif is not None:
            changes["exif"] = flag("exif", exif)
        if one_of("mode", mode, (None, *MODES)) not in (None, self.mode):
            changes |= {"mode": mode, "pixel_type": None}
        if not isinstance(background, _Default):
            changes["background"] = _checked_colour(background)
        if one_of("truncated", truncated, ("error", "keep")) != "error":
            changes["truncated"] = truncated
        return replace(self, **changes) if changes else self


DEFAULT = Decoding()
AS_MASK = Decoding(mode="unchanged", keeps_indices=True)
AS_PILLOW = Decoding(exif=False, mode="RGB", background=None, clips_deep_values=True)  # `open(f).convert("RGB")`


def _checked_colour(colour: Any) -> Colour | None:
    """A background as red, green and blue. It is given as those, as a level of grey, or as a name that Pillow knows."""
    if colour is None:
        return None
    try:
        if isinstance(colour, str):
            colour = ImageColor.getrgb(colour)
        red, green, blue = colour if hasattr(colour, "__len__") else [colour] * 3
        if all(level in range(256) and not isinstance(level, bool) for level in (red, green, blue)):
            return int(red), int(green), int(blue)
    except (TypeError, ValueError):
        pass
    forms = 'a name such as "white", one or three whole numbers from 0 to 255, or None'
    raise ValueError(f"background must be {forms}, not {colour!r}")
