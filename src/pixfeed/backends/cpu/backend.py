"""Bind a plan to its inputs and outputs, and run parts of it on the calling thread."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size, image_shape
from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.chunks import keep_pixels, repeat_picture, run_alone, run_sources
from pixfeed.backends.cpu.interpreter import Workspace
from pixfeed.backends.cpu.kernels import kernel_addresses
from pixfeed.decoders.inputs import Inputs, picture_of
from pixfeed.decoders.jpeg.blocks import coefficient_destinations
from pixfeed.decoders.reader import HOST_LOADERS, JPEG, load
from pixfeed.errors import BadSample, ChangedError
from pixfeed.native.compiler import Routine
from pixfeed.native.picture import BAD_CRC, CHANGED, DAMAGED, DONE, FOREIGN, NO_MEMORY, TRUNCATED, UNSUPPORTED, Picture
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Plan
from pixfeed.support.addresses import address_of
from pixfeed.support.dtypes import numpy_dtype
from pixfeed.system.thread_local import ThreadStruct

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


def _lay_out_interleaved(pictures: NDArray[np.void], width: NDArray[np.int64], channels: int) -> None:
    """Describe C-contiguous (H, W, C) arrays, all but their addresses."""
    pictures["channels"] = channels
    pictures["row_pitch"] = width * channels
    pictures["pixel_pitch"] = channels
    pictures["plane_pitch"] = 1


class CpuBackend:
    """Plans that share their inputs, each of which is read once for all of them.

    Threads may run different sources at once. Outputs must be aimed at before their rows run, and be kept alive.
    """

    def __init__(self, plans: Sequence[Plan], inputs: Inputs) -> None:
        self.plans, self.inputs, self._regions = plans, inputs, _union(plans)
        self.targets = [np.zeros(len(plan.rows), Picture.dtype) for plan in plans]
        self._kernel_tables: list[NDArray[np.int64]] = []
        programs = []
        for plan, targets in zip(plans, self.targets, strict=True):
            tables = plan.rows, plan.operations, self._regions, plan.constants, inputs.table, targets
            sizes = plan.operations.shape[1], plan.copies, DTYPES.index(inputs.images.dtype)
            programs.append((*(address_of(table) for table in tables), *sizes, 0, 0, 0, self._kernel_addresses(plan)))
        self._programs = np.array(programs, BoundPlan.dtype)
        self._address = address_of(self._programs)
        loaders = self._loaders()
        for kind in loaders.keys() & inputs.table["kind"].tolist() if inputs.encoded else ():
            self._programs["loaders"][:, kind] = loaders[kind].address()

    def _kernel_addresses(self, plan: Plan) -> int:
        self._kernel_tables.append(kernel_addresses(plan))
        return address_of(self._kernel_tables[-1])

    def _loaders(self) -> dict[int, Routine]:
        run_sources.address()  # before the decoder, which another process may still be compiling
        return {JPEG: load} | HOST_LOADERS

    def output(self, number: int, rows: range, batch_format: BatchFormat) -> Any:
        """New images, at which these rows of a plan are aimed."""
        plan = self.plans[number]
        dtype = np.dtype(np.int16) if batch_format.for_torch and plan.dtype == "bfloat16" else numpy_dtype(plan.dtype)
        height, width, is_padded = common_size(plan, rows, batch_format)
        images = batch_format.empty(image_shape(len(rows), height, width, plan.channels, batch_format), dtype)
        self._programs["streams"][number] = images.nbytes >= _BEYOND_CACHES
        if is_padded:
            images.fill(0)
        self.aim(rows.start, images.transpose(0, 2, 3, 1) if batch_format.channels_first else images, number)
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

    def prepare_for_arrays(self) -> None:
        """Expect every input and output to be a C-contiguous (H, W, C) array, which `run_alone` will be handed."""
        images = self.inputs.images
        plan = self.plans[0]
        _lay_out_interleaved(self.inputs.table["picture"], images.width, images.channels)
        _lay_out_interleaved(self.targets[0], plan.width, plan.channels)

    def run_alone(self, source: int, image: NDArray[Any], out: NDArray[Any], is_large: bool) -> bool:
        """The least that a call can cost: one source's rows, between two arrays. False if it failed."""
        failed = run_alone.entry(self._address, _workspace.address, source, id(image), id(out))
        if is_large:
            _workspace.trim()
        return not failed

    def run(self, first: int, end: int) -> list[BadSample]:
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
            except BadSample as error:
                errors.append(error)
        _workspace.trim()
        return errors

    def run_natively(self, first: int, end: int) -> int:
        """Returns how many sources are left with a status other than DONE."""
        return int(run_sources.entry(self._address, len(self.plans), _workspace.address, first, end))

    def _error(self, source: int) -> BadSample:
        status = self.inputs.table["status"][source]
        sample = int(self.inputs.samples[source])
        return ChangedError(sample) if status == CHANGED else BadSample(sample, CAUSES[status])
