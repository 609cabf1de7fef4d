"""Tone: brightness, contrast, saturation, hue, solarizing and posterizing. Neighbouring tones run as one pass."""

from dataclasses import dataclass

import numpy as np

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType, PerRow
from pixfeed.plan.operations.values import WHOLE_IMAGE, Binding, ValuePrimitive, check_kind

TONES = ("blend", "contrast", "hue", "solarize", "posterize")
BLEND, CONTRAST, HUE, SOLARIZE, POSTERIZE = range(len(TONES))

_GPU_KERNEL = "pixfeed.backends.cuda.value_kernels.tone.tone"

TONE_OPERATION = OperationType(
    name="tone",
    parameters=("first", "second", "offset", "white"),  # the CPU kernel works out `offset` from CONTRAST's mean
    modes=TONES,
    chains=True,
    cpu_kernel="pixfeed.backends.cpu.tone.tone",
    gpu=GpuLowering(_GPU_KERNEL),
    gpu_by_mode={CONTRAST: GpuLowering(_GPU_KERNEL, statistics="mean")},
)


@dataclass(frozen=True)
class Tone(ValuePrimitive):
    """Change each pixel by itself. The result is clipped to black and white, and rounded if it is an integer.

    BLEND gives `value * first + grey * second`. CONTRAST keeps `first` of the value's distance from the image's mean
    grey. HUE turns the colour by `first` turns. SOLARIZE inverts the values from `first` up. POSTERIZE gives
    `min(floor(value * first), second) / first`.

    Under Pillow's `Conventions`, BLEND keeps `first` of the value's distance from black if `second` is 0, and otherwise
    from the pixel's grey.

    Args:
        kind: BLEND, CONTRAST, HUE, SOLARIZE or POSTERIZE, per row.
        first: The kind's first number, per row. SOLARIZE's is in the image's own units.
        second: The kind's second number, per row, for BLEND and POSTERIZE.
        where: Whether it applies, per row.
        to_grey: Whether to keep only the first channel. It must then apply to every row.

    >>> from pixfeed.plan.primitives import BLEND, Tone
    >>> class Brighten(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Tone(BLEND, 1.5)]
    >>> pf.Pipeline(Brighten())(np.uint8([[0, 100, 200]])).ravel().tolist()
    [0, 150, 255]
    """

    kind: PerRow
    first: Amount
    second: Amount = 0
    where: Choice = True
    to_grey: bool = False

    operations = (TONE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        check_kind("Tone", self.kind, TONES)
        if images.channels != 3 and np.any((np.asarray(self.kind) == HUE) & self.where):
            raise images.error(f"turning the hue needs an RGB image, and this has {images.channels} channels")
        needs_mean = self.kind == CONTRAST
        margin = needs_mean * WHOLE_IMAGE  # for each row
        return Binding(
            TONE_OPERATION,
            {"first": self.first, "second": self.second, "offset": 0, "white": images.full_brightness()},
            self.where,
            mode=self.kind,
            margin=(margin, margin),
            needs_unit_range=True,
            keeps_one_channel=self.to_grey,
        )
