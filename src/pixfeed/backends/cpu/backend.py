"""The CPU back end: run plans on the calling thread, a chunk of inputs in each native call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.base import Backend
from pixfeed.backends.batch_format import BatchFormat, common_size, image_shape
from pixfeed.backends.cpu.chunks import run_chunk
from pixfeed.backends.cpu.interpreter import Workspace
from pixfeed.backends.cpu.kernels import kernel_addresses
from pixfeed.decoders.input_tables import picture_of
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.native.picture import DONE, FOREIGN
from pixfeed.plan.table import Plan
from pixfeed.support.addresses import address_of
from pixfeed.support.dtypes import numpy_dtype
from pixfeed.system.thread_local import ThreadStruct

_BEYOND_CACHES = 4 << 20  # bytes in a batch; several are written before the first is read
_NANOSECONDS_PER_ROW = 500
_NANOSECONDS_PER_VALUE = 0.3  # that one operation writes

_workspace = ThreadStruct(Workspace)


class CpuBackend(Backend):
    """Runs plans on the CPU. Making it compiles or loads the kernels and the decoders that they need."""

    def __init__(self, plans: Sequence[Plan], inputs: Inputs) -> None:
        self._kernel_tables = [kernel_addresses(plan) for plan in plans]
        run_chunk.address()  # before the decoders, which another process may still be compiling
        load_image = inputs.link_decoders(has_gpu=False)
        super().__init__(plans, inputs, load_image, list(map(address_of, self._kernel_tables)))

    def output(self, number: int, rows: range, batch_format: BatchFormat) -> NDArray[Any]:
        plan = self.plans[number]
        is_bfloat16_for_torch = batch_format.for_torch and plan.dtype == "bfloat16"
        dtype = np.dtype(np.int16) if is_bfloat16_for_torch else numpy_dtype(plan.dtype)
        height, width, is_padded = common_size(plan, rows, batch_format)
        images = batch_format.empty(image_shape(len(rows), height, width, plan.channels, batch_format), dtype)
        self._bound_plans["streams"][number] = images.nbytes >= _BEYOND_CACHES
        if is_padded:
            images.fill(0)
        self.aim(rows.start, images.transpose(0, 2, 3, 1) if batch_format.channels_first else images, number)
        return images

    def aim(self, first_slot: int, images: NDArray[Any], plan: int = 0) -> None:
        """Send consecutive slots of a plan to the top left corners of a dense (N, H, W, C) array."""
        self._aim_at(plan, first_slot, len(images), picture_of(images), images.strides[0])

    def costs(self) -> NDArray[np.float64]:
        regions = self._regions
        used_pixels = (regions["bottom"] - regions["top"]) * (regions["right"] - regions["left"])
        nanoseconds = self.inputs.decoding_nanoseconds(used_pixels)
        for plan in self.plans:
            pixels_written = plan.height * plan.width * plan.rows["count"]
            by_row = pixels_written * (_NANOSECONDS_PER_VALUE * plan.channels) + _NANOSECONDS_PER_ROW
            nanoseconds += by_row.reshape(-1, plan.copies).sum(axis=1)
        return nanoseconds * 1e-9

    def run(self, first: int, end: int) -> list[BadSample]:
        errors = []
        if self._run_natively(first, end):
            unfinished = first + np.flatnonzero(self.inputs.statuses[first:end] != DONE)
            for number in unfinished.tolist():
                error = self._finish(number)
                if error:
                    errors.append(error)
        _workspace.trim()
        return errors

    def run_without_python_decoders(self, number: int) -> bool:
        """Run one input, but leave it as it is if it needs a decoder in Python. Returns whether it is DONE."""
        unfinished = self._run_natively(number, number + 1)
        _workspace.trim()
        return not unfinished

    def _run_natively(self, first: int, end: int) -> int:
        """Make the one native call for these inputs. Returns how many are left with a status other than DONE."""
        return int(run_chunk.entry(self._bound_address, len(self.plans), _workspace.address, first, end))

    def _finish(self, number: int) -> BadSample | None:
        """Decode and run an input that the native call left unfinished, or else return its error."""
        if self.inputs.statuses[number] != FOREIGN:
            return self.inputs.error_in(number)
        try:
            pixels = self._decode_in_python(number)
        except BadSample as error:
            return error
        has_failed = self._run_natively(number, number + 1)
        del pixels  # only now, since the native call read them
        return self.inputs.error_in(number) if has_failed else None
