"""Run a plan whose inputs are collages, on a GPU.

The CUDA back end makes each piece straight into its place on a canvas. One that must be cut to shape or blended goes to
the same place on a *sheet* of that size, and PyTorch then lays the sheets over the canvases, many pictures at a time.
"""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.collages import Painting, costs_of, spans_of
from pixfeed.backends.cuda.backend import CudaBackend
from pixfeed.backends.cuda.device import Device
from pixfeed.backends.cuda.schedule import has_gpu_lowering
from pixfeed.decoders.input_tables import of_tensors
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import OnDevice
from pixfeed.errors import BadSample
from pixfeed.native.picture import Picture
from pixfeed.plan.table import Plan
from pixfeed.support.columns import Ragged
from pixfeed.support.tensors import picture_of_tensor

_VALUES_AT_ONCE = 1 << 25  # in the canvases that one thread paints together
_UINT16_BITS = 0xFFFF


def suits_gpu(plans: Sequence[Plan], paintings: Sequence[Painting]) -> bool:
    """Whether a GPU has the kernels and the memory for these. What it has painted cannot go back to the CPU."""
    has_kernels = all(map(has_gpu_lowering, [*plans, *(painting.plan for painting in paintings)]))
    return has_kernels and _largest_canvas(paintings) <= _VALUES_AT_ONCE


def _largest_canvas(paintings: Sequence[Painting]) -> int:
    return max(int(one.collage.height.max() * one.collage.width.max()) * one.plan.channels for one in paintings)


