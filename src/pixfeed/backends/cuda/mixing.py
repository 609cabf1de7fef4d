"""MixUp and CutMix on a batch that is on the GPU. PyTorch's own kernels are right for these."""

from typing import Any

from pixfeed.backends.cuda.device import Device
from pixfeed.errors import BadSample

_VALUES_AT_ONCE = 1 << 24


def mix(device: Device, images: Any, share: float) -> list[BadSample]:
    with device.finishing():
        for part in images.view(len(images), -1).split(max(_VALUES_AT_ONCE // len(images), 1), dim=1):
            values = part.float()
            mixed = values.roll(1, 0).lerp_(values, share)
            part.copy_(mixed if part.is_floating_point() else mixed.round_())
    return []


def paste(device: Device, images: Any, window: tuple[slice, ...]) -> list[BadSample]:
    with device.finishing():
        part = (images.view(device.torch.int16) if images.element_size() == 2 else images)[window]  # uint16 has no roll
        part.copy_(part.roll(1, 0))
    return []
