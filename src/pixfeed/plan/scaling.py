"""Make a second picture go through an image's primitives, although it is larger, smaller or turned.

Steps speak in the image's pixels. A picture at a whole multiple of its size takes every primitive multiplied. One at a
fraction, such as a quarter, can follow exactly only if the image's windows and sizes are multiples of four. So those
are kept on a *grid*.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import Rows
from pixfeed.plan.draft import ALL, OWN_CONVENTIONS, Draft
from pixfeed.plan.primitives import (
    GAUSSIAN,
    Average,
    BoxBlur,
    Conventions,
    Displace,
    Erase,
    Filter,
    Flip,
    Geometry,
    Holes,
    Images,
    Median,
    Mixture,
    PerRow,
    Primitive,
    Repeat,
    Rescale,
    Warp,
    Window,
)
from pixfeed.plan.scales import grid_for, times
from pixfeed.plan.table import Plan

_FIRST_SIDEWAYS = 5  # among EXIF's orientations
_MIRRORS_X = (2, 3, 6, 7)  # the orientations that do, once a sideways picture is transposed
_MIRRORS_Y = (3, 4, 7, 8)

_Padding: TypeAlias = Window | Warp | Displace  # the primitives that have a border and a fill
_Sized: TypeAlias = Window | Rescale | Warp  # and those that give the image a size


class _Added(NamedTuple):
    primitive: Primitive
    rows: Rows
    conventions: Conventions


class RecordedDraft(Draft):
    """A draft that remembers its primitives, so that pictures at these `scales` of the image's size can repeat them."""

    def __init__(self, images: Images, scales: set[Fraction]) -> None:
        super().__init__(images)
        self._grid = grid_for(scales)
        self._has_other_scales = bool(scales - {1})
        self._added: list[_Added] = []
        self._missed_sizes = np.zeros((len(images.height), 2), np.int64)  # that a step fixed, and the grid changed
        if self._grid > 1:
            self.add(Window(0, 0, images.height, images.width))  # which leaves out the spare rows and columns

    def add(self, primitive: Primitive, rows: Rows = ALL, conventions: Conventions = OWN_CONVENTIONS) -> None:
        if isinstance(primitive, _Padding) and primitive.border == "reflect" and self._has_other_scales:
            # It mirrors about the centre of the last pixel, which at each scale is in another place.
            primitive = replace(primitive, border="symmetric")
        if self._grid > 1 and isinstance(primitive, _Sized):
            self._note_missed_size(primitive.height, primitive.width, rows)
            primitive = self._on_grid(primitive, rows)
        if isinstance(primitive, Repeat):
            self._missed_sizes = self._missed_sizes.repeat(primitive.count, axis=0)
        super().add(primitive, rows, conventions)
        self._added.append(_Added(primitive, rows, conventions))

    def _note_missed_size(self, height: PerRow, width: PerRow, rows: Rows) -> None:
        is_fixed = np.ndim(height) == np.ndim(width) == 0  # and so not worked out from each image's own size
        is_missed = is_fixed and (height % self._grid or width % self._grid)
        self._missed_sizes[rows] = (height, width) if is_missed else 0

    def _on_grid(self, primitive: _Sized, rows: Rows) -> _Sized:
        grid = self._grid
        height = np.maximum(primitive.height // grid, 1) * grid
        width = np.maximum(primitive.width // grid, 1) * grid
        if not isinstance(primitive, Window):
            return replace(primitive, height=height, width=width)
        # Towards zero, so that what was padding cuts nothing off.
        top = np.sign(primitive.top) * (np.abs(primitive.top) // grid * grid)
        left = np.sign(primitive.left) * (np.abs(primitive.left) // grid * grid)
        if primitive.border is None:  # the step may have counted on rows that an earlier primitive has lost
            images = self.images(rows)
            top = np.minimum(top, images.height - height)
            left = np.minimum(left, images.width - width)
        return replace(primitive, top=top, left=left, height=height, width=width)

    def finish(self) -> Plan:
        """Raises BadSample if the steps end by asking for a size that is not on the grid."""
        [missed_rows] = self._missed_sizes[:, 0].nonzero()
        if len(missed_rows):
            height, width = self._missed_sizes[missed_rows[0]].tolist()
            cause = f"the steps end at {height} x {width}, which a field at a fraction of the image's size cannot match"
            remedy = f"Give them sizes that are multiples of {self._grid}, or make the smaller picture the image"
            raise self.images().error(f"{cause}. {remedy}", int(missed_rows[0]))
        return super().finish()

    def repeated_on(
        self,
        heights: NDArray[np.int64],
        widths: NDArray[np.int64],
        scale: Fraction,
        turns: NDArray[np.int64] | None,
        takes_all: bool,
    ) -> Draft:
        """A draft that does to other pictures what this one does to the images.

        Args:
            heights: of the pictures, as they are read.
            widths: likewise.
            scale: of their sides to the images'.
            turns: the EXIF orientation by which each must first be turned, if any must.
            takes_all: whether they take the primitives that change values, and not only those that move pixels.
        """
        draft = Draft(replace(self.original, height=heights, width=widths))
        if turns is not None:
            _turn(draft, turns)
        if scale > 1 and np.count_nonzero(heights % scale.numerator | widths % scale.numerator):  # some are spare
            draft.add(Window(0, 0, times(self.original.height, scale), times(self.original.width, scale)))
        for primitive, rows, conventions in self._added:
            if not takes_all and isinstance(primitive, _Padding | Holes):
                primitive = replace(
                    primitive, fill=(0,)
                )  # the image's is for the type and channels that it has by then
            if takes_all or _applies_to_masks(primitive):
                draft.add(_scaled(primitive, scale), rows, conventions)
        return draft


def draft_for(images: Images, scales: set[Fraction]) -> Draft:
    """A new draft, which pictures at these scales can repeat, if there are any."""
    return RecordedDraft(images, scales) if scales else Draft(images)


def _applies_to_masks(primitive: Primitive) -> bool:
    paints_masks = isinstance(primitive, Holes) and primitive.mask_fill is not None
    return paints_masks or isinstance(primitive, Geometry | Repeat)


def _scaled(primitive: Primitive, scale: Fraction) -> Primitive:
    """The primitive that does the same to a picture at this scale."""
    if scale == 1:
        return primitive
    match primitive:
        case Window():  # which is on the grid
            top = times(primitive.top, scale)
            left = times(primitive.left, scale)
            return replace(primitive, top=top, left=left, **_scaled_size(primitive, scale))
        case Erase():
            top = times(primitive.top, scale)
            left = times(primitive.left, scale)
            height = -times(-(primitive.top + primitive.height), scale) - top  # rounded outwards
            width = -times(-(primitive.left + primitive.width), scale) - left
            return replace(primitive, top=top, left=left, height=height, width=width)
        case Rescale():
            return replace(primitive, **_scaled_size(primitive, scale))
        case Warp():
            zoom = np.array([float(scale), float(scale), 1])
            matrix = primitive.matrix * (zoom[:, None] / zoom)
            return replace(primitive, matrix=matrix, **_scaled_size(primitive, scale))
        case Displace():
            return replace(primitive, scale=primitive.scale * float(scale))
        case Mixture():
            return replace(primitive, chains=[[_scaled(one, scale) for one in chain] for chain in primitive.chains])
        case BoxBlur():
            width = np.multiply(primitive.radius, 2) + 1
            return replace(primitive, radius=np.maximum(width * float(scale) - 1, 0) / 2)
        case Holes():
            outwards = np.array([1, 1, -1, -1])
            edges = np.asarray(primitive.edges).astype(np.int64)
            return replace(primitive, edges=outwards * times(outwards * edges, scale))
        case Average() | Median():
            return replace(primitive, reach=times(2 * primitive.reach + 1, scale) // 2)
        case Filter() if primitive.kind == GAUSSIAN:
            reach_y = -times(-primitive.reach_y, scale)  # rounded up
            reach_x = -times(-primitive.reach_x, scale)
            return replace(primitive, amount=primitive.amount * float(scale), reach_y=reach_y, reach_x=reach_x)
    return primitive


def _scaled_size(primitive: _Sized, scale: Fraction) -> dict[str, Any]:
    return {"height": times(primitive.height, scale), "width": times(primitive.width, scale)}


def _turn(draft: Draft, turns: NDArray[np.int64]) -> None:
    """Turn each picture by an EXIF orientation, exactly."""
    draft.add(Flip(np.isin(turns, _MIRRORS_Y), np.isin(turns, _MIRRORS_X), diagonal=turns >= _FIRST_SIDEWAYS))
