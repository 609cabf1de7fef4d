"""The kernel that finds an image's statistics for other kernels, and the one that equalises it by them."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import levels as cpu_levels
from pixfeed.backends.cuda import tasks
from pixfeed.backends.cuda.kernel_support import (
    AUX,
    CHANNELS,
    FLOAT32,
    LENGTH,
    MODE,
    SOURCE,
    TARGET,
    UINT8,
    X,
    Y,
    clipped,
    constants,
    floats_at,
    int32_field,
    own_task,
    pixel_count,
    put,
)
from pixfeed.backends.cuda.value_kernels.support import (
    is_as_pillow,
    parameter,
    parameters_of,
    pixel_block,
    plane_pitch_of,
    seen_picture,
)
from pixfeed.backends.cuda.value_kernels.tone import BLUE_SHARE, GREEN_SHARE, RED_SHARE
from pixfeed.plan.operations import levels

WHITE = parameter(levels.EQUALIZE_OPERATION, "white")  # gains and histograms need it here
EQUALIZER = parameter(levels.EQUALIZE_OPERATION, "equalizer")
AS_PILLOW, AS_OPENCV = constants(levels.AS_PILLOW, levels.AS_OPENCV)
LOWEST, HIGHEST, MEAN, VARIANCE, SUMMARY_SIZE = constants(*range(5))
BINS = tl.constexpr(cpu_levels.BINS)
BINS_TO_WHITE = tl.constexpr(cpu_levels.BINS_TO_WHITE)
MEAN_GREY = tl.constexpr(tasks.MEAN_GREY)
GAINS_AND_BIASES = tl.constexpr(tasks.GAINS_AND_BIASES)
EQUALIZING_TABLES = tl.constexpr(tasks.EQUALIZING_TABLES)


@triton.jit
def _bins(values: tl.tensor, white: tl.tensor, TYPE: tl.constexpr) -> Any:
    if TYPE == UINT8:
        bins = values.to(tl.int32)
    else:
        bins = clipped(values.to(tl.float64) * (BINS_TO_WHITE / white.to(tl.float64)), 0.0, BINS - 1.0).to(tl.int32)
    return bins


@triton.jit
def grey_share(channel: tl.tensor, channels: tl.tensor) -> Any:
    """A channel's share of grey. Channels that are not red, green and blue count alike."""
    rgb_share = tl.where(channel == 0, RED_SHARE, tl.where(channel == 1, GREEN_SHARE, BLUE_SHARE))
    return tl.where(channels == 3, rgb_share, 1.0 / channels)


@triton.jit
def summary_of(task: tl.tensor, channel: tl.tensor) -> Any:
    """Where `tally` leaves a channel's LOWEST, HIGHEST, MEAN and VARIANCE, after the gains and biases."""
    return floats_at(task, AUX) + 2 * int32_field(task, SOURCE + CHANNELS) + SUMMARY_SIZE * channel


