"""Cut a bilinear or bicubic warp into tiles, and work out how each is made. Both back ends follow this.

A *tile* is a square of the output. It reads a *window* of the input, which is small enough to stay in cache. Where the
warp shrinks the image, an output pixel spans several input pixels (its *stretch*), and the window is blurred that far
before it is sampled, so that it does not alias. A wide blur is slow, so a window with a large stretch is first resized
to a *coarse* copy, and that is blurred instead.

The tiles of a traced warp count from the corner of the whole output, not their own, and have their soft edges in the
window's pixels.
"""

from math import ceil

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Struct, assign
from pixfeed.native.picture import Region
from pixfeed.plan.axes import open_axis, set_output
from pixfeed.plan.geometry import CONSTANT, EDGE
from pixfeed.plan.projection import (
    MOST_STRETCH,
    X,
    Y,
    footprint,
    is_perspective,
    is_traced,
    move_input,
    move_output,
    stretch_at,
    whole_matrix,
)
from pixfeed.plan.table import Axis, Operation, Projection

LARGEST_TILE = 512  # pixels along a side
ALMOST_ONE = 0.999  # a place in a tile's grid may pass the window's last pixel by this much
PILLOW_WARP_SHARPNESS = -1.0  # the parameter of the cubic filter in Pillow's warps, which is not that of its resizes
PILLOW_WARP_ROUNDING = 2e-4  # they round down, so this only makes up for the errors of float32
_HARD_EDGE = 1e-9  # input pixels
_PERSPECTIVE_TILES = 6  # along a side of 512 or more: enough for one width of blur to suit all of a tile
_MOST_BLUR = 4.001  # beyond this stretch, the window is first resized to twice the output's resolution
_BLUR_AFTER_RESIZE = 0.866  # of the full stretch, so that the two filters' variances add up to one's


class Tile(Struct):
    """How one tile of a warp is made."""

    area: Region  # of the output
    window: Region  # of the input, or of its coarse copy
    is_coarse: int  # whether `coarse` must first make that copy
    soft_x: float  # the input pixels over which the image's edge fades into the fill
    soft_y: float
    stretch_x: float  # how far the window must be blurred
    stretch_y: float
    padding: int  # the border rule by which the window goes on beyond its edges
    inner: Projection  # from the area to the input
    grid: Projection  # from the area to the window's pixels, whose centres are at 1, 2, 3 and so on
    coarse: Operation  # a resize; its sizes are the window's even if it is not needed


@helper
def tile_side(operation: Operation) -> int:
    """The side of a warp's tiles, a multiple of 32. A perspective has small ones, since its stretch varies."""
    if operation.antialias and is_perspective(whole_matrix(operation)):
        side = max(operation.y.size, operation.x.size, LARGEST_TILE) // _PERSPECTIVE_TILES
        return min((side + 31) & -32, LARGEST_TILE)
    return LARGEST_TILE


@helper
def _plan_coarse_axis(axis: Axis, first: int, end: int, stretch: float) -> float:
    """Make `axis` take the input pixels from `first` to `end`, and shrink them if the stretch is too large to blur.

    Returns the stretch that is left for the blur.
    """
    length = end - first
    size = ceil(length * 2 / stretch) if stretch > _MOST_BLUR else length
    open_axis(axis, length)
    axis.origin = first
    set_output(axis, size)
    if stretch <= _MOST_BLUR:
        return stretch
    return min(stretch * size / length, 2.0) * _BLUR_AFTER_RESIZE


@routine
def plan_tile(tile: Tile, operation: Operation, row: int, column: int) -> int:
    """Fill in `tile`, for the tile of a warp whose first output pixel is at this row and column."""
    y = operation.y
    x = operation.x
    side = tile_side(operation)
    area = tile.area
    area.top = row
    area.left = column
    area.bottom = min(row + side, y.size)
    area.right = min(column + side, x.size)

    # The stretch at the tile's middle stands for all of it.
    middle_x = (column + area.right) / 2
    middle_y = (row + area.bottom) / 2
    most_stretch = MOST_STRETCH if operation.antialias else 1.0
    if operation.as_pillow:  # nothing is blurred, and a pixel is either on the image or off it
        most_stretch = _HARD_EDGE
    tile.soft_x = min(stretch_at(whole_matrix(operation), X, middle_x, middle_y), most_stretch)
    tile.soft_y = min(stretch_at(whole_matrix(operation), Y, middle_x, middle_y), most_stretch)

    left, right = footprint(operation, X, x.length, column, row, area.right, area.bottom)
    top, bottom = footprint(operation, Y, y.length, column, row, area.right, area.bottom)
    coarse = tile.coarse
    tile.stretch_x = _plan_coarse_axis(coarse.x, x.origin + left, x.origin + right, tile.soft_x)
    tile.stretch_y = _plan_coarse_axis(coarse.y, y.origin + top, y.origin + bottom, tile.soft_y)
    tile.is_coarse = max(tile.soft_x, tile.soft_y) > _MOST_BLUR
    coarse.mode = operation.mode
    coarse.antialias = True
    coarse.floors = False

    window = tile.window
    window.left = 0 if tile.is_coarse else coarse.x.origin
    window.top = 0 if tile.is_coarse else coarse.y.origin
    window.right = window.left + coarse.x.size
    window.bottom = window.top + coarse.y.size

    assign(tile.inner, operation.projection)
    if not is_traced(operation):
        move_output(tile.inner, X, 1.0, float(column))
        move_output(tile.inner, Y, 1.0, float(row))
    assign(tile.grid, tile.inner)
    scale_x = coarse.x.size / coarse.x.length
    scale_y = coarse.y.size / coarse.y.length
    move_input(tile.grid, X, scale_x, 0.5 - left * scale_x)
    move_input(tile.grid, Y, scale_y, 0.5 - top * scale_y)

    tile.padding = EDGE
    if is_traced(operation):
        tile.soft_x = max(tile.grid.pixel[X], tile.soft_x * scale_x * operation.antialias)
        tile.soft_y = max(tile.grid.pixel[Y], tile.soft_y * scale_y * operation.antialias)
        if operation.projection.border != CONSTANT and not operation.projection.resizes:
            tile.padding = operation.projection.border
    return 0
