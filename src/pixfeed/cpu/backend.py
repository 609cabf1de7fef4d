"""Bind a plan to its inputs and outputs, and run parts of it on the calling thread."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.addresses import address_of
from pixfeed.cpu.channels import reverse_channels
from pixfeed.cpu.clahe import clahe
from pixfeed.cpu.convert import convert_pixels
from pixfeed.cpu.copy import copy_pixels
from pixfeed.cpu.filters import filter_pixels
from pixfeed.cpu.interpreter import Program, Workspace, keep_pixels, repeat_picture, run_alone, run_sources
from pixfeed.cpu.levels import equalize, stretch
from pixfeed.cpu.measure import measure
from pixfeed.cpu.noise import add_noise, erase
from pixfeed.cpu.pick import pick
from pixfeed.cpu.resample import resample
from pixfeed.cpu.tone import tone
from pixfeed.cpu.warp import warp
from pixfeed.dtypes import numpy_dtype
from pixfeed.errors import ChangedError, RowError
from pixfeed.jpeg.blocks import coefficient_destinations
from pixfeed.native.compiler import Routine
from pixfeed.native.local import ThreadStruct
from pixfeed.native.picture import BAD_CRC, CHANGED, DAMAGED, DONE, FOREIGN, NO_MEMORY, TRUNCATED, UNSUPPORTED, Picture
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.room import Block, Room
from pixfeed.plan.table import OPCODES, Plan
from pixfeed.reading.files import HOST_LOADERS, JPEG, load
from pixfeed.reading.inputs import Inputs, picture_of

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
# Nanoseconds to get an input of each kind, for each of its pixels and for each of those that are used.
_PER_PIXEL, _PER_USED = np.array([0, 0, 15, 0, 8, 12]), np.array([0.5, 4.5, 0, 0.5, 3, 0.5])
_BEYOND_CACHES = 4 << 20  # of a batch; several are written before the first is read
CAUSES = {
    TRUNCATED: "the JPEG is truncated or damaged: its data ends before its last block",
    DAMAGED: "the pack is damaged: these bytes or their seek index do not match their checksum",
    BAD_CRC: "the PNG is damaged: a chunk does not match its checksum",
    NO_MEMORY: "there is not enough memory to work on this image",
    UNSUPPORTED: 'its pixels are on the GPU already, and a step asks for an operation that only device="cpu" has',
}


class _Workspace(ThreadStruct):
    def __init__(self) -> None:
        super().__init__(Workspace)
        self.fields["reader"]["decoder"]["huffman"]["destination"] = coefficient_destinations()


_workspace = _Workspace()


def reader_address() -> int:
    """Of this thread's Reader, which comes first in its workspace."""
    return int(_workspace.address)


def trim_workspace() -> None:
    _workspace.trim()


def _union(plans: Sequence[Plan]) -> NDArray[np.void]:
    regions = plans[0].regions.copy() if plans[1:] else plans[0].regions
    for plan in plans[1:]:
        for side, widest in (("top", np.minimum), ("left", np.minimum), ("bottom", np.maximum), ("right", np.maximum)):
            regions[side] = widest(regions[side], plan.regions[side])
    return regions