@triton.jit
def _store_equalizing_table(
    tables: tl.tensor, channel: tl.tensor, counts: tl.tensor, total: tl.tensor, white: tl.tensor, rule: tl.tensor
) -> None:
    """Give each bin its new value, dividing the pixels up between the levels by one of the EQUALIZERS."""
    level = tl.arange(0, BINS)
    counted = tl.cumsum(counts) - tl.where(rule == AS_PILLOW, counts, 0)
    if rule == AS_OPENCV:
        darkest = tl.sum(tl.where(level == tl.min(tl.where(counts > 0, level, BINS)), counts, 0))
        shared = (total - darkest).to(tl.int64)
        doubled = tl.maximum(counted - darkest, 0).to(tl.int64) * (2 * (BINS - 1))
        new_level = tl.where(shared > 0, ((doubled + shared) // tl.maximum(2 * shared, 1)).to(tl.int32), level)
    else:
        last = tl.max(tl.where(counts > 0, level, 0))
        per_level = (total - tl.sum(tl.where(level == last, counts, 0))) // (BINS - 1)
        spread = tl.minimum((counted + per_level // 2) // tl.maximum(per_level, 1), BINS - 1)
        new_level = tl.where(per_level > 0, spread, level)
    entries = tables + channel * BINS + level
    tl.store(entries, (new_level * (white.to(tl.float64) / (BINS - 1))).to(tl.float32))


@triton.jit
def tally(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """One program reads all that an operation sees, and leaves at `aux` what its task's `mode` asks for.

    That is the mean grey; or each channel's gain and then each one's bias, which stretch it from black to white, and
    each one's summary; or a table of `BINS` values for each channel, which equalises it.
    """
    task = own_task(table)
    corner, row_pitch, pixel_pitch, plane_pitch = seen_picture(task, IN)
    channels = int32_field(task, SOURCE + CHANNELS)
    width = int32_field(task, X + LENGTH)
    mode = int32_field(task, MODE)
    out = floats_at(task, AUX)
    count = width * int32_field(task, Y + LENGTH)
    white = tl.load(parameters_of(task) + WHITE)
    grey = tl.zeros([], tl.float64)
    for channel in range(channels):
        counts = tl.zeros([BINS], tl.int32)
        totals = tl.zeros([BLOCK], tl.float64)
        squares = tl.zeros([BLOCK], tl.float64)
        counted = tl.zeros([BLOCK], tl.int32)
        lows = tl.full([BLOCK], float("inf"), tl.float32)
        highs = tl.full([BLOCK], -float("inf"), tl.float32)
        for start in range(0, count, BLOCK):
            number = start + tl.arange(0, BLOCK)
            pixels = corner + (number // width) * row_pitch + (number % width) * pixel_pitch + channel * plane_pitch
            live = number < count
            values = tl.load(pixels, live, 0).to(tl.float32)
            if mode == EQUALIZING_TABLES:
                counts += tl.histogram(_bins(values, white, IN), BINS, live)
            lows = tl.where(live & (values < lows), values, lows)
            highs = tl.where(live & (values > highs), values, highs)
            is_data = live & (values == values)  # and not NaN
            data = tl.where(is_data, values, 0.0).to(tl.float64)
            totals += data
            if mode == GAINS_AND_BIASES:
                squares += data * data
            counted += is_data.to(tl.int32)
        mean = tl.sum(totals) / tl.maximum(tl.sum(counted), 1)
        if mode == EQUALIZING_TABLES:
            _store_equalizing_table(out, channel, counts, count, white, tl.load(parameters_of(task) + EQUALIZER))
        if mode == GAINS_AND_BIASES:
            low = tl.min(lows).to(tl.float64)
            high = tl.max(highs).to(tl.float64)
            varies = high > low
            gain = tl.where(varies, white / tl.where(varies, high - low, 1.0), 1.0).to(tl.float32)
            tl.store(out + channel, gain)
            bias_at = out + channels + channel
            least_fraction = tl.where(is_as_pillow(task), 1 / tl.maximum(high - low, 1.0), 1.0)  # it rounds down
            rounding = (0.5 if IN < FLOAT32 else 0.0) * least_fraction
            tl.store(bias_at, (tl.where(varies, -low * gain, 0.0) + rounding).to(tl.float32))
            summary = summary_of(task, channel)
            variance = tl.sum(squares) / tl.maximum(tl.sum(counted), 1) - mean * mean
            tl.store(summary + LOWEST, low.to(tl.float32))
            tl.store(summary + HIGHEST, high.to(tl.float32))
            tl.store(summary + MEAN, mean.to(tl.float32))
            tl.store(summary + VARIANCE, tl.maximum(variance, 0.0).to(tl.float32))
        grey += mean * grey_share(channel, channels)
    if mode == MEAN_GREY:
        tl.store(out, grey.to(tl.float32))


@triton.jit
def look_up(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Replace each value by its bin's, in the tables that `tally` has left at `aux`."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, IN)
    white = tl.load(parameters_of(task) + WHITE)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(int32_field(task, TARGET + CHANNELS)):
            bins = _bins(tl.load(pixels + channel * plane_pitch, live, 0).to(tl.float32), white, IN)
            put(out + channel * out_plane_pitch, tl.load(floats_at(task, AUX) + channel * BINS + bins), live, OUT)
