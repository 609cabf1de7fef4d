"""PICK: a warp in which each output pixel is the input pixel under its centre, as masks need.

Nothing is computed from the values, so pixels of any type are moved as their bytes.
"""

import numpy as np

from pixfeed.backends.cpu.displace import open_field
from pixfeed.backends.cpu.lines import corner_of, row_of
from pixfeed.backends.cpu.locate import locate, span_on_image
from pixfeed.backends.cpu.scratch import Scratch, plane_count, write_fill
from pixfeed.backends.cpu.sizes import INT_BYTES
from pixfeed.backends.cpu.trace import WHOLE, Tracer, start_tile, trace_row
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Sample, address, cast, copy, itemsize
from pixfeed.native.picture import DONE, NO_MEMORY, Picture
from pixfeed.native.vector import load, splat, store, where_less
from pixfeed.plan.displacements import LANES
from pixfeed.plan.projection import is_traced
from pixfeed.plan.table import Operation
from pixfeed.plan.tiles import LARGEST_TILE
from pixfeed.system.buffer import reserve


@helper
def _gather(out: Bytes, pixels: Bytes, offsets: Ints, count: int, pixel_bytes: int, extra_bytes: int = 0) -> None:
    """Copy the pixels at `count` offsets. Any `extra_bytes` after each are copied too, and overwritten by the next."""
    for x in range(count):
        copy(out + x * pixel_bytes, pixels + offsets[x], pixel_bytes + extra_bytes)


@routine
def gather_pixels(out: Bytes, pixels: Bytes, offsets: Ints, count: int, pixel_bytes: int, last_row: int) -> int:
    """Copy the pixels at `count` offsets along a line. `last_row` is the offset of the input's last row.

    Each usual size of pixel has its own loop, since a copy of a constant size is just a load and a store.
    """
    if pixel_bytes == 1:
        _gather(out, pixels, offsets, count, 1)
    elif pixel_bytes == 2:
        _gather(out, pixels, offsets, count, 2)
    elif pixel_bytes == 3:
        # Four bytes are quicker than three, and safe for all but the line's last pixel and those in the last row.
        # Those are at its ends, since the rows along a line lie between theirs.
        first = 0
        end = max(count - 1, 0) if last_row > 0 else 0
        while first < end and offsets[first] >= last_row:
            first += 1
        while first < end and offsets[end - 1] >= last_row:
            end -= 1
        _gather(out, pixels, offsets, first, 3)
        _gather(out + 3 * first, pixels, offsets + first, end - first, 3, 1)
        _gather(out + 3 * end, pixels, offsets + end, count - end, 3)
    elif pixel_bytes == 4:
        _gather(out, pixels, offsets, count, 4)
    elif pixel_bytes == 8:
        _gather(out, pixels, offsets, count, 8)
    else:
        _gather(out, pixels, offsets, count, pixel_bytes)
    return 0


@helper
def _lead_to_fill(offsets: Ints, tracer: Tracer, fill_offset: int) -> None:
    """Give the pixels of a traced row that have no cover the offset of a pixel of the fill."""
    for first in range(0, tracer.width, LANES):
        if tracer.states[first // LANES] != WHOLE:
            fills = splat(fill_offset, np.int64, LANES)
            covers = load(tracer.covers + first, LANES)
            store(offsets + first, where_less(covers, 0.5, fills, load(offsets + first, LANES)))


@helper
def _pick_traced(
    operation: Operation,
    source: Picture,
    corner: Pointer[Sample],
    target: Picture,
    fill_rows: Pointer[Sample],
    scratch: Scratch,
) -> None:
    places = scratch.places
    tracer = scratch.tracer
    group = source.pixel_pitch
    for left in range(0, operation.x.size, LARGEST_TILE):
        width = min(LARGEST_TILE, operation.x.size - left)
        start_tile(tracer, operation, operation.projection, left, width, 0.0, 0.0)
        for row in range(operation.y.size):
            trace_row(tracer, places, row)
            for plane in range(plane_count(target)):
                out = row_of(target, cast(target.data, corner), plane, row) + left * group
                source_plane = cast(row_of(source, corner, plane, 0), np.uint8)
                fill_row = fill_rows + plane * operation.x.size * group
                _lead_to_fill(places.offsets, tracer, address(fill_row) - address(source_plane))
                gather_pixels(cast(out, np.uint8), source_plane, places.offsets, width, places.pixel_pitch, 0)


@routine
def pick(operation: Operation, source: Picture, pixels: Pointer[Sample], target: Picture, scratch: Scratch) -> int:
    """Warp `source`, whose data is at `pixels`, into `target` by nearest pixels. Returns DONE or NO_MEMORY."""
    y = operation.y
    x = operation.x
    group = source.pixel_pitch  # elements to a pixel
    element_bytes = itemsize(pixels)
    pixel_bytes = group * element_bytes
    planes = plane_count(target)
    row_elements = x.size * group
    if not reserve(scratch.tables, INT_BYTES * (x.size + LANES)):
        return NO_MEMORY
    if not reserve(scratch.lines, planes * row_elements * element_bytes):
        return NO_MEMORY

    places = scratch.places
    places.last_x = x.length - 1
    places.last_y = y.length - 1
    places.row_pitch = source.row_pitch * element_bytes
    places.pixel_pitch = pixel_bytes
    places.offsets = cast(scratch.tables.data, np.int64)
    places.fractions_x = cast(0, np.float32)

    fill_rows = cast(scratch.lines.data, pixels)  # a whole row of the fill, for each plane
    corner = corner_of(operation, source, pixels, cropped=False)
    for plane in range(planes):
        fill = scratch.constants + (operation.constants + plane)
        write_fill(fill_rows + plane * row_elements, row_elements, fill, group)

    if is_traced(operation):
        if not open_field(scratch.tracer.displacer, operation):
            return NO_MEMORY
        _pick_traced(operation, source, corner, target, fill_rows, scratch)
        return DONE

    for row in range(y.size):
        first, end = span_on_image(operation.projection, row, x.size, 0.0, 0.0)
        locate(places, operation.projection.matrix, row, first, end)
        for plane in range(planes):
            out = row_of(target, cast(target.data, pixels), plane, row)
            fill_row = fill_rows + plane * row_elements
            copy(out, fill_row, first * group)
            span = cast(out + first * group, np.uint8)
            source_plane = cast(row_of(source, corner, plane, 0), np.uint8)
            last_row = (y.length - 1) * places.row_pitch
            gather_pixels(span, source_plane, places.offsets + first, end - first, pixel_bytes, last_row)
            copy(out + end * group, fill_row, row_elements - end * group)
    return DONE
