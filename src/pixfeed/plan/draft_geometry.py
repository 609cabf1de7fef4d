"""Turn the primitives that move pixels, or drop objects, into a draft's requests."""

import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import Rows, check_fill, check_inside, checked_matrices, per_channel
from pixfeed.plan.conventions import resize_method
from pixfeed.plan.draft_state import ALL, OWN_CONVENTIONS, DraftState
from pixfeed.plan.grids import grids_for
from pixfeed.plan.operations.geometry import RESCALE_FILTERS, WARP_BORDERS
from pixfeed.plan.primitives import (
    BORDERS,
    INTERPOLATIONS,
    Conventions,
    Displace,
    Flip,
    KeepObjects,
    Rescale,
    Warp,
    Window,
)
from pixfeed.plan.requests import (
    DISPLACEMENT,
    FLIP,
    KEEP_OBJECTS,
    PROJECTION,
    RESCALE,
    TRANSPOSITION,
    WINDOW,
    row_addresses,
)
from pixfeed.plan.table import COPY, NO_BORDER, NO_CONSTANTS, PICK, RESAMPLE, TRANSPOSE, WARP
from pixfeed.support.addresses import address_of
from pixfeed.support.arguments import one_of

# A number for each pair of an image's fill and a mask's. All drafts agree on them, so that one may continue another.
_FILL_NUMBERS: dict[tuple[tuple[float, ...], float | None], int] = {}
_UNUSED_NUMBERS = itertools.count(1)


class GeometryDraft(DraftState):
    """The part of a `Draft` for flips, windows, resizes, warps and displacements."""

    def _add_flip(self, flip: Flip, rows: Rows, conventions: Conventions) -> None:
        self._kernels.add((COPY, self._stored_dtype))
        if flip.diagonal is not False and np.any(flip.diagonal):
            self._kernels.add((TRANSPOSE, self._stored_dtype))
            all_rows = np.arange(len(self._images.height))[rows]
            turned = all_rows[np.broadcast_to(flip.diagonal, all_rows.shape).astype(bool)]
            height = self._images.width[turned]
            width = self._images.height[turned]
            self._set_size(turned, height, width)
            self._request(turned, TRANSPOSITION, conventions, height=height, width=width)
        self._request(rows, FLIP, conventions, top=flip.vertical, left=flip.horizontal)

    def _add_window(self, window: Window, rows: Rows, conventions: Conventions) -> None:
        if window.border is None:
            check_inside(window, self._images, rows)
            mode = 0
            constants = NO_CONSTANTS
        else:
            fill = window.fill if window.border == "constant" else (0,)
            check_fill(fill, self._images)
            self._flush()
            self._kernels.add((COPY, self._stored_dtype))
            mode = BORDERS.index(one_of("a Window's border", window.border, BORDERS))
            constants = self._add_constants(fill)
        self._set_size(rows, window.height, window.width)
        self._request(
            rows,
            WINDOW,
            conventions,
            mode=mode,
            constants=constants,
            top=window.top,
            left=window.left,
            height=window.height,
            width=window.width,
            by_centres=window.by_centres,
        )

    def _add_rescale(self, rescale: Rescale, rows: Rows, conventions: Conventions) -> None:
        self._flush()
        nearest = one_of("a Rescale's interpolation", rescale.interpolation, RESCALE_FILTERS) == "nearest"
        dtype = self._stored_dtype
        mode, goes_through_floats = resize_method(conventions, rescale.interpolation, dtype)
        if goes_through_floats:
            self._convert_rows(ALL, "float32")
        self._kernels.add((RESAMPLE, self._stored_dtype))
        self._set_size(rows, rescale.height, rescale.width)
        requests = self._request(
            rows,
            RESCALE,
            conventions,
            mode=mode,
            antialias=rescale.antialias and not nearest,
            height=rescale.height,
            width=rescale.width,
        )
        if rescale.unrounded_factor is not None:
            factors = np.array(rescale.unrounded_factor, np.float32)
            self._arguments.append(factors)
            requests["values"][rows] = row_addresses(factors)
        if conventions is not OWN_CONVENTIONS:
            requests["floors_images"] = conventions.floors_images and nearest
            requests["floors_masks"] = conventions.floors_masks
            requests["resamples_alone"] = conventions.resamples_alone
        if goes_through_floats:
            self._convert_rows(ALL, dtype)

    def _add_warp(self, warp: Warp, rows: Rows, conventions: Conventions) -> None:
        matrices = checked_matrices(warp, self._images, rows)
        self._arguments.append(matrices)
        self._set_size(rows, warp.height, warp.width)
        requests = self._request_sampling(
            warp,
            rows,
            PROJECTION,
            conventions,
            antialias=warp.antialias and warp.interpolation != "nearest",
            matrix=row_addresses(matrices),
            round_objects=warp.round_objects,
        )
        if warp.box_matrix is not None:
            self._arguments.append(checked_matrices(replace(warp, matrix=warp.box_matrix), self._images, rows))
            requests["box_matrix"][rows] = row_addresses(self._arguments[-1])
        if warp.border is None:
            self._note_pillow(requests, conventions)

    def _add_displace(self, displace: Displace, rows: Rows, conventions: Conventions) -> None:
        one_of("a Displace's border", displace.border, WARP_BORDERS)
        fields = grids_for(displace, self.images(rows))
        self._data += [fields.grids, *fields.values]
        addresses = row_addresses(fields.grids)
        self._request_sampling(displace, rows, DISPLACEMENT, conventions, field=addresses, field_at=self._field_bytes)
        self._field_bytes += (fields.most_bytes + 7) & -8  # so that the next is aligned

    def _request_sampling(
        self, primitive: Warp | Displace, rows: Rows, kind: int, conventions: Conventions, **fields: object
    ) -> NDArray[np.void]:
        """Append the requests of a warp or a displacement, whose rows have their new sizes already."""
        name = type(primitive).__name__
        interpolation = one_of(f"a {name}'s interpolation", primitive.interpolation, INTERPOLATIONS)
        border = NO_BORDER
        if primitive.border is not None:
            border = WARP_BORDERS.index(one_of(f"a {name}'s border", primitive.border, WARP_BORDERS))
        fill: tuple[float, ...] = (0,)
        fill_number = 0
        if primitive.border in (None, "constant"):
            fill = tuple(primitive.fill)
            check_fill(fill, self._images)
            fills = (per_channel(fill, self._images), conventions.mask_fill)
            fill_number = _FILL_NUMBERS.setdefault(fills, next(_UNUSED_NUMBERS))
        self._flush()
        self._kernels.add((PICK if interpolation == "nearest" else WARP, self._stored_dtype))
        return self._request(
            rows,
            kind,
            conventions,
            mode=INTERPOLATIONS.index(interpolation),
            constants=self._add_constants(fill),
            border=border,
            fill_number=fill_number,
            height=self._images.height[rows],
            width=self._images.width[rows],
            resamples_alone=conventions.resamples_alone,
            **fields,
        )

    def _add_keep_objects(self, keep: KeepObjects, rows: Rows) -> None:
        least_sides = max(keep.least_size, keep.least_width), max(keep.least_size, keep.least_height)
        others = keep.least_area, keep.least_visibility, keep.most_ratio, keep.resets_visibility
        outlined = keep.least_visibility if keep.least_outlined_visibility is None else keep.least_outlined_visibility
        limits = np.array([*least_sides, *others, outlined], np.float32)
        self._arguments.append(limits)
        self._followed.append(len(self._requests))
        self._request(rows, KEEP_OBJECTS, values=address_of(limits))
