"""Kernels that change values and leave pixels in their places. Each task's `table` has its operations."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import levels
from pixfeed.backends.cpu import noise as cpu_noise
from pixfeed.backends.cpu import tone as cpu_tone
from pixfeed.backends.cuda import tasks
from pixfeed.backends.cuda.kernel_support import (
    AUX,
    CHANNELS,
    CONSTANTS,
    COUNT,
    FLOAT32,
    LENGTH,
    MODE,
    OFFSET,
    OPERATION,
    OPERATION_MODE,
    ORIGIN,
    SOURCE,
    TABLE,
    TARGET,
    UINT8,
    VALUES,
    VARIANT,
    X,
    Y,
    clipped,
    constants,
    floats_at,
    load_three,
    own_task,
    picture,
    pixel_count,
    places,
    put,
    put_three,
    settled,
    small,
    words_at,
)
from pixfeed.plan import primitives

RED, GREEN, BLUE, BINS = constants(*cpu_tone.GREY_WEIGHTS, levels.BINS)
CONTRAST, HUE, SOLARIZE, POSTERIZE = constants(
    primitives.CONTRAST, primitives.HUE, primitives.SOLARIZE, primitives.POSTERIZE
)
SUMMARY, STRETCHING, EQUALIZING = constants(tasks.SUMMARY, tasks.STRETCHING, tasks.EQUALIZING)
FIRST, SECOND, _, WHITE = constants(*range(4))  # an operation's values, as the CPU's kernels name them
AMOUNT, FILTER_LOW, FILTER_HIGH = constants(*range(3))
MEAN, SIGMA, LOW, HIGH, KEY, OTHER_KEY, TOP, LEFT, BOTTOM, RIGHT = constants(*range(10))
MIX_1, MIX_2 = constants(*cpu_noise.MIXERS)
C0, C1, C2, D1, D2, D3 = constants(*cpu_noise.INVERSE_NORMAL)


@triton.jit
def _seen(task: tl.tensor, TYPE: tl.constexpr) -> Any:
    """The source, from the first pixel that the operation sees."""
    pixels, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, TYPE)
    return (
        pixels + small(task, Y + ORIGIN) * row_pitch + small(task, X + ORIGIN) * pixel_pitch,
        row_pitch,
        pixel_pitch,
        plane_pitch,
    )


@triton.jit
def _pair(task: tl.tensor, start: tl.tensor, TYPE: tl.constexpr, BLOCK: tl.constexpr) -> Any:
    """Some output pixels: where they are read and written, their places in what the operation sees, and which exist."""
    y, x, live = places(task, start, BLOCK)
    pixels, row_pitch, pixel_pitch, _ = _seen(task, TYPE)
    out, out_row_pitch, out_pixel_pitch, _ = picture(task, TARGET, TYPE)
    row, column = y + small(task, Y + OFFSET), x + small(task, X + OFFSET)
    return (
        pixels + row * row_pitch + column * pixel_pitch,
        out + y * out_row_pitch + x * out_pixel_pitch,
        row,
        column,
        live,
    )


@triton.jit
def _bins(values: tl.tensor, white: tl.tensor, TYPE: tl.constexpr) -> Any:
    if TYPE == UINT8:
        bins = values.to(tl.int32)
    else:
        bins = clipped(values.to(tl.float64) * ((BINS - 0.001) / white.to(tl.float64)), 0.0, BINS - 1.0).to(tl.int32)
    return bins


@triton.jit
def tally(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """One program reads all that an operation sees, and leaves at `aux` what its `mode` asks for."""
    task = own_task(table)
    pixels, row_pitch, pixel_pitch, plane_pitch = _seen(task, IN)
    channels, width, mode, out = (
        small(task, SOURCE + CHANNELS),
        small(task, X + LENGTH),
        small(task, MODE),
        floats_at(task, AUX),
    )
    count, white, grey = (
        width * small(task, Y + LENGTH),
        tl.load(floats_at(task, TABLE) + VALUES),
        tl.zeros([], tl.float64),
    )
    for channel in range(channels):
        counts, totals = tl.zeros([BINS], tl.int32), tl.zeros([BLOCK], tl.float64)
        lows, highs = tl.full([BLOCK], float("inf"), tl.float32), tl.full([BLOCK], -float("inf"), tl.float32)
        for start in range(0, count, BLOCK):
            number = start + tl.arange(0, BLOCK)
            given = pixels + (number // width) * row_pitch + (number % width) * pixel_pitch + channel * plane_pitch
            values = tl.load(given, number < count, 0).to(tl.float32)
            if mode == EQUALIZING:
                counts += tl.histogram(_bins(values, white, IN), BINS, number < count)
            lows = tl.where((number < count) & (values < lows), values, lows)
            highs = tl.where((number < count) & (values > highs), values, highs)
            totals += values.to(tl.float64)
        if mode == EQUALIZING:
            level = tl.arange(0, BINS)
            each = (count - tl.sum(tl.where(level == tl.max(tl.where(counts > 0, level, 0)), counts, 0))) // (BINS - 1)
            spread = tl.minimum((tl.cumsum(counts) - counts + each // 2) // tl.maximum(each, 1), BINS - 1)
            tl.store(
                out + channel * BINS + level,
                (tl.where(each > 0, spread, level) * (white.to(tl.float64) / (BINS - 1))).to(tl.float32),
            )
        if mode == STRETCHING:
            low, high = tl.min(lows).to(tl.float64), tl.max(highs).to(tl.float64)
            gain = tl.where(high > low, white / tl.where(high > low, high - low, 1.0), 1.0).to(tl.float32)
            tl.store(out + channel, gain)
            tl.store(
                out + channels + channel, (tl.where(high > low, -low * gain, 0.0) + 0.5 * (IN < FLOAT32)).to(tl.float32)
            )
        share = tl.where(channel == 0, RED, tl.where(channel == 1, GREEN, BLUE))
        grey += tl.sum(totals) / count * tl.where(channels == 3, share, 1.0 / channels)
    if mode == SUMMARY:
        tl.store(out, grey.to(tl.float32))


@triton.jit
def look_up(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """`aux` has a table for each channel."""
    task = own_task(table)
    plane_pitch, out_plane_pitch = picture(task, SOURCE, IN)[3], picture(task, TARGET, IN)[3]
    white = tl.load(floats_at(task, TABLE) + VALUES)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        given, out, _, _, live = _pair(task, start, IN, BLOCK)
        for channel in range(small(task, TARGET + CHANNELS)):
            bins = _bins(tl.load(given + channel * plane_pitch, live, 0).to(tl.float32), white, IN)
            put(out + channel * out_plane_pitch, tl.load(floats_at(task, AUX) + channel * BINS + bins), live, OUT)


@triton.jit
def _hue_channel(hue: tl.tensor, offset: tl.tensor, highest: tl.tensor, chroma: tl.tensor) -> Any:
    sector = tl.where(hue + offset < 6, hue + offset, hue + offset - 6)
    return highest - chroma * clipped(tl.minimum(sector, 4 - sector), 0.0, 1.0)


@triton.jit
def _turn_hue(red: tl.tensor, green: tl.tensor, blue: tl.tensor, turns: tl.tensor) -> Any:
    highest = tl.maximum(tl.maximum(red, green), blue)
    chroma = highest - tl.minimum(tl.minimum(red, green), blue)
    along = tl.where(green < highest, red - green + chroma * 4, blue - red + chroma * 2)
    hue = tl.div_rn(tl.where(red < highest, along, green - blue), tl.maximum(chroma, 1e-20)) + 6 * turns
    hue = tl.where(hue < 0, hue + 6, tl.where(hue < 6, hue, hue - 6))
    return (
        _hue_channel(hue, 5, highest, chroma),
        _hue_channel(hue, 3, highest, chroma),
        _hue_channel(hue, 1, highest, chroma),
    )


@triton.jit
def _alone(
    values: tl.tensor, rest: tl.tensor, kind: tl.tensor, first: tl.tensor, second: tl.tensor, white: tl.tensor
) -> Any:
    if kind == SOLARIZE:
        values = tl.where(values < first, values, white - values)
    elif kind == POSTERIZE:
        values = tl.div_rn(tl.floor(clipped(values * first, 0.0, second)), first)
    else:
        values = values * first + rest
    return values


@triton.jit
def tone(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """`count` operations, on three channels at a time. `aux` has the mean grey, if the first needs it."""
    task = own_task(table)
    plane_pitch, out_plane_pitch = picture(task, SOURCE, IN)[3], picture(task, TARGET, IN)[3]
    channels, kept = small(task, SOURCE + CHANNELS), small(task, TARGET + CHANNELS)
    operations, mean = (
        words_at(tl.load(task + TABLE)),
        tl.load(floats_at(task, AUX), tl.load(task + AUX) != 0, 0.0),
    )
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        given, out, _, _, live = _pair(task, start, IN, BLOCK)
        for channel in range(0, channels, 3):
            red, green, blue = load_three(
                given + channel * plane_pitch, plane_pitch, live, channels - channel, tl.float32
            )
            for position in range(small(task, COUNT)):
                kind, values = (
                    small(operations, position * OPERATION + OPERATION_MODE),
                    floats_at(task, TABLE) + 2 * position * OPERATION + VALUES,
                )
                amount, second, white = tl.load(values + FIRST), tl.load(values + SECOND), tl.load(values + WHITE)
                if kind == HUE:
                    red, green, blue = _turn_hue(red, green, blue, amount)
                else:
                    rest = (red * RED + green * GREEN + blue * BLUE) * second + tl.where(
                        kind == CONTRAST, 1 - amount, 0.0
                    ) * mean
                    red, green = (
                        _alone(red, rest, kind, amount, second, white),
                        _alone(green, rest, kind, amount, second, white),
                    )
                    blue = _alone(blue, rest, kind, amount, second, white)
                red, green, blue = (
                    settled(red, 0.0, white, IN),
                    settled(green, 0.0, white, IN),
                    settled(blue, 0.0, white, IN),
                )
            put_three(out + channel * out_plane_pitch, out_plane_pitch, (red, green, blue), live, kept - channel, OUT)


@triton.jit
def sharpen(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    task = own_task(table)
    _, row_pitch, pixel_pitch, plane_pitch = picture(task, SOURCE, IN)
    out_plane_pitch, values = picture(task, TARGET, IN)[3], floats_at(task, TABLE) + VALUES
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        given, out, y, x, live = _pair(task, start, IN, BLOCK)
        inner = live & (y > 0) & (x > 0) & (y < small(task, Y + LENGTH) - 1) & (x < small(task, X + LENGTH) - 1)
        for channel in range(small(task, TARGET + CHANNELS)):
            own, total = tl.load(given + channel * plane_pitch, live, 0).to(tl.float32), tl.zeros([BLOCK], tl.float32)
            for tap in tl.static_range(9):
                near = given + channel * plane_pitch + (tap // 3 - 1) * row_pitch + (tap % 3 - 1) * pixel_pitch
                total += tl.load(near, inner, 0).to(tl.float32)
            own += tl.where(inner, (own * 9 - total) * ((tl.load(values + AMOUNT) - 1) / 13), 0.0)
            put(
                out + channel * out_plane_pitch,
                settled(own, tl.load(values + FILTER_LOW), tl.load(values + FILTER_HIGH), IN),
                live,
                OUT,
            )


@triton.jit
def _scrambled(bits: tl.tensor) -> Any:
    bits = (bits ^ (bits >> 16)) * tl.full([], MIX_1, tl.uint32)
    bits = (bits ^ (bits >> 15)) * tl.full([], MIX_2, tl.uint32)
    return bits ^ (bits >> 16)


@triton.jit
def _normal(bits: tl.tensor) -> Any:
    t = tl.sqrt(-2 * tl.log(((bits & 0x7FFFFFFF).to(tl.float32) + 0.5) * 2.0**-32))
    value = t - ((t * C2 + C1) * t + C0) / (((t * D3 + D2) * t + D1) * t + 1)
    return tl.where(bits >> 31 != 0, -value, value)


@triton.jit
def noise(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Add noise; or with `variant`, erase a rectangle to noise or to the fill at `constants`."""
    task = own_task(table)
    plane_pitch, out_plane_pitch = picture(task, SOURCE, IN)[3], picture(task, TARGET, IN)[3]
    values, channels, erases = (
        floats_at(task, TABLE) + VALUES,
        small(task, TARGET + CHANNELS),
        small(task, VARIANT) != 0,
    )
    key, other_key = tl.load(values + KEY).to(tl.uint32) << 8, tl.load(values + OTHER_KEY).to(tl.uint32)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        given, out, y, x, live = _pair(task, start, IN, BLOCK)
        changes = y >= 0
        if erases:
            changes = (y >= tl.load(values + TOP)) & (y < tl.load(values + BOTTOM))
            changes &= (x >= tl.load(values + LEFT)) & (x < tl.load(values + RIGHT))
        for channel in range(channels):
            own = tl.load(given + channel * plane_pitch, live, 0).to(tl.float32)
            place = (y * small(task, X + LENGTH) + x).to(tl.uint32) * channels.to(tl.uint32) + (
                channel + 0 * channels
            ).to(tl.uint32)
            changed = tl.where(erases, tl.load(floats_at(task, CONSTANTS) + channel, erases, 0.0), own)
            changed = (
                changed
                + _normal(_scrambled(_scrambled(place + key) ^ other_key)) * tl.load(values + SIGMA)
                + tl.load(values + MEAN)
            )
            changed = settled(changed, tl.load(values + LOW), tl.load(values + HIGH), IN)
            put(out + channel * out_plane_pitch, tl.where(changes, changed, own), live, OUT)
