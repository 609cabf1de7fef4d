"""Paint collages, a chunk in one native call. Each picture is painted in a thread's own memory, and then its rows run.

A piece is decoded and resampled straight into its place, unless it must be cut to shape or blended: then it is made
beside the picture, and pasted. A piece may itself be a collage.
"""

from typing import Any

import numpy as np

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.chunks import run_chunk
from pixfeed.backends.cpu.interpreter import Workspace
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Sample, Struct, address, assign, cast, copy, itemsize
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, Picture, move_corner, set_planar
from pixfeed.plan.collage import Patch, span_of
from pixfeed.system.buffer import Buffer, reserve


class BoundCollage(Struct):
    """The addresses of a collage's tables, and of the plan that makes its pieces."""

    heights: Ints
    widths: Ints
    outer_fills: Floats
    fill: Floats
    frames: Pointer[Patch]
    patches: Pointer[Patch]
    starts: Ints
    channels: int
    pieces: Pointer[BoundPlan]
    painter: int  # the address of `paint_picture` for its type
    picture_bytes: int  # for its largest picture. It needs twice that
    has_inner: int  # whether its pieces are the next collage's pictures


class Easel(Struct):
    """One thread's memory for the pictures."""

    memory: Buffer


@helper
def _fill_patch(pixels: Pointer[Sample], picture: Picture, patch: Patch, fill: Floats) -> None:
    for plane in range(picture.channels):
        value = fill[plane]
        for row in range(patch.area.top, patch.area.bottom):
            line = pixels + (plane * picture.plane_pitch + row * picture.row_pitch)
            first, end = span_of(patch, row)
            for column in range(first, end):
                line[column] = value


@helper
def _paint_background(pixels: Pointer[Sample], picture: Picture, collage: BoundCollage, number: int) -> None:
    outer_fill = collage.outer_fills + number * picture.channels
    size = picture.plane_pitch
    has_frame = False
    for plane in range(picture.channels):
        value = outer_fill[plane]
        has_frame |= value != collage.fill[plane]
        elements = pixels + plane * size
        for at in range(size):
            elements[at] = value
    if has_frame:
        _fill_patch(pixels, picture, collage.frames[number], collage.fill)


@routine
def _paste(pixels: Pointer[Sample], piece: Pointer[Sample], picture: Picture, patch: Patch) -> int:
    """Lay a patch of a second picture, which has the same layout, over the first."""
    opacity = np.float32(patch.opacity)
    rounding = np.float32(0.5 if itemsize(pixels) < 4 else 0)
    for plane in range(picture.channels):
        for row in range(patch.area.top, patch.area.bottom):
            first, end = span_of(patch, row)
            out = pixels + (plane * picture.plane_pitch + row * picture.row_pitch)
            over = piece + (plane * picture.plane_pitch + row * picture.row_pitch)
            if address(patch.stencil):
                stencil = cast(patch.stencil[0], np.uint8) + row * picture.row_pitch
                for column in range(first, end):
                    out[column] = over[column] if stencil[column] else out[column]
            elif opacity < 1:
                for column in range(first, end):
                    under: Any = np.float32(out[column])
                    change = np.float32(over[column]) - under
                    out[column] = under + change * opacity + rounding
            else:
                copy(out + first, over + first, end - first)
    return 0


@routine
def paint_picture(
    collages: Pointer[BoundCollage], number: int, picture: Picture, pixels: Pointer[Sample], workspace: Workspace
) -> int:
    """Make `picture` one of the first collage's pictures, at `pixels`. Returns how many of its pieces are not DONE."""
    collage = collages[0]
    set_planar(picture, address(pixels), collage.channels, collage.heights[number], collage.widths[number])
    _paint_background(pixels, picture, collage, number)
    beside = cast(pixels, np.uint8) + collage.picture_bytes
    unfinished = 0
    for at in range(collage.starts[number], collage.starts[number + 1]):
        patch = collage.patches[at]
        piece = patch.source
        if collage.has_inner:
            inner = collage.pieces[0].inputs[piece].picture
            further_on = beside + collage.picture_bytes
            unfinished += call_at(collages[1].painter, collages + 1, piece, inner, further_on, workspace)
        is_pasted = patch.is_slanted or patch.opacity < 1 or address(patch.stencil) != 0
        target = collage.pieces[0].targets[piece]
        assign(target, picture)
        if is_pasted:
            target.data = beside
        move_corner(target, patch.area.top, patch.area.left, itemsize(pixels))
        unfinished += run_chunk(collage.pieces, 1, workspace, piece, piece + 1)
        if is_pasted:
            _paste(pixels, cast(beside, pixels), picture, patch)
    return unfinished


@helper
def _waits_for_python(images: Pointer[Input], rows: Ints, count: int) -> bool:
    waits = False
    for at in range(count):
        waits |= images[rows[at]].result.status == FOREIGN
    return waits


@routine
def paint_chunk(
    plans: Pointer[BoundPlan],
    plan_count: int,
    collages: Pointer[BoundCollage],
    images: Pointer[Input],
    image_rows: Ints,
    starts: Ints,
    easel: Easel,
    memory_bytes: int,
    workspace: Workspace,
    first: int,
    end: int,
) -> int:
    """Paint these inputs of some plans, and run their rows. Returns how many are not DONE.

    The innermost pieces are the `images`, of which each input has a run of `image_rows`. An input is left FOREIGN if
    any of its pieces is not DONE.
    """
    unfinished = 0
    for number in range(first, end):
        painted = plans[0].inputs[number]
        if not reserve(easel.memory, memory_bytes):
            painted.result.status = NO_MEMORY
        elif _waits_for_python(images, image_rows + starts[number], starts[number + 1] - starts[number]):
            painted.result.status = FOREIGN
        else:
            failures = call_at(collages[0].painter, collages, number, painted.picture, easel.memory.data, workspace)
            painted.result.status = FOREIGN if failures else DONE
        unfinished += run_chunk(plans, plan_count, workspace, number, number + 1)
    return unfinished


@routine
def find_spans(patch: Pointer[Patch], spans: Ints) -> int:
    """Write the first column and the end of each of a patch's rows."""
    for row in range(patch[0].area.top, patch[0].area.bottom):
        spans[0], spans[1] = span_of(patch[0], row)
        spans += 2
    return 0
