"""Turn a mask's pixels into class numbers: as they are stored, as foreground and background, or by a table.

The loader's workers run this, so every pass over the pixels is a call of NumPy or Pillow.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from pixfeed.errors import printable
from pixfeed.support.fork_safety import cached_property

# Takes a mask's image and whether its format is lossy, and gives its (H, W) class numbers. Raises ValueError.
Numbering: TypeAlias = Callable[[Image.Image, bool], NDArray[Any]]
Colour: TypeAlias = tuple[int, int, int]

_WHITE = 255
_WITH_ALPHA = ("LA", "RGBA")
_NOISE = 32  # JPEG moves single values further than this, but never all those of a patch
_COLOUR_NOISE = 64  # it keeps colours less well
_PATCH = 4  # the side of the smallest square that counts as a region, and not as a blurred edge
_FEWEST_BLURRED_VALUES = 8
_COARSE_BITS = 5  # of each channel, in the table of nearest colours


def numbering_for(values: str | Mapping[Any, int] | None) -> Numbering:
    """The numbering that a source's `values` asks for."""
    if values is None:
        return as_stored
    if isinstance(values, str) and values == "binary":
        return as_binary
    if not isinstance(values, Mapping) or not values:
        expected = '"binary", or a mapping from values or colours to class numbers'
        raise ValueError(printable(f"values must be {expected}, not {values!r}"))
    numbers = {}
    for key, number in values.items():
        if not _is_whole(number):
            raise ValueError(printable(f"values maps {key!r} to {number!r}, which is not a class number"))
        numbers[key] = int(number)
    if all(map(_is_whole, numbers)):
        return ValueTable({int(key): number for key, number in numbers.items()})
    return ColourTable({colour_of(key): number for key, number in numbers.items()})


