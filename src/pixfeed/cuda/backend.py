"""Run plans on a GPU, from the calling thread: stage a wave of sources, launch it, and wait."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.backend import Execution, reader_address, trim_workspace
from pixfeed.cuda.device import Device
from pixfeed.cuda.schedule import OPCODES_ON_DEVICE, fill_wave
from pixfeed.cuda.waves import UPLOAD_BYTES, Staging
from pixfeed.errors import RowError
from pixfeed.native.compiler import Routine
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, UNSUPPORTED
from pixfeed.plan.room import Block, Room
from pixfeed.plan.table import Plan
from pixfeed.reading.files import HOST_LOADERS, JPEG, KEPT, OTHER
from pixfeed.reading.inputs import Inputs
from pixfeed.tensors import picture_of_tensor


def _staging(device: Device) -> Staging:
    if not hasattr(device.by_thread, "staging"):
        device.by_thread.staging = Staging(weakref.proxy(device))
    staging: Staging = device.by_thread.staging
    return staging


class DeviceExecution(Execution):
    """A source that is too large for a wave is done on the CPU, so that the GPU's memory stays bounded.

    So are all of them, if a plan has an operation that the GPU lacks.
    """

    def __init__(self, plans: Sequence[Plan], inputs: Inputs, device: Device) -> None:
        super().__init__(plans, inputs)
        self._device = device
        self._has_kernels = {opcode for plan in plans for opcode, _ in plan.kernels} <= OPCODES_ON_DEVICE
        self._outputs: list[tuple[int, Block, Room, Any]] = []  # the last is a weak reference
        self._constants = np.concatenate([plan.constants for plan in plans]).view(np.uint8)
        self._constants_at = np.cumsum([0, *(plan.constants.nbytes for plan in plans)])

    def _kernels(self, plan: Plan) -> list[int] | int:
        return 0

    def _loaders(self) -> dict[int, Routine]:
        fill_wave.address()
        return HOST_LOADERS

    def output(self, number: int, block: Block, room: Room) -> Any:
        plan = self.plans[number]
        images = self._device.empty(block.shape(plan.channels, room), plan.dtype, block.padded)
        picture = picture_of_tensor(images, room.channels_first)
        self.aim_at(number, block.first, images.shape[0], picture, images.stride(0) * images.element_size())
        self._outputs.append((number, block, room, weakref.ref(images)))
        return images

    def costs(self) -> NDArray[np.float64]:
        """The host's share."""
        table = self.inputs.table
        on_host = np.isin(table["kind"], (OTHER, *HOST_LOADERS))
        per_pixel = np.select([on_host, table["kind"] == JPEG], [15e-9, 0.5e-9], 0.1e-9)
        return np.asarray(per_pixel * table["height"] * table["width"] + 1e-6 * sum(p.copies for p in self.plans))

    def run(self, first: int, end: int) -> list[RowError]:
        errors, sources, table = [], np.arange(first, end), self.inputs.table
        self._run_waves(sources)
        trim_workspace()
        if not table["status"][first:end].any():
            return []
        foreign, decoded, held = sources[table["status"][first:end] == FOREIGN].tolist(), [], []
        for source in foreign:
            try:
                held.append(self.inputs.decode_with_pillow(source))
                decoded.append(source)
            except RowError as error:
                errors.append(error)
            if source == foreign[-1] or sum(pixels.nbytes for pixels in held) > UPLOAD_BYTES:
                self._run_waves(np.array(decoded, np.int64))
                decoded, held = [], []
        failed = {*sources[table["status"][first:end] != DONE].tolist()} - {error.row for error in errors}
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
        if given["kind"] == KEPT:
            given["status"] = NO_MEMORY if self._has_kernels else UNSUPPORTED
            return
        given["keep"], host, made = 0, Execution(self.plans, self.inputs), []
        for number, block, room, images in list(self._outputs):
            plan = self.plans[number]
            for row in range(max(block.first, source * plan.copies), min(block.end, (source + 1) * plan.copies)):
                height, width, target = int(plan.height[row]), int(plan.width[row]), images()
                own = host.output(number, Block(row, row + 1, height, width, False), Room(for_torch=True))
                made.append(
                    (
                        own[0],
                        (target.permute(0, 2, 3, 1) if room.channels_first else target)[
                            row - block.first, :height, :width
                        ],
                    )
                )
        if not host.run_natively(source, source + 1):
            with self._device.finishing():
                for own, target in made:
                    target.copy_(self._device.torch.from_numpy(own).view(target.dtype))