class CudaCollageBackend(CudaBackend):
    """Runs plans on the pictures of the last of some `paintings`, each of which has the one before for its pieces."""

    def __init__(self, plans: Sequence[Plan], inputs: Inputs, paintings: Sequence[Painting], device: Device) -> None:
        super().__init__(plans, inputs, device)
        self._paintings = paintings
        self._painters: list[_Painter] = []
        for painting in paintings:
            self._painters.append(_Painter(painting, self._painters[-1] if self._painters else None, device))
        self._pictures_at_once = max(_VALUES_AT_ONCE // _largest_canvas(paintings), 1)

    def costs(self) -> NDArray[np.float64]:
        return costs_of(self._paintings, self._painters) + super().costs()

    def run(self, first: int, end: int) -> list[BadSample]:
        errors: list[BadSample] = []
        for start in range(first, end, self._pictures_at_once):
            stop = min(start + self._pictures_at_once, end)
            canvases = self._painters[-1].paint(np.arange(start, stop), self.inputs, errors)
            errors += super().run(start, stop)
            del canvases  # only now, since the rows read them
        return errors


class _Painter(CudaBackend):
    """Makes one collage's pieces, and paints its pictures from them. The pieces' inputs may be an `inner` one's."""

    def __init__(self, painting: Painting, inner: "_Painter | None", device: Device) -> None:
        super().__init__([painting.plan], painting.inputs, device)
        self._collage = painting.collage
        self._inner = inner
        self._dtype = np.dtype(painting.plan.dtype)
        self._patches = Ragged(painting.collage.patches, painting.collage.starts)
        self._sheet_numbers = Ragged(_sheet_numbers(self._patches), painting.collage.starts)
        self._places: dict[int, tuple[Any, int, int, np.void]] = {}  # of the pieces that are being made

    def paint(self, numbers: NDArray[np.int64], readers: Inputs, errors: list[BadSample]) -> Any:
        """Paint these pictures, and point the same rows of `readers` at them. Keep the result while those run.

        Pieces that fail are added to `errors`.
        """
        collage = self._collage
        patches = self._patches.take(numbers)
        sheet_numbers = self._sheet_numbers.take(numbers).values
        heights = collage.height[numbers]
        widths = collage.width[numbers]
        shape = (len(numbers), self.plans[0].channels, int(heights.max()), int(widths.max()))
        sheets = self._device.empty((1 + int(sheet_numbers.max(initial=0)), *shape), self._dtype.name)
        if self._dtype == np.uint16:  # for which PyTorch has few kernels
            sheets = sheets.view(self._device.torch.int16)
        canvases = sheets[0]

        with self._device.finishing():
            self._paint_backgrounds(canvases, numbers)
        errors += self._make_pieces(patches, sheets, sheet_numbers)
        if len(sheets) > 1:
            with self._device.finishing():
                for number in range(1, len(sheets)):
                    self._lay_over(canvases, sheets[number], patches.where(sheet_numbers == number), heights, widths)

        table = of_tensors(OnDevice(canvases.permute(0, 2, 3, 1)))
        table["header"]["height"] = heights
        table["header"]["width"] = widths
        readers.table[numbers] = table
        return canvases

    def _paint_backgrounds(self, canvases: Any, numbers: NDArray[np.int64]) -> None:
        collage = self._collage
        outer_fills = collage.outer_fills[numbers]
        canvases.copy_(self._uploaded(outer_fills.astype(self._dtype), canvases)[..., None, None])
        if (outer_fills != collage.fill).any():
            frames = Ragged(collage.frames[numbers], np.arange(len(numbers) + 1))
            fill = self._uploaded(collage.fill.astype(self._dtype), canvases)[:, None, None]
            canvases.copy_(fill.where(self._covered(frames, canvases), canvases))

    def _make_pieces(self, patches: Ragged, sheets: Any, sheet_numbers: NDArray[np.int64]) -> list[BadSample]:
        pieces = patches.values["source"]
        if not len(pieces):
            return []
        areas = patches.values["area"]
        corners = np.stack([sheet_numbers, patches.owners, 0 * pieces, areas["top"], areas["left"]], axis=1)
        targets = np.array([picture_of_tensor(sheets, channels_first=True)], Picture.dtype).repeat(len(pieces))
        targets["data"] += corners @ sheets.stride() * sheets.element_size()
        self.targets[0][pieces] = targets
        for piece, *place in zip(pieces.tolist(), sheet_numbers.tolist(), patches.owners.tolist(), areas, strict=True):
            self._places[piece] = (sheets, *place)

        errors: list[BadSample] = []
        inner_canvases = self._inner.paint(pieces, self.inputs, errors) if self._inner else None
        for run in np.split(pieces, np.flatnonzero(np.diff(pieces) != 1) + 1):
            errors += self.run(run.item(0), run.item(-1) + 1)
        del inner_canvases
        for piece in pieces.tolist():
            del self._places[piece]
        return errors

    def _targets_of(self, number: int) -> Iterator[tuple[int, int, Any]]:
        sheets, sheet_number, picture, area = self._places[number]
        top, left, bottom, right = area.item()
        yield 0, number, sheets[sheet_number, picture, :, top:bottom, left:right].permute(1, 2, 0)

    def _lay_over(
        self, canvases: Any, sheets: Any, patches: Ragged, heights: NDArray[np.int64], widths: NDArray[np.int64]
    ) -> None:
        """Paste each picture's patch, if it has one, from its sheet."""
        is_covered = self._covered(patches, canvases)
        if patches.values["stencil"].any():
            stencils = np.ones((len(canvases), *canvases.shape[2:]), np.uint8)
            for picture, pointer in zip(patches.owners.tolist(), patches.values["stencil"].tolist(), strict=True):
                if pointer:
                    stencil = _stencil_at(pointer, heights.item(picture), widths.item(picture))
                    stencils[picture, : heights[picture], : widths[picture]] = stencil
            is_covered &= self._uploaded(stencils, canvases)[:, None] != 0
        if (patches.values["opacity"] < 1).any():
            opacities = np.ones((len(canvases), 1, 1, 1), np.float32)
            opacities[patches.owners, 0, 0, 0] = patches.values["opacity"]
            sheets = self._blended(canvases, sheets, self._uploaded(opacities, canvases))
        canvases.copy_(sheets.where(is_covered, canvases))

    def _covered(self, patches: Ragged, canvases: Any) -> Any:
        """(N, 1, H, W): whether each pixel is in its picture's patch. A picture has at most one."""
        spans = np.zeros((len(canvases), 1, canvases.shape[2], 2), np.int64)
        for at, picture in enumerate(patches.owners.tolist()):
            top, _, bottom, _ = patches.values["area"].item(at)
            spans[picture, 0, top:bottom] = spans_of(patches.values[at : at + 1])
        firsts, ends = self._uploaded(spans, canvases).split(1, dim=3)
        columns = self._device.torch.arange(canvases.shape[3], device=canvases.device)
        return (columns >= firsts) & (columns < ends)

    def _blended(self, under: Any, over: Any, opacities: Any) -> Any:
        if under.is_floating_point():
            return under.lerp(over, opacities)
        values, others = ((part.int() & _UINT16_BITS).float() for part in (under, over))
        return values.lerp_(others, opacities).add_(0.5).int().to(under.dtype)

    def _uploaded(self, array: NDArray[Any], beside: Any) -> Any:
        same_bits = array.view(np.int16) if array.dtype == np.uint16 else array
        return self._device.torch.from_numpy(same_bits).to(beside.device)


def _stencil_at(pointer: int, height: int, width: int) -> NDArray[np.uint8]:
    """The bytes that a patch's `stencil` leads to."""
    data = ctypes.POINTER(ctypes.c_uint8).from_address(pointer)
    return np.ctypeslib.as_array(data, (height, width))


def _sheet_numbers(patches: Ragged) -> NDArray[np.int64]:
    """For each patch, 0 if it can be made on the canvas; or else its place among its picture's that cannot, from 1."""
    values = patches.values
    areas = values["area"]
    needs_sheet = (values["is_slanted"] != 0) | (values["opacity"] < 1) | (values["stencil"] != 0)
    for back in range(1, int(patches.counts.max())):  # pieces are made in no order, so none may overlap an earlier one
        later = areas[back:]
        earlier = areas[:-back]
        shares_rows = (later["top"] < earlier["bottom"]) & (earlier["top"] < later["bottom"])
        shares_columns = (later["left"] < earlier["right"]) & (earlier["left"] < later["right"])
        needs_sheet[back:] |= shares_rows & shares_columns & (patches.owners[back:] == patches.owners[:-back])
    counts = np.append(0, needs_sheet.cumsum())
    return np.where(needs_sheet, counts[1:] - counts[patches.starts[patches.owners]], 0)
