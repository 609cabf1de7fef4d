"""Bind a plan to its inputs and outputs, and run parts of it on the calling thread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.cpu.convert import convert_pixels
from pixfeed.cpu.copy import copy_pixels
from pixfeed.cpu.interpreter import Program, Workspace, run_rows
from pixfeed.cpu.measure import measure
from pixfeed.cpu.pick import pick
from pixfeed.cpu.resample import resample
from pixfeed.cpu.reverse import reverse_channels
from pixfeed.cpu.warp import warp
from pixfeed.errors import ChangedError, RowError
from pixfeed.jpeg.blocks import coefficient_destinations
from pixfeed.native.local import ThreadStruct
from pixfeed.native.picture import CHANGED, DONE, FOREIGN, NO_MEMORY, TRUNCATED, Picture
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, COPY, MEASURE, PICK, RESAMPLE, REVERSE, WARP, Plan
from pixfeed.reading.files import JPEG, OTHER, load
from pixfeed.reading.inputs import Inputs, picture_of

_KERNELS = {
    COPY: copy_pixels,
    RESAMPLE: resample,
    WARP: warp,
    PICK: pick,
    CONVERT: convert_pixels,
    MEASURE: measure,
    REVERSE: reverse_channels,
}
_CAUSES = {
    TRUNCATED: "the JPEG is truncated or damaged: its data ends before its last block",
    NO_MEMORY: "there is not enough memory to work on this image",
}


class _Workspace(ThreadStruct):
    def __init__(self) -> None:
        super().__init__(Workspace)
        self.fields["reader"]["decoder"]["huffman"]["destination"] = coefficient_destinations()


_workspace = _Workspace()


class Execution:
    """Threads may run different sources at once. Outputs must be aimed at before their rows run, and be kept alive."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        self.plan, self.inputs = plan, inputs
        self._targets = np.zeros(len(plan.rows), Picture.dtype)
        kernels = np.zeros((len(_KERNELS), len(DTYPES)), np.int64)
        for opcode, dtype in plan.kernels:
            kernels[opcode, DTYPES.index(dtype)] = _KERNELS[opcode].address(np.dtype(dtype))
        self._program = program = np.zeros((), Program.dtype)
        tables = {
            "rows": plan.rows,
            "operations": plan.operations,
            "regions": plan.regions,
            "constants": plan.constants,
        }
        for name, table in (tables | {"inputs": inputs.table, "targets": self._targets}).items():
            program[name] = table.ctypes.data
        program["most_operations"], program["kernels"] = plan.operations.shape[1], kernels.ravel()
        program["input_dtype"] = DTYPES.index(inputs.images.dtype)
        run_rows.address()  # before the decoder, which another process may still be compiling
        if inputs.encoded and (inputs.table["kind"] == JPEG).any():
            program["load"] = load.address()

    def aim(self, first_slot: int, images: NDArray[Any]) -> None:
        """Send consecutive slots to the top left corners of a dense (n, H, W, C) array."""
        targets = self._targets[first_slot : first_slot + len(images)]
        targets[:] = picture_of(images)
        targets["data"] += np.arange(len(images)) * images.strides[0]

    def costs(self) -> NDArray[np.float64]:
        """Rough seconds per source, to cut work into pieces of a useful length."""
        plan, table, regions = self.plan, self.inputs.table, self.plan.regions
        used = (regions["bottom"] - regions["top"]) * (regions["right"] - regions["left"])
        reading = np.where(
            table["kind"] == OTHER, 15.0 * table["height"] * table["width"], used * (0.5 + 4 * table["kind"])
        )
        writing = (plan.height * plan.width * (0.6 * plan.channels) + 500).reshape(-1, plan.copies).sum(axis=1)
        seconds: NDArray[np.float64] = (reading + writing) * 1e-9
        return seconds

    def run(self, first: int, end: int) -> list[RowError]:
        """Write the rows of these sources. Returns an error for each source that failed; the others are complete."""
        errors, status = [], self.inputs.table["status"]
        if self._run(first, end):
            for source in (first + np.flatnonzero(status[first:end])).tolist():
                try:
                    self._finish(source)
                except RowError as error:
                    errors.append(error)
        _workspace.trim()
        return errors

    def _run(self, first: int, end: int) -> int:
        return run_rows(self._program, _workspace.address, first * self.plan.copies, end * self.plan.copies)

    def _finish(self, source: int) -> None:
        status = self.inputs.table["status"]
        if status[source] == FOREIGN:
            pixels = self.inputs.decode_with_pillow(source)
            self._run(source, source + 1)
            del pixels
        if status[source] == CHANGED:
            raise ChangedError(source)
        if status[source] != DONE:
            raise RowError(source, _CAUSES[status[source]])
