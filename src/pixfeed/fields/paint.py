"""Draw pose maps: joint heatmaps, part affinity fields and loss weights.

Joints are (x, y, visibility) in continuous pixels. Cell j of a grid has its centre at `stride * (j + 0.5)`.
"""

from math import ceil, exp, floor, sqrt

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Doubles, Floats, Ints, Pointer, Struct, address, clear, copy
from pixfeed.plan.projection import limited

_CUT_OFF = 4.6052  # a Gaussian ends where it falls below 1%
_TIE = 1e-6  # cells on a limb's boundary belong to it, however its direction was rounded
_CAFFE_STRIDE = 8.0  # the original's limbs ignore the stride


class Style(Struct):
    stride: int
    sigma: float
    center_sigma: float
    caffe: int
    joint_count: int
    joints: Doubles  # (people, joint_count, 3)
    limb_count: int
    limbs: Ints
    tap_count: int  # the filter that shrinks the mask; its taps are centred on a cell
    taps: Floats


class Sheet(Struct):
    """One output image. Maps that are not wanted are null."""

    first: int  # its people
    end: int
    center_x: float
    center_y: float
    height: int  # in pixels
    width: int
    mask: Bytes
    heatmaps: Floats
    primary_heatmaps: Floats
    pafs: Floats
    weights: Floats
    center_map: Floats


@helper
def _cells(low: float, high: float, count: int) -> tuple[int, int]:
    """The range of whole numbers from `low` to `high` inclusive, cut to a grid."""
    return ceil(limited(low, 0.0, float(count))), floor(limited(high, -1.0, count - 1.0)) + 1


@routine
def _gaussian(plane: Floats, rows: int, columns: int, x: float, y: float, sigma: float, adds: int) -> int:
    """The centre and sigma are in cells."""
    reach = sigma * sqrt(2 * _CUT_OFF)
    (top, bottom), (left, right) = _cells(y - reach, y + reach, rows), _cells(x - reach, x + reach, columns)
    for row in range(top, bottom):
        for column in range(left, right):
            exponent = ((column - x) * (column - x) + (row - y) * (row - y)) / (2 * sigma * sigma)
            if exponent <= _CUT_OFF:
                before, value = plane[row * columns + column], exp(-exponent)
                plane[row * columns + column] = min(before + value, 1.0) if adds else max(before, value)
    return 0


@routine
def _heatmaps(out: Floats, style: Style, first: int, end: int, rows: int, columns: int) -> int:
    cells, count, stride = rows * columns, style.joint_count, style.stride
    clear(out, (count + 1) * cells)
    for number in range(first * count, end * count):
        joint, plane = style.joints + 3 * number, out + number % count * cells
        if joint[2] > 0:
            _gaussian(
                plane,
                rows,
                columns,
                joint[0] / stride - 0.5,
                joint[1] / stride - 0.5,
                style.sigma / stride,
                style.caffe,
            )
    background = out + count * cells
    for start in range(0, count * cells, cells):
        for cell in range(cells):
            background[cell] = max(background[cell], out[start + cell])
    for cell in range(cells):
        background[cell] = 1 - background[cell]
    return 0


@helper
def _on_grid(pixels: float, style: Style) -> float:
    return (pixels - 0.5) / _CAFFE_STRIDE if style.caffe else pixels / style.stride - 0.5


@helper
def _candidates(one: float, other: float, count: int, style: Style) -> tuple[int, int]:
    low, high = min(one, other) - 1, max(one, other) + 1
    if style.caffe:  # both ends rounded, and the last left out
        return floor(limited(low + 0.5, 0.0, float(count))), floor(limited(high + 0.5, 0.0, float(count)))
    return _cells(low - _TIE, high + _TIE, count)


