"""Draw the maps that a pose model learns from.

The maps are on a *grid* with a *cell* for every `stride` pixels; cell j has its centre at `stride * (j + 0.5)`. Joints
are (x, y, visibility) in continuous pixels. A visibility of 0 means that the joint is not labelled, and a negative one
that the data set lacks it altogether.

    heatmaps     a plane for each joint, with a Gaussian at each person's; and last, one for the background
    pafs         part affinity fields: an x and a y plane for each limb, with its direction in the cells along it
    weights      of the loss, for each of those planes: the image's mask, or zero where a joint is lacking
    center_map   a Gaussian at the primary person, with a cell for every pixel

With `Style.caffe` they follow the original Caffe code of OpenPose, quirks included.
"""

from math import ceil, exp, floor, sqrt

import numpy as np

from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Doubles, Floats, Ints, Pointer, Struct, address, clear, copy
from pixfeed.plan.projection import clamped

_CUT_OFF = 4.6052  # of its exponent: a Gaussian ends where it falls below 1%
_TIE = 1e-6  # cells on a limb's boundary belong to it, however its direction was rounded
_CAFFE_STRIDE = 8.0  # the original's limbs ignore the stride

_X, _Y, _VISIBILITY = range(3)  # the numbers of a joint
_JOINT_SIZE = 3


class Style(Struct):
    """What all the images of one call share: how maps are drawn, and everyone's joints."""

    stride: int
    sigma: float  # of a joint's Gaussian, in pixels
    center_sigma: float
    caffe: int
    joint_count: int
    joints: Doubles  # (people, joint_count, 3)
    limb_count: int
    limbs: Ints  # (limb_count, 2): the joints at each limb's ends
    tap_count: int  # the filter that shrinks the mask; its taps are centred on a cell
    taps: Floats


class Sheet(Struct):
    """One output image, and where its maps go. Maps that are not wanted are null."""

    first: int  # the range of its people, of whom the first is the primary one
    end: int
    center_x: float
    center_y: float
    height: int  # in pixels
    width: int
    mask: Bytes  # from 0 to 255, or null to count every pixel
    heatmaps: Floats
    primary_heatmaps: Floats
    pafs: Floats
    weights: Floats
    center_map: Floats


@helper
def _cells_between(low: float, high: float, count: int) -> tuple[int, int]:
    """The range of whole numbers from `low` to `high` inclusive, cut to a grid of `count` cells."""
    first = ceil(clamped(low, 0.0, float(count)))
    last = floor(clamped(high, -1.0, count - 1.0))
    return first, last + 1


@routine
def draw_gaussian(plane: Floats, rows: int, columns: int, x: float, y: float, sigma: float, adds: int) -> int:
    """Draw a Gaussian whose centre and sigma are in cells. It `adds` to what is there, up to 1, or the larger stays."""
    reach = sigma * sqrt(2 * _CUT_OFF)
    top, bottom = _cells_between(y - reach, y + reach, rows)
    left, right = _cells_between(x - reach, x + reach, columns)
    for row in range(top, bottom):
        for column in range(left, right):
            exponent = ((column - x) * (column - x) + (row - y) * (row - y)) / (2 * sigma * sigma)
            if exponent <= _CUT_OFF:
                cell = row * columns + column
                before = plane[cell]
                value = exp(-exponent)
                plane[cell] = min(before + value, 1.0) if adds else max(before, value)
    return 0


@routine
def _draw_heatmaps(out: Floats, style: Style, first: int, end: int, rows: int, columns: int) -> int:
    """Draw the joints of the people from `first` to `end`, and then the background: 1 less the largest of the rest."""
    cells = rows * columns
    joint_count = style.joint_count
    stride = style.stride
    clear(out, (joint_count + 1) * cells)
    for number in range(first * joint_count, end * joint_count):
        joint = style.joints + _JOINT_SIZE * number
        plane = out + (number % joint_count) * cells
        if joint[_VISIBILITY] > 0:
            x = joint[_X] / stride - 0.5
            y = joint[_Y] / stride - 0.5
            draw_gaussian(plane, rows, columns, x, y, style.sigma / stride, style.caffe)

    background = out + joint_count * cells
    for plane_start in range(0, joint_count * cells, cells):
        for cell in range(cells):
            background[cell] = max(background[cell], out[plane_start + cell])
    for cell in range(cells):
        background[cell] = 1 - background[cell]
    return 0


@helper
def _to_cells(pixels: float, style: Style) -> float:
    """A coordinate of a limb's end, on the grid."""
    if style.caffe:
        return (pixels - 0.5) / _CAFFE_STRIDE
    return pixels / style.stride - 0.5


@helper
def _cells_near_limb(start: float, stop: float, count: int, style: Style) -> tuple[int, int]:
    """The range of cells, along one axis, that a limb with these ends may touch."""
    low = min(start, stop) - 1
    high = max(start, stop) + 1
    if style.caffe:  # both ends rounded, and the last left out
        return floor(clamped(low + 0.5, 0.0, float(count))), floor(clamped(high + 0.5, 0.0, float(count)))
    return _cells_between(low - _TIE, high + _TIE, count)


