"""Run plans on a GPU, from the calling thread: stage a wave of sources, launch it, and wait."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size, image_shape
from pixfeed.backends.cpu.backend import CpuBackend, reader_address, trim_workspace
from pixfeed.backends.cuda.device import Device
from pixfeed.backends.cuda.filling import fill_wave
from pixfeed.backends.cuda.schedule import has_gpu_lowering
from pixfeed.backends.cuda.waves import UPLOAD_BYTES, Staging
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.reader import CACHED, HOST_LOADERS, JPEG, OTHER
from pixfeed.errors import BadSample
from pixfeed.native.compiler import Routine
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, UNSUPPORTED
from pixfeed.plan.table import Plan
from pixfeed.support.tensors import picture_of_tensor


def _staging(device: Device) -> Staging:
    if not hasattr(device.by_thread, "staging"):
        device.by_thread.staging = Staging(weakref.proxy(device))
    staging: Staging = device.by_thread.staging
    return staging


class CudaBackend(CpuBackend):
    """A source that is too large for a wave is done on the CPU, so that the GPU's memory stays bounded.

    So are all of them, if a plan has an operation that the GPU lacks.
    """

    def __init__(self, plans: Sequence[Plan], inputs: Inputs, device: Device) -> None:
        super().__init__(plans, inputs)
        self._device = device
        self._has_kernels = all(map(has_gpu_lowering, plans))
        self._outputs: list[tuple[int, range, BatchFormat, Any]] = []  # the last is a weak reference
        self._constants = np.concatenate([plan.constants for plan in plans]).view(np.uint8)
        self._constants_at = np.cumsum([0, *(plan.constants.nbytes for plan in plans)])

    def _kernel_addresses(self, plan: Plan) -> int:
        return 0

    def _loaders(self) -> dict[int, Routine]:
        fill_wave.address()
        return HOST_LOADERS

    def output(self, number: int, rows: range, batch_format: BatchFormat) -> Any:
        plan = self.plans[number]
        height, width, is_padded = common_size(plan, rows, batch_format)
        images = self._device.empty(
            image_shape(len(rows), height, width, plan.channels, batch_format), plan.dtype, is_padded
        )
        picture = picture_of_tensor(images, batch_format.channels_first)
        self.aim_at(number, rows.start, images.shape[0], picture, images.stride(0) * images.element_size())
        self._outputs.append((number, rows, batch_format, weakref.ref(images)))
        return images

    def costs(self) -> NDArray[np.float64]:
        """The host's share."""
        table = self.inputs.table
        on_host = np.isin(table["kind"], (OTHER, *HOST_LOADERS))
        per_pixel = np.select([on_host, table["kind"] == JPEG], [15e-9, 0.5e-9], 0.1e-9)
        return np.asarray(per_pixel * table["height"] * table["width"] + 1e-6 * sum(p.copies for p in self.plans))

    def run(self, first: int, end: int) -> list[BadSample]:
        errors, sources, table = [], np.arange(first, end), self.inputs.table
        self._run_waves(sources)
        trim_workspace()
        if not table["status"][first:end].any():
            return []
        foreign, decoded, held = sources[table["status"][first:end] == FOREIGN].tolist(), [], []
        pillow_failed = set()
        for source in foreign:
            try:
                held.append(self.inputs.decode_with_pillow(source))
                decoded.append(source)
            except BadSample as error:
                errors.append(error)
                pillow_failed.add(source)
            if source == foreign[-1] or sum(pixels.nbytes for pixels in held) > UPLOAD_BYTES:
                self._run_waves(np.array(decoded, np.int64))
                decoded, held = [], []
        failed = {*sources[table["status"][first:end] != DONE].tolist()} - pillow_failed
        return errors + [self._error(source) for source in failed]

    def _run_waves(self, sources: NDArray[np.int64]) -> None:
        staging, plans = _staging(self._device), (self._address, len(self.plans), self._constants_at)
        while len(sources):
            staging.begin(self._constants)
            taken = fill_wave(staging.wave, reader_address(), *plans, sources, len(sources)) if self._has_kernels else 0
            if overflowed := staging.run():
                self.inputs.table["status"][overflowed] = FOREIGN
            if not taken:
                self._run_on_host(int(sources[0]))
            sources = sources[max(taken, 1) :]

    def _run_on_host(self, source: int) -> None:
        given = self.inputs.table[source]
        if given["kind"] == CACHED:
            given["status"] = NO_MEMORY if self._has_kernels else UNSUPPORTED
            return
        given["keep"], host, made = 0, CpuBackend(self.plans, self.inputs), []
        for number, rows, batch_format, images in list(self._outputs):
            plan = self.plans[number]
            for row in range(max(rows.start, source * plan.copies), min(rows.stop, (source + 1) * plan.copies)):
                height, width, target = int(plan.height[row]), int(plan.width[row]), images()
                own = host.output(number, range(row, row + 1), BatchFormat(for_torch=True))
                made.append(
                    (
                        own[0],
                        (target.permute(0, 2, 3, 1) if batch_format.channels_first else target)[
                            row - rows.start, :height, :width
                        ],
                    )
                )
        if not host.run_natively(source, source + 1):
            with self._device.finishing():
                for own, target in made:
                    target.copy_(self._device.torch.from_numpy(own).view(target.dtype))
