"""The kernel for a chain of tones. Its arithmetic is that of `backends.cpu.tone_formulas`."""

from typing import Any

import triton
import triton.language as tl

from pixfeed.backends.cpu import tone_formulas
from pixfeed.backends.cuda.kernel_support import (
    AUX,
    CHANNELS,
    COUNT,
    SOURCE,
    TABLE,
    TARGET,
    clip_and_round,
    clipped,
    floats_at,
    int32_field,
    load_three,
    own_task,
    pixel_count,
    put_three,
    words_at,
)
from pixfeed.backends.cuda.value_kernels.support import (
    OPERATION_AS_PILLOW,
    OPERATION_FLOATS,
    OPERATION_MODE,
    OPERATION_VALUES,
    OPERATION_WORDS,
    parameter,
    pixel_block,
    plane_pitch_of,
)
from pixfeed.plan import primitives
from pixfeed.plan.operations.tone import TONE_OPERATION

FIRST = parameter(TONE_OPERATION, "first")
SECOND = parameter(TONE_OPERATION, "second")
WHITE = parameter(TONE_OPERATION, "white")

BLEND = tl.constexpr(primitives.BLEND)
CONTRAST = tl.constexpr(primitives.CONTRAST)
HUE = tl.constexpr(primitives.HUE)
SOLARIZE = tl.constexpr(primitives.SOLARIZE)
POSTERIZE = tl.constexpr(primitives.POSTERIZE)
RED_SHARE = tl.constexpr(tone_formulas.RED_SHARE)
GREEN_SHARE = tl.constexpr(tone_formulas.GREEN_SHARE)
BLUE_SHARE = tl.constexpr(tone_formulas.BLUE_SHARE)
LEAST_CHROMA = tl.constexpr(tone_formulas.LEAST_CHROMA)


@triton.jit
def channel_from_hue(hue: tl.tensor, offset: tl.tensor, highest: tl.tensor, chroma: tl.tensor) -> Any:
    """One channel of a colour in HSV. `offset` is 5 for red, 3 for green and 1 for blue."""
    sector = tl.where(hue + offset < 6, hue + offset, hue + offset - 6)
    return highest - chroma * clipped(tl.minimum(sector, 4 - sector), 0.0, 1.0)


@triton.jit
def _from_hue(hue: tl.tensor, highest: tl.tensor, chroma: tl.tensor) -> Any:
    return (
        channel_from_hue(hue, 5, highest, chroma),
        channel_from_hue(hue, 3, highest, chroma),
        channel_from_hue(hue, 1, highest, chroma),
    )


@triton.jit
def hexagon(red: tl.tensor, green: tl.tensor, blue: tl.tensor) -> Any:
    """HSV's value, its chroma, and its hue times that chroma. The hue is in sixths of a turn, from -1 to 5."""
    highest = tl.maximum(tl.maximum(red, green), blue)
    chroma = highest - tl.minimum(tl.minimum(red, green), blue)
    if_not_red = tl.where(green < highest, red - green + chroma * 4, blue - red + chroma * 2)
    return highest, chroma, tl.where(red < highest, if_not_red, green - blue)


@triton.jit
def _turn_hue(red: tl.tensor, green: tl.tensor, blue: tl.tensor, turns: tl.tensor) -> Any:
    """Turn HSV's hue, which is counted here in sixths of a turn. Saturation and value stay."""
    highest, chroma, hue_times_chroma = hexagon(red, green, blue)
    hue = tl.div_rn(hue_times_chroma, tl.maximum(chroma, LEAST_CHROMA)) + 6 * turns
    hue = tl.where(hue < 0, hue + 6, tl.where(hue < 6, hue, hue - 6))
    return _from_hue(hue, highest, chroma)


@triton.jit
def _as_byte(shares: tl.tensor) -> Any:
    """Shares from 0 to 1 as whole numbers to 255. They are rounded down, so the product must be exact."""
    return (shares.to(tl.float64) * 255).to(tl.int32).to(tl.float32)


@triton.jit
def _pillow_hue(red: tl.tensor, green: tl.tensor, blue: tl.tensor, highest: tl.tensor, chroma: tl.tensor) -> Any:
    """The hue from 0 to 255, with each rounding where Pillow has it."""
    own_hue = tl.where(red < highest, tl.where(green < highest, 4.0, 2.0), 0.0)
    ahead = tl.where(red < highest, tl.where(green < highest, red, blue), green)
    behind = tl.where(red < highest, tl.where(green < highest, green, red), blue)
    shortfall = tl.div_rn(highest - tl.maximum(ahead, behind), tl.maximum(chroma, LEAST_CHROMA))
    sixths = tl.where(ahead < behind, (own_hue - 1) + shortfall, (own_hue + 1) - shortfall)
    turns = sixths.to(tl.float64) / 6
    return _as_byte(tl.where(turns < 0, turns + 1, turns).to(tl.float32))