@routine
def _draw_limb(
    field: Floats, covers: Floats, rows: int, columns: int, start: Doubles, stop: Doubles, style: Style
) -> int:
    """Add one person's limb, between two joints, to an x plane and the y plane after it.

    Each cell within one cell of the limb holds the mean direction of the limbs over it, which `covers` counts.
    """
    start_x = _to_cells(start[_X], style)
    start_y = _to_cells(start[_Y], style)
    stop_x = _to_cells(stop[_X], style)
    stop_y = _to_cells(stop[_Y], style)
    span_x = stop_x - start_x
    span_y = stop_y - start_y
    length = sqrt(span_x * span_x + span_y * span_y)
    if not length > 0:
        return 0
    direction_x = span_x / length
    direction_y = span_y / length
    cells = rows * columns
    top, bottom = _cells_near_limb(start_y, stop_y, rows, style)
    left, right = _cells_near_limb(start_x, stop_x, columns, style)
    for row in range(top, bottom):
        for column in range(left, right):
            along = (column - start_x) * direction_x + (row - start_y) * direction_y
            across = (column - start_x) * direction_y - (row - start_y) * direction_x
            if abs(across) <= 1 + _TIE and (style.caffe or -_TIE <= along <= length + _TIE):
                cell = row * columns + column
                covers[cell] = 1 if style.caffe else covers[cell] + 1  # in Caffe, the last person wins
                field[cell] += (direction_x - field[cell]) / covers[cell]
                field[cells + cell] += (direction_y - field[cells + cell]) / covers[cell]
    return 0


@helper
def _draw_pafs(sheet: Sheet, style: Style, scratch: Floats, rows: int, columns: int) -> None:
    """Draw every limb whose joints are both labelled."""
    cells = rows * columns
    for limb in range(style.limb_count):
        clear(sheet.pafs + 2 * limb * cells, 2 * cells)
        clear(scratch, cells)
        for person in range(sheet.first, sheet.end):
            joints = style.joints + _JOINT_SIZE * style.joint_count * person
            start = joints + _JOINT_SIZE * style.limbs[2 * limb]
            stop = joints + _JOINT_SIZE * style.limbs[2 * limb + 1]
            if start[_VISIBILITY] > 0 and stop[_VISIBILITY] > 0:
                _draw_limb(sheet.pafs + 2 * limb * cells, scratch, rows, columns, start, stop, style)


@routine
def _shrink_mask(out: Floats, line: Floats, sheet: Sheet, style: Style, rows: int, columns: int) -> int:
    """Filter the mask down to the grid, from 0 to 1: first down the columns into `line`, and then along that."""
    stride = style.stride
    tap_count = style.tap_count
    taps = style.taps
    width = sheet.width
    first_tap = (stride - tap_count) // 2  # from a cell's first pixel
    for row in range(rows):
        clear(line, width)
        for tap in range(tap_count):
            y = min(max(row * stride + first_tap + tap, 0), sheet.height - 1)
            pixels = sheet.mask + y * width
            weight = taps[tap]
            for x in range(width):
                line[x] += np.float32(np.int32(pixels[x])) * weight
        for column in range(columns):
            total = 0.0
            for tap in range(tap_count):
                x = min(max(column * stride + first_tap + tap, 0), width - 1)
                total += line[x] * taps[tap]
            if style.caffe:  # which resizes the mask as bytes
                total = float(floor(total + 0.5))
            out[row * columns + column] = clamped(total, 0.0, 255.0) / 255
    return 0


@helper
def _draw_weights(sheet: Sheet, style: Style, scratch: Floats, rows: int, columns: int) -> None:
    """Draw a plane of weights for each plane of the part affinity fields, and then for each of the heatmaps."""
    cells = rows * columns
    limb_count = style.limb_count
    weights = sheet.weights
    if address(sheet.mask):
        _shrink_mask(weights, scratch, sheet, style, rows, columns)
    else:
        for cell in range(cells):
            weights[cell] = 1
    for plane in range(1, 2 * limb_count + style.joint_count + 1):
        copy(weights + plane * cells, weights, cells)

    # A joint that the data set lacks has no weight, and nor have its limbs. The primary person's joints tell.
    if sheet.first >= sheet.end:
        return
    for joint in range(style.joint_count):
        if style.joints[_JOINT_SIZE * (sheet.first * style.joint_count + joint) + _VISIBILITY] < 0:
            if style.caffe:  # which clears the plane of the joint's number, though that is a limb's
                clear(weights + joint * cells, cells)
                continue
            clear(weights + (2 * limb_count + joint) * cells, cells)
            for limb in range(limb_count):
                if style.limbs[2 * limb] == joint or style.limbs[2 * limb + 1] == joint:
                    clear(weights + 2 * limb * cells, 2 * cells)


@routine
def paint(sheets: Pointer[Sheet], count: int, style: Style, scratch: Floats) -> int:
    """Draw the wanted maps of `count` images. `scratch` must have room for any one's grid, or a row of its pixels."""
    for number in range(count):
        sheet = sheets[number]
        rows = sheet.height // style.stride
        columns = sheet.width // style.stride
        if address(sheet.heatmaps):
            _draw_heatmaps(sheet.heatmaps, style, sheet.first, sheet.end, rows, columns)
        if address(sheet.primary_heatmaps):
            _draw_heatmaps(sheet.primary_heatmaps, style, sheet.first, min(sheet.first + 1, sheet.end), rows, columns)
        if address(sheet.pafs):
            _draw_pafs(sheet, style, scratch, rows, columns)
        if address(sheet.weights):
            _draw_weights(sheet, style, scratch, rows, columns)
        if address(sheet.center_map):
            clear(sheet.center_map, sheet.height * sheet.width)
            x = sheet.center_x - 0.5
            y = sheet.center_y - 0.5
            draw_gaussian(sheet.center_map, sheet.height, sheet.width, x, y, style.center_sigma, 0)
    return 0