class Execution:
    """Plans that share their inputs, each of which is read once for all of them.

    Threads may run different sources at once. Outputs must be aimed at before their rows run, and be kept alive.
    """

    def __init__(self, plans: Sequence[Plan], inputs: Inputs) -> None:
        self.plans, self.inputs, self._regions = plans, inputs, _union(plans)
        self.targets = [np.zeros(len(plan.rows), Picture.dtype) for plan in plans]
        programs = []
        for plan, targets in zip(plans, self.targets, strict=True):
            tables = plan.rows, plan.operations, self._regions, plan.constants, inputs.table, targets
            sizes = plan.operations.shape[1], plan.copies, DTYPES.index(inputs.images.dtype)
            programs.append((*(address_of(table) for table in tables), *sizes, 0, 0, 0, self._kernels(plan)))
        self._programs = np.array(programs, Program.dtype)
        self._address = address_of(self._programs)
        loaders = self._loaders()
        for kind in loaders.keys() & inputs.table["kind"].tolist() if inputs.encoded else ():
            self._programs["loaders"][:, kind] = loaders[kind].address()

    def _kernels(self, plan: Plan) -> list[int] | int:
        kernels = [0] * (len(OPCODES) * len(DTYPES))
        for opcode, dtype in plan.kernels:
            kernels[opcode * len(DTYPES) + DTYPES.index(dtype)] = _KERNELS[OPCODES[opcode]].address(np.dtype(dtype))
        return kernels

    def _loaders(self) -> dict[int, Routine]:
        run_sources.address()  # before the decoder, which another process may still be compiling
        return {JPEG: load} | HOST_LOADERS

    def output(self, number: int, block: Block, room: Room) -> Any:
        """New images, at which these rows of a plan are aimed."""
        plan = self.plans[number]
        dtype = np.dtype(np.int16) if room.for_torch and plan.dtype == "bfloat16" else numpy_dtype(plan.dtype)
        images = room.empty(block.shape(plan.channels, room), dtype)
        self._programs["streams"][number] = images.nbytes >= _BEYOND_CACHES
        if block.padded:
            images.fill(0)
        self.aim(block.first, images.transpose(0, 2, 3, 1) if room.channels_first else images, number)
        return images

    def aim(self, first_slot: int, images: NDArray[Any], plan: int = 0) -> None:
        """Send consecutive slots to the top left corners of a dense (n, H, W, C) array."""
        self.aim_at(plan, first_slot, len(images), picture_of(images), images.strides[0])

    def aim_at(self, plan: int, first_slot: int, count: int, first: tuple[int, ...], stride: int) -> None:
        """The same, for pictures like the `first` that lie `stride` bytes apart."""
        targets = self.targets[plan][first_slot : first_slot + count]
        targets[0] = first
        if count > 1:
            repeat_picture.entry(address_of(targets), count, stride)

    def costs(self) -> NDArray[np.float64]:
        """Rough seconds per source, to cut work into pieces of a useful length."""
        table, regions = self.inputs.table, self._regions
        used = (regions["bottom"] - regions["top"]) * (regions["right"] - regions["left"])
        nanoseconds = _PER_PIXEL[table["kind"]] * table["height"] * table["width"] + _PER_USED[table["kind"]] * used
        for plan in self.plans:
            writing = plan.height * plan.width * plan.rows["count"] * (0.3 * plan.channels) + 500
            nanoseconds += writing.reshape(-1, plan.copies).sum(axis=1)
        seconds: NDArray[np.float64] = nanoseconds * 1e-9
        return seconds

    def run_alone(self, source: int, image: NDArray[Any], out: NDArray[Any], is_large: bool) -> bool:
        """The least that a call can cost: one source's rows, between two arrays. False if it failed."""
        failed = run_alone.entry(self._address, _workspace.address, source, id(image), id(out))
        if is_large:
            _workspace.trim()
        return not failed

    def run(self, first: int, end: int) -> list[RowError]:
        """Write the rows of these sources. Returns an error for each source that failed; the others are complete."""
        errors, status = [], self.inputs.table["status"]
        if self.inputs.encoded and self.inputs.table["keep"][first:end].any():
            self._programs["keep"] = keep_pixels.address()
        unfinished = self.run_natively(first, end)
        for source in (first + np.flatnonzero(status[first:end])).tolist() if unfinished else ():
            try:
                if status[source] == FOREIGN:
                    pixels = self.inputs.decode_with_pillow(source)
                    self.run_natively(source, source + 1)
                    del pixels
                errors += [] if status[source] == DONE else [self._error(source)]
            except RowError as error:
                errors.append(error)
        _workspace.trim()
        return errors

    def run_natively(self, first: int, end: int) -> int:
        """Returns how many sources are left with a status other than DONE."""
        return int(run_sources.entry(self._address, len(self.plans), _workspace.address, first, end))

    def _error(self, source: int) -> RowError:
        status = self.inputs.table["status"][source]
        return ChangedError(source) if status == CHANGED else RowError(source, CAUSES[status])
