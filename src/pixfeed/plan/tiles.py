"""Cut a filtered warp into tiles, and work out how each is made. Both back ends follow this."""

from math import ceil

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Struct, assign
from pixfeed.native.picture import Region
from pixfeed.plan.projection import footprint, is_perspective, move_input, move_output, pace
from pixfeed.plan.table import Axis, Operation, Projection

LARGEST_TILE = 512
_PERSPECTIVE_TILES = 6  # along a side of 512 or more: enough for one width of blur to suit all of a tile
_MOST_BLUR = 4.001  # beyond this stretch, the window is first resized to twice the output's resolution
_BLUR_AFTER_RESIZE = 0.866  # of the full stretch, so that the two filters' variances add up to one's


class Tile(Struct):
    area: Region  # of the output
    window: Region  # of the input, or of its coarser copy
    is_coarse: int  # whether `coarse` must first make that copy
    soft_x: float  # the input pixels over which an edge fades
    soft_y: float
    stretch_x: float  # how far the window must be blurred
    stretch_y: float
    inner: Projection  # from the area to the input
    grid: Projection  # from the area to the window's pixels, counted from the one before its first
    coarse: Operation


@helper
def tile_side(operation: Operation) -> int:
    if operation.antialias and is_perspective(operation.projection.matrix):
        return min(max(operation.y.size, operation.x.size, 512) // _PERSPECTIVE_TILES + 31 & -32, LARGEST_TILE)
    return LARGEST_TILE


@helper
def _coarsen(axis: Axis, first: int, end: int, stretch: float) -> float:
    """Returns the stretch that is left."""
    size = ceil((end - first) * 2 / stretch) if stretch > _MOST_BLUR else end - first
    axis.origin, axis.direction, axis.length = first, 1, end - first
    axis.scaled, axis.size, axis.offset, axis.step = size, size, 0, 1
    return stretch if stretch <= _MOST_BLUR else min(stretch * size / axis.length, 2.0) * _BLUR_AFTER_RESIZE


@routine
def plan_tile(tile: Tile, operation: Operation, row: int, column: int) -> int:
    """For the tile whose first output pixel is at this row and column."""
    y, x, area, window, coarse, side = (
        operation.y,
        operation.x,
        tile.area,
        tile.window,
        tile.coarse,
        tile_side(operation),
    )
    area.top, area.left, area.bottom, area.right = row, column, min(row + side, y.size), min(column + side, x.size)
    middle_x, middle_y, most = (column + area.right) / 2, (row + area.bottom) / 2, 1e9 if operation.antialias else 1.0
    tile.soft_x = min(pace(operation.projection.matrix, 0, middle_x, middle_y), most)
    tile.soft_y = min(pace(operation.projection.matrix, 1, middle_x, middle_y), most)
    left, right = footprint(operation, 0, x.length, column, row, area.right, area.bottom)
    top, bottom = footprint(operation, 1, y.length, column, row, area.right, area.bottom)
    tile.stretch_x = _coarsen(coarse.x, x.origin + left, x.origin + right, tile.soft_x)
    tile.stretch_y = _coarsen(coarse.y, y.origin + top, y.origin + bottom, tile.soft_y)
    tile.is_coarse, coarse.mode, coarse.antialias = max(tile.soft_x, tile.soft_y) > _MOST_BLUR, operation.mode, True
    coarse.floors = False
    window.left, window.top = (0, 0) if tile.is_coarse else (coarse.x.origin, coarse.y.origin)
    window.right, window.bottom = window.left + coarse.x.size, window.top + coarse.y.size
    assign(tile.inner, operation.projection)
    move_output(tile.inner, 0, 1.0, float(column))
    move_output(tile.inner, 1, 1.0, float(row))
    assign(tile.grid, tile.inner)
    scale_x, scale_y = coarse.x.size / coarse.x.length, coarse.y.size / coarse.y.length
    move_input(tile.grid, 0, scale_x, 0.5 - left * scale_x)
    move_input(tile.grid, 1, scale_y, 0.5 - top * scale_y)
    return 0
