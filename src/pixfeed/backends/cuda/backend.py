"""The CUDA back end: from the calling thread, stage a wave of inputs, launch it, and wait."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.base import Backend
from pixfeed.backends.batch_format import BatchFormat, common_size, image_shape
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cuda.device import Device
from pixfeed.backends.cuda.filling import fill_wave
from pixfeed.backends.cuda.schedule import has_gpu_lowering
from pixfeed.backends.cuda.waves import UPLOAD_BYTES, Staging
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.reader import thread_reader
from pixfeed.decoders.registry import DECODERS
from pixfeed.errors import BadSample
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, UNSUPPORTED
from pixfeed.plan.table import Plan
from pixfeed.support.tensors import picture_of_tensor

# The host's share of the work, in seconds for each pixel of an input.
_TO_UPLOAD = 0.1e-9
_TO_STAGE_FILE = 0.5e-9
_TO_DECODE = 15e-9
_SECONDS_BY_DECODER = np.array([_TO_UPLOAD, *(_TO_STAGE_FILE if one.is_on_gpu else _TO_DECODE for one in DECODERS)])
_SECONDS_PER_ROW = 1e-6

_NO_KERNEL = 'its pixels are on the GPU already, and a step asks for an operation that only device="cpu" has'


class _Output(NamedTuple):
    """A tensor at which some rows of a plan are aimed."""

    plan_number: int
    rows: range
    channels_first: bool
    tensor: "weakref.ref[Any]"  # weak, so that a batch's memory goes when its consumer drops it


def _thread_staging(device: Device) -> Staging:
    """The calling thread's staging memory for this device."""
    if not hasattr(device.by_thread, "staging"):
        device.by_thread.staging = Staging(weakref.proxy(device))
    staging: Staging = device.by_thread.staging
    return staging


class CudaBackend(Backend):
    """Runs plans on a GPU, and makes their outputs there.

    An input that is too large for a wave is run on the CPU, so that the GPU's memory stays bounded. So are all of them,
    if a plan has an operation that the GPU lacks.
    """

    def __init__(self, plans: Sequence[Plan], inputs: Inputs, device: Device) -> None:
        fill_wave.address()  # before the decoders, which another process may still be compiling
        super().__init__(plans, inputs, inputs.link_decoders(has_gpu=True), kernel_tables=[0] * len(plans))
        self._device = device
        self._has_kernels = all(map(has_gpu_lowering, plans))
        self._outputs: list[_Output] = []
        self._constants = np.concatenate([plan.constants for plan in plans]).view(np.uint8)
        self._constants_at = np.cumsum([0, *(plan.constants.nbytes for plan in plans)])

    def output(self, number: int, rows: range, batch_format: BatchFormat) -> Any:
        plan = self.plans[number]
        height, width, is_padded = common_size(plan, rows, batch_format)
        shape = image_shape(len(rows), height, width, plan.channels, batch_format)
        images = self._device.empty(shape, plan.dtype, is_padded)
        picture = picture_of_tensor(images, batch_format.channels_first)
        self._aim_at(number, rows.start, len(rows), picture, images.stride(0) * images.element_size())
        self._outputs.append(_Output(number, rows, batch_format.channels_first, weakref.ref(images)))
        return images

    def costs(self) -> NDArray[np.float64]:
        images = self.inputs.images
        for_pixels = _SECONDS_BY_DECODER[self.inputs.decoder_numbers] * images.height * images.width
        return np.asarray(for_pixels + _SECONDS_PER_ROW * sum(plan.copies for plan in self.plans))

    def run(self, first: int, end: int) -> list[BadSample]:
        numbers = np.arange(first, end)
        self._run_waves(numbers)
        thread_reader.trim()
        statuses = self.inputs.statuses[first:end]  # a view, which the work below changes
        if not statuses.any():
            return []
        errors = self._run_with_python_decoders(numbers[statuses == FOREIGN].tolist())
        for number in numbers[statuses != DONE].tolist():
            if number not in errors:
                is_unsupported = statuses[number - first] == UNSUPPORTED
                errors[number] = self.inputs.error_in(number, _NO_KERNEL if is_unsupported else None)
        return list(errors.values())

    def _run_with_python_decoders(self, numbers: list[int]) -> dict[int, BadSample]:
        """Decode these inputs on the host, and run them about a wave at a time. Returns the decoders' errors."""
        errors = {}
        decoded = {}  # by input, the pixels that it points at
        decoded_bytes = 0
        for number in numbers:
            try:
                decoded[number] = self._decode_in_python(number)
                decoded_bytes += self.inputs.decoded_bytes(slice(number, number + 1)).item()
            except BadSample as error:
                errors[number] = error
            if number == numbers[-1] or decoded_bytes > UPLOAD_BYTES:
                self._run_waves(np.array(list(decoded), np.int64))
                decoded = {}
                decoded_bytes = 0
        return errors

    def _run_waves(self, numbers: NDArray[np.int64]) -> None:
        """Run these inputs, in as many waves as it takes."""
        staging = _thread_staging(self._device)
        while len(numbers):
            staging.begin(self._constants)
            taken = self._fill(staging, numbers) if self._has_kernels else 0
            overflowed = staging.run()
            if overflowed:
                self.inputs.set_status(overflowed, FOREIGN)
            if not taken:
                self._run_on_host(int(numbers[0]))
                taken = 1
            numbers = numbers[taken:]

    def _fill(self, staging: Staging, numbers: NDArray[np.int64]) -> int:
        """Put as many of these inputs into a wave as fit. Returns how many that was."""
        plans = self._bound_address
        reader = thread_reader.address
        return fill_wave(staging.wave, reader, plans, len(self.plans), self._constants_at, numbers, len(numbers))

    def _run_on_host(self, number: int) -> None:
        """Run one input on the CPU back end, and copy its rows to the device."""
        only_this = slice(number, number + 1)
        if self.inputs.pixel_slots(only_this)["is_resident"].item():  # the CPU cannot read it
            self.inputs.set_status(number, NO_MEMORY if self._has_kernels else UNSUPPORTED)
            return
        host = CpuBackend(self.plans, self.inputs)
        copies = []
        for plan_number, row, target in self._targets_of(number):
            [pixels] = host.output(plan_number, range(row, row + 1), BatchFormat(for_torch=True))
            copies.append((pixels, target))
        if host.run_without_python_decoders(number):
            with self._device.finishing():
                for pixels, target in copies:
                    target.copy_(self._device.torch.from_numpy(pixels).view(target.dtype))

    def _targets_of(self, number: int) -> Iterator[tuple[int, int, Any]]:
        """For each row of an input: its plan's number, the row, and its (H, W, C) part of an output."""
        for output in list(self._outputs):  # a copy, since other threads may add to them
            plan = self.plans[output.plan_number]
            first = max(output.rows.start, number * plan.copies)
            end = min(output.rows.stop, (number + 1) * plan.copies)
            for row in range(first, end):
                images = output.tensor()
                assert images is not None, "outputs are kept alive while their rows run"
                if output.channels_first:
                    images = images.permute(0, 2, 3, 1)
                target = images[row - output.rows.start, : int(plan.height[row]), : int(plan.width[row])]
                yield output.plan_number, row, target