@routine
def _limb(field: Floats, covers: Floats, rows: int, columns: int, start: Doubles, stop: Doubles, style: Style) -> int:
    """Add one person's limb to an x plane and the y plane after it. `covers` counts the people in each cell."""
    ax, ay, bx, by = (
        _on_grid(start[0], style),
        _on_grid(start[1], style),
        _on_grid(stop[0], style),
        _on_grid(stop[1], style),
    )
    length = sqrt((bx - ax) * (bx - ax) + (by - ay) * (by - ay))
    if not length > 0:
        return 0
    vx, vy, cells = (bx - ax) / length, (by - ay) / length, rows * columns
    (top, bottom), (left, right) = _candidates(ay, by, rows, style), _candidates(ax, bx, columns, style)
    for row in range(top, bottom):
        for column in range(left, right):
            along, across = (column - ax) * vx + (row - ay) * vy, (column - ax) * vy - (row - ay) * vx
            if abs(across) <= 1 + _TIE and (style.caffe or -_TIE <= along <= length + _TIE):
                cell = row * columns + column
                covers[cell] = 1 if style.caffe else covers[cell] + 1  # there, the last person wins
                field[cell] += (vx - field[cell]) / covers[cell]
                field[cells + cell] += (vy - field[cells + cell]) / covers[cell]
    return 0


@routine
def _shrink_mask(out: Floats, line: Floats, sheet: Sheet, style: Style, rows: int, columns: int) -> int:
    stride, count, taps, width = style.stride, style.tap_count, style.taps, sheet.width
    for row in range(rows):
        clear(line, width)
        for tap in range(count):
            y = min(max(row * stride + (stride - count) // 2 + tap, 0), sheet.height - 1)
            pixels, weight = sheet.mask + y * width, taps[tap]
            for x in range(width):
                line[x] += np.float32(np.int32(pixels[x])) * weight
        for column in range(columns):
            total = 0.0
            for tap in range(count):
                total += line[min(max(column * stride + (stride - count) // 2 + tap, 0), width - 1)] * taps[tap]
            out[row * columns + column] = limited(float(floor(total + 0.5)) if style.caffe else total, 0.0, 255.0) / 255
    return 0


@helper
def _weights(sheet: Sheet, style: Style, scratch: Floats, rows: int, columns: int) -> None:
    cells, limbs, weights = rows * columns, style.limb_count, sheet.weights
    if address(sheet.mask):
        _shrink_mask(weights, scratch, sheet, style, rows, columns)
    else:
        for cell in range(cells):
            weights[cell] = 1
    for channel in range(1, 2 * limbs + style.joint_count + 1):
        copy(weights + channel * cells, weights, cells)
    for joint in range(style.joint_count if sheet.first < sheet.end else 0):
        if style.joints[3 * (sheet.first * style.joint_count + joint) + 2] < 0:  # the data set lacks this joint
            clear(weights + (joint if style.caffe else 2 * limbs + joint) * cells, cells)
            for limb in range(0 if style.caffe else limbs):
                if style.limbs[2 * limb] == joint or style.limbs[2 * limb + 1] == joint:
                    clear(weights + 2 * limb * cells, 2 * cells)


@routine
def paint(sheets: Pointer[Sheet], count: int, style: Style, scratch: Floats) -> int:
    """`scratch` has room for any sheet's grid, or a row of its pixels."""
    for number in range(count):
        sheet = sheets[number]
        rows, columns = sheet.height // style.stride, sheet.width // style.stride
        cells = rows * columns
        if address(sheet.heatmaps):
            _heatmaps(sheet.heatmaps, style, sheet.first, sheet.end, rows, columns)
        if address(sheet.primary_heatmaps):
            _heatmaps(sheet.primary_heatmaps, style, sheet.first, min(sheet.first + 1, sheet.end), rows, columns)
        for limb in range(style.limb_count if address(sheet.pafs) else 0):
            clear(sheet.pafs + 2 * limb * cells, 2 * cells)
            clear(scratch, cells)
            for person in range(sheet.first, sheet.end):
                joints = style.joints + 3 * style.joint_count * person
                start, stop = joints + 3 * style.limbs[2 * limb], joints + 3 * style.limbs[2 * limb + 1]
                if start[2] > 0 and stop[2] > 0:
                    _limb(sheet.pafs + 2 * limb * cells, scratch, rows, columns, start, stop, style)
        if address(sheet.weights):
            _weights(sheet, style, scratch, rows, columns)
        if address(sheet.center_map):
            clear(sheet.center_map, sheet.height * sheet.width)
            x, y = sheet.center_x - 0.5, sheet.center_y - 0.5
            _gaussian(sheet.center_map, sheet.height, sheet.width, x, y, style.center_sigma, 0)
    return 0