def as_stored(image: Image.Image, is_lossy: bool) -> NDArray[Any]:
    """A palette image's indices, or a grey one's values. A black and white JPEG has only 0 and 255, as it was drawn."""
    values = _one_plane(image, is_lossy)
    if not is_lossy:
        return values
    _refuse_faint(values)
    if _has_greys(values):
        raise ValueError(
            'it is a JPEG with greys, and JPEG does not keep exact values. Give values="binary", or the class of '
            "each grey that was drawn, as in values={0: 0, 128: 1, 255: 2}"
        )
    return (values > _WHITE // 2).view(np.uint8) * np.uint8(_WHITE)


def as_binary(image: Image.Image, is_lossy: bool) -> NDArray[Any]:
    """1 where something is drawn, and 0 elsewhere. A blurred edge is cut half way."""
    if image.mode == "P":
        image = _without_grey_palette(image)
    values = _pixels(image)
    if values.ndim == 3:
        values = _strength(image, values)
    if is_lossy:
        _refuse_faint(values)
    is_soft = is_lossy or values.dtype.kind == "f" or (image.mode != "P" and _is_blurred(values))
    return (values > (values.max() / 2 if is_soft else 0)).view(np.uint8)


class ValueTable:
    """Numbers a mask by its palette indices or grey values. In a JPEG, each grey counts as the nearest one listed."""

    def __init__(self, numbers: Mapping[int, int]) -> None:
        self._keys = np.array(sorted(numbers))
        self._numbers = _narrowest([numbers[key] for key in sorted(numbers)])
        self.dtype = self._numbers.dtype.name
        distances = abs(np.arange(_WHITE + 1)[:, None] - self._keys[self._keys <= _WHITE + _NOISE])
        self._distance_of_byte = distances.min(1, initial=_WHITE).astype(np.uint8)
        self._number_of_byte = self._numbers[distances.argmin(1)] if distances.size else self._numbers[:1]

    def __call__(self, image: Image.Image, is_lossy: bool) -> NDArray[Any]:
        if image.mode == "1" and 1 not in self._keys:
            image = image.convert("L")
        values = _one_plane(image, is_lossy)
        if values.dtype != np.uint8:
            places = self._keys.searchsorted(values).clip(max=len(self._keys) - 1)
            _refuse_unlisted(values, self._keys.take(places) != values)
            return self._numbers.take(places)
        indices = values.astype(np.intp)
        distances = self._distance_of_byte.take(indices)
        _refuse_unlisted(values, _regions(distances > _NOISE) if is_lossy else distances)
        return self._number_of_byte.take(indices)


class ColourTable:
    """Numbers a mask by the colours that it shows. Transparent pixels are black. In a JPEG, the nearest one counts."""

    def __init__(self, numbers: Mapping[Colour, int]) -> None:
        self._colours: NDArray[Any] = np.array(list(numbers), np.int32)
        self._numbers: NDArray[Any] = _narrowest([0, *numbers.values()])  # by a colour's place, from 1
        self.dtype = self._numbers.dtype.name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_places", "_nearest")}

    @cached_property
    def _places(self) -> NDArray[Any]:
        """The place of every possible colour. Only the few pages that are written take memory."""
        places = np.zeros(1 << 24, np.min_scalar_type(len(self._colours)))
        places[self._colours @ [1, 1 << 8, 1 << 16]] = np.arange(1, len(self._colours) + 1)
        return places

    @cached_property
    def _nearest(self) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """For each cell of a coarse grid of colours, the nearest listed one's place, and whether even that is far."""
        step = 256 >> _COARSE_BITS
        centres = np.moveaxis(np.indices((1 << _COARSE_BITS,) * 3, np.int32), 0, -1) * step + step // 2
        distances = np.stack([((centres - colour) ** 2).sum(-1) for colour in self._colours])
        return distances.argmin(0) + 1, distances.min(0) > _COLOUR_NOISE**2

    def __call__(self, image: Image.Image, is_lossy: bool) -> NDArray[Any]:
        pixels = np.asarray(image.convert("RGBA"))
        places = self._nearest_places(pixels[..., :3]) if is_lossy else self._exact_places(image, pixels)
        return self._numbers.take(places)

    def _nearest_places(self, colours: NDArray[np.uint8]) -> NDArray[np.intp]:
        places, is_far = self._nearest
        cells = tuple(np.moveaxis(colours >> (8 - _COARSE_BITS), -1, 0))
        _refuse_unlisted(colours, _regions(is_far[cells]))
        return np.asarray(places[cells])

    def _exact_places(self, image: Image.Image, pixels: NDArray[np.uint8]) -> NDArray[np.intp]:
        codes: NDArray[np.uint32] = pixels.view("<u4")[..., 0] & 0xFFFFFF
        if image.has_transparency_data and _is_cut_out(image, pixels):
            codes *= pixels[..., 3] > 0
        places = self._places.take(codes)
        _refuse_unlisted(codes[..., None].view(np.uint8)[..., :3], places == 0)
        return places


class InAlpha:
    """Numbers the masks of a set that is drawn in alpha. There, one that is opaque all over is drawn all over."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering

    def __call__(self, image: Image.Image, is_lossy: bool) -> NDArray[Any]:
        is_plain = image.mode in _WITH_ALPHA and image.getcolors(1) is not None
        return self._numbering(image.getchannel("A") if is_plain else image, is_lossy)


def numbering_of_set(numbering: Numbering, masks: Iterable[Image.Image]) -> Numbering:
    """The numbering for a whole set, given its first masks. They are read until one shows how the set is drawn.

    A mask of one opaque colour cannot show that itself: a black one is empty if the set is drawn in its colours, and
    full if it is drawn in alpha.
    """
    if isinstance(numbering, ColourTable):
        return numbering

    has_clear_mask = False
    for image in masks:
        if image.mode not in _WITH_ALPHA:
            if image.getbbox():
                return numbering
            continue  # empty masks are often made apart from the others
        values = _pixels(image)
        if image.getcolors(1) is None:
            return InAlpha(numbering) if _is_drawn_in_alpha(image, values) else numbering
        has_clear_mask = has_clear_mask or values[0, 0, -1] < _WHITE
    return InAlpha(numbering) if has_clear_mask else numbering


def _is_whole(value: Any) -> bool:
    try:
        operator.index(value)
    except TypeError:
        return False
    return True


def colour_of(key: Any) -> Colour:
    """A key of `values` as red, green and blue. It may also be a grey value, or text such as "#ff8000"."""
    with suppress(TypeError, ValueError):
        channels = ImageColor.getrgb(key) if isinstance(key, str) else (key,) * 3 if _is_whole(key) else key
        red, green, blue = bytes(list(channels))
        return red, green, blue
    expected = 'a whole number, or a colour such as (255, 128, 0) or "#ff8000"'
    raise ValueError(printable(f"values has the key {key!r}; expected {expected}"))


def _narrowest(numbers: list[int]) -> NDArray[Any]:
    """Class numbers as uint8 if they fit, and otherwise as int32."""
    return np.array(numbers, np.uint8 if min(numbers) >= 0 and max(numbers) <= _WHITE else np.int32)


def _pixels(image: Image.Image) -> NDArray[Any]:
    values = np.asarray(image)
    return (values.view(np.uint8) > 0).view(np.uint8) if image.mode == "1" else values


def _colour_planes(values: NDArray[Any]) -> list[NDArray[Any]]:
    """The planes of an image with several channels, without its alpha."""
    return [values[..., channel] for channel in range(1 if values.shape[2] == 2 else 3)]


def _brightest(values: NDArray[Any]) -> NDArray[Any]:
    brightest, *others = _colour_planes(values)
    for plane in others:
        brightest = np.maximum(brightest, plane)
    return brightest


def _one_plane(image: Image.Image, is_lossy: bool) -> NDArray[Any]:
    """The (H, W) values of a mask. Of several channels, either the colours are grey or it is drawn in alpha."""
    values = _pixels(image)
    if values.ndim == 2:
        return values
    if _is_drawn_in_alpha(image, values):
        return values[..., -1]
    grey, *others = _colour_planes(values)
    for plane in others:
        differs = _regions(abs(plane.astype(np.int16) - grey) > _NOISE) if is_lossy else plane != grey
        if differs.any():
            raise ValueError(
                "it is coloured, and which colour is which class is unknown. Say so, as in "
                'values={(0, 0, 0): 0, (255, 0, 0): 1}, or give values="binary" if there is one class'
            )
    return grey


def _is_drawn_in_alpha(image: Image.Image, values: NDArray[Any]) -> bool:
    """Whether only its alpha can hold a mask's classes: it has one colour throughout, or all that shows is black."""
    if image.mode not in _WITH_ALPHA:
        return False
    alpha = values[..., -1]
    if alpha.min() == _WHITE:
        return False
    if all(plane.min() == plane.max() for plane in _colour_planes(values)):
        return True
    return bool(alpha.any()) and not (_brightest(values) * (alpha > 0)).any()


def _is_cut_out(image: Image.Image, values: NDArray[Any]) -> bool:
    """Whether what is drawn in an image with several channels is just what is not transparent."""
    if not image.has_transparency_data or values.shape[2] == 3:
        return False
    alpha = values[..., -1]
    return _is_drawn_in_alpha(image, values) or bool(alpha.min() == 0 and alpha.any())


def _strength(image: Image.Image, values: NDArray[Any]) -> NDArray[Any]:
    """How strongly each pixel of an image with several channels is drawn: its alpha, or else its brightness."""
    brightest = _brightest(values)
    if not _is_cut_out(image, values):
        return brightest
    alpha = values[..., -1]
    shown = np.flatnonzero(np.bincount(brightest[alpha > 0]))
    is_black_and_white = shown.tolist() == [0, _WHITE]  # then only a margin is transparent
    return brightest * (alpha > 0) if is_black_and_white else alpha


def _without_grey_palette(image: Image.Image) -> Image.Image:
    """A palette image as greys, if it shows black and white: programs that shrink files put those in any order."""
    grey = image.convert("RGBA").convert("L")
    shown = {value for _, value in grey.getcolors() or ()}
    is_black_and_white = shown <= {0, _WHITE} and len(shown) == len(image.getcolors() or ())
    return grey if is_black_and_white else image


def _regions(is_marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The marked pixels that are the top left corners of wholly marked patches."""
    corners = np.zeros_like(is_marked)
    height, width = (side - side % _PATCH for side in is_marked.shape)
    patches = corners[:height:_PATCH, :width:_PATCH]
    patches[:] = True
    for row, column in np.ndindex(_PATCH, _PATCH):
        patches &= is_marked[row:height:_PATCH, column:width:_PATCH]
    return corners


def _has_greys(values: NDArray[Any]) -> bool:
    """Whether some region is neither black nor white."""
    return bool(_regions((values > _NOISE) & (values < _WHITE - _NOISE)).any())


def _is_blurred(values: NDArray[Any]) -> bool:
    """Whether a mask is black and white with soft edges, as after it was resized or was once a JPEG."""
    if values.dtype != np.uint8 or values.max() != _WHITE:
        return False
    between = values[(values > 0) & (values < _WHITE)]
    distinct = np.flatnonzero(np.bincount(between))
    if len(distinct) < _FEWEST_BLURRED_VALUES or distinct[-1] <= _WHITE // 2:
        return False
    inner = values[1:, 1:]
    is_flat = (inner == values[:-1, 1:]) & (inner == values[1:, :-1])
    return not _has_greys(inner * is_flat)  # flat greys are classes


def _refuse_faint(values: NDArray[Any]) -> None:
    """Refuse a JPEG of small class numbers, which cannot be told from its noise."""
    if 0 < values.max() <= _NOISE:
        raise ValueError(
            f"it is a JPEG with values up to {values.max()}, and JPEG does not keep class numbers. Save the masks as "
            "PNG, or list the numbers to round to, as in values={0: 0, 1: 1}"
        )


def _refuse_unlisted(values: NDArray[Any], is_unlisted: NDArray[Any]) -> None:
    if is_unlisted.any():
        row, column = np.unravel_index(is_unlisted.argmax(), is_unlisted.shape)
        found = values[row, column].tolist()
        shown = f"the colour {tuple(found)}" if values.ndim == 3 else f"the value {found}"
        remedy = "Give values= with a class number for it, or 255 to ignore it"
        raise ValueError(f"it has {shown} at row {row}, column {column}, which has no class. {remedy}")