@triton.jit
def _turn_hue_as_pillow(red: tl.tensor, green: tl.tensor, blue: tl.tensor, turns: tl.tensor) -> Any:
    """Turn the hue of bytes by way of Pillow's HSV, in which hue and saturation are bytes too."""
    highest = tl.maximum(tl.maximum(red, green), blue)
    chroma = highest - tl.minimum(tl.minimum(red, green), blue)
    saturation = _as_byte(tl.div_rn(chroma, tl.maximum(highest, 1.0)))
    hue = _pillow_hue(red, green, blue, highest, chroma) + ((turns.to(tl.float64) * 255).to(tl.int32) & 255)
    hue = tl.where(hue < 256, hue, hue - 256) * (6 / 255)
    chroma = highest * saturation * (1 / 255)
    return _from_hue(hue, highest, chroma)


@triton.jit
def enhance(values: tl.tensor, plain: tl.tensor, factor: tl.tensor) -> Any:
    """Scale the distance of bytes from their `plain` values, as Pillow's enhancers do. Ties round up."""
    return tl.floor(plain + (values - plain) * factor + 0.5)


@triton.jit
def _change_channel(
    values: tl.tensor, offset: tl.tensor, kind: tl.tensor, first: tl.tensor, second: tl.tensor, white: tl.tensor
) -> Any:
    """Any tone but HUE, on one channel. `offset` is what a blend or a change of contrast adds."""
    if kind == SOLARIZE:
        values = tl.where(values < first, values, white - values)
    elif kind == POSTERIZE:
        values = tl.div_rn(tl.floor(clipped(values * first, 0.0, second)), first)
    else:
        values = values * first + offset
    return values


@triton.jit
def tone(table: tl.tensor, IN: tl.constexpr, OUT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """Run `count` operations, on three channels at a time. `aux` has the mean grey, if the first needs it."""
    task = own_task(table)
    plane_pitch = plane_pitch_of(task, SOURCE, IN)
    out_plane_pitch = plane_pitch_of(task, TARGET, IN)
    channels = int32_field(task, SOURCE + CHANNELS)
    out_channels = int32_field(task, TARGET + CHANNELS)
    operations = words_at(tl.load(task + TABLE))
    mean = tl.load(floats_at(task, AUX), tl.load(task + AUX) != 0, 0.0)
    for start in range(tl.program_id(1) * BLOCK, pixel_count(task), tl.num_programs(1) * BLOCK):
        pixels, out, _, _, live = pixel_block(task, start, IN, BLOCK)
        for channel in range(0, channels, 3):
            planes = pixels + channel * plane_pitch
            red, green, blue = load_three(planes, plane_pitch, live, channels - channel, tl.float32)
            for position in range(int32_field(task, COUNT)):
                kind = int32_field(operations, position * OPERATION_WORDS + OPERATION_MODE)
                parameters = floats_at(task, TABLE) + position * OPERATION_FLOATS + OPERATION_VALUES
                first = tl.load(parameters + FIRST)
                second = tl.load(parameters + SECOND)
                white = tl.load(parameters + WHITE)
                as_pillow = int32_field(operations, position * OPERATION_WORDS + OPERATION_AS_PILLOW) != 0
                grey = red * RED_SHARE + green * GREEN_SHARE + blue * BLUE_SHARE
                if (kind == HUE) & as_pillow:
                    red, green, blue = _turn_hue_as_pillow(red, green, blue, first)
                elif kind == HUE:
                    red, green, blue = _turn_hue(red, green, blue, first)
                elif ((kind == BLEND) | (kind == CONTRAST)) & as_pillow:
                    plain = tl.floor(tl.where(second != 0, grey, tl.where(kind == CONTRAST, mean, 0.0)) + 0.5)
                    red = enhance(red, plain, first)
                    green = enhance(green, plain, first)
                    blue = enhance(blue, plain, first)
                else:
                    offset = grey * second + tl.where(kind == CONTRAST, 1 - first, 0.0) * mean
                    red = _change_channel(red, offset, kind, first, second, white)
                    green = _change_channel(green, offset, kind, first, second, white)
                    blue = _change_channel(blue, offset, kind, first, second, white)
                red = clip_and_round(red, 0.0, white, IN)
                green = clip_and_round(green, 0.0, white, IN)
                blue = clip_and_round(blue, 0.0, white, IN)
            out_planes = out + channel * out_plane_pitch
            put_three(out_planes, out_plane_pitch, (red, green, blue), live, out_channels - channel, OUT)
