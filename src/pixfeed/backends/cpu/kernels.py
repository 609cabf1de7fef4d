"""The kernel of each operation."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.channels import reverse_channels
from pixfeed.backends.cpu.clahe import clahe
from pixfeed.backends.cpu.convert import convert_pixels
from pixfeed.backends.cpu.copy import copy_pixels
from pixfeed.backends.cpu.filters import filter_pixels
from pixfeed.backends.cpu.levels import equalize, stretch
from pixfeed.backends.cpu.measure import measure
from pixfeed.backends.cpu.noise import add_noise, erase
from pixfeed.backends.cpu.pick import pick
from pixfeed.backends.cpu.resample import resample
from pixfeed.backends.cpu.tone import tone
from pixfeed.backends.cpu.warp import warp
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import OPCODES, Plan

_KERNELS = {
    "copy": copy_pixels,
    "resample": resample,
    "warp": warp,
    "pick": pick,
    "convert": convert_pixels,
    "measure": measure,
    "channels": reverse_channels,
    "tone": tone,
    "stretch": stretch,
    "equalize": equalize,
    "clahe": clahe,
    "filter": filter_pixels,
    "noise": add_noise,
    "erase": erase,
}


def kernel_addresses(plan: Plan) -> NDArray[np.int64]:
    """The table through which `run_row` calls the plan's kernels, which are compiled if need be."""
    kernels = np.zeros(len(OPCODES) * len(DTYPES), np.int64)
    for opcode, dtype in plan.kernels:
        kernels[opcode * len(DTYPES) + DTYPES.index(dtype)] = _KERNELS[OPCODES[opcode]].address(np.dtype(dtype))
    return kernels
