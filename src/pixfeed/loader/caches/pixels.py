"""Keep pixels: look a chunk's images up, make the forms that are missing, and have the chunk run on what is kept."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cpu.kernels import kernel_addresses
from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.limits import most_pixels_of
from pixfeed.errors import BadSample
from pixfeed.fields.pictures import Pictures
from pixfeed.loader.caches import forms
from pixfeed.loader.caches.forms import FORMS, NO_FORM, Demand, History, Policy
from pixfeed.loader.caches.headers import keep_headers, recall_headers
from pixfeed.loader.caches.keys import key_of_options
from pixfeed.loader.caches.memory import DeviceStore
from pixfeed.native.picture import DONE, Picture, Region
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, COPY, Operation, Plan
from pixfeed.system.file_stamps import settled_by
from pixfeed.system.stores.store import Record, Store, lay_out

_MADE_AT_ONCE = 16 << 20  # bytes of forms, on one thread


class Pixels:
    """A loader's kept pixels, and how often they have helped.

    Args:
        store: where they are.
        keeps: WHOLE_IMAGES, from the start; or WHAT_PAYS, once a second pass has begun.
        inputs: how many the source has numbers for.
        keeps_arrays: whether those that are pixels already are kept too, by their numbers.
    """

    def __init__(self, store: Store, keeps: int, inputs: int, keeps_arrays: bool = False) -> None:
        self.store = store
        self.hits = 0
        self.reads = 0
        self._keeps = keeps
        self._keeps_arrays = keeps_arrays
        self._is_on_device = isinstance(store, DeviceStore)
        self._has_kept = store.used > 0
        self._is_keeping = keeps == forms.WHOLE_IMAGES
        self._first_pass: object = None
        self._history = np.zeros(1, History.dtype)
        if keeps == forms.WHAT_PAYS:
            self._sightings = np.zeros((inputs, FORMS - 1), np.int32)
            self._history["sightings"] = self._sightings.ctypes.data
            self._history["numbers"] = inputs

    def recall(self, table: NDArray[np.void], decoding: Decoding) -> None:
        """Fill in the headers of the files whose pixels are kept, in a table of Inputs."""
        if self._has_kept and not self._is_on_device:
            recall_headers(self.store, table, decoding)

    @contextmanager
    def lent_to(self, pictures: Pictures, rows: slice, numbers: NDArray[np.int64], in_pass: object) -> Iterator[None]:
        """Point these inputs at their kept pixels, which are made first if they are worth keeping."""
        inputs = pictures.inputs
        is_suitable = inputs.encoded or self._keeps_arrays
        if not is_suitable or inputs.check_decoded:  # whether that raises depends on the window that is decoded
            yield
            return
        chunk = _Chunk(pictures, rows, numbers, self._policy(pictures))
        bits = self._choose(chunk, in_pass)
        self.reads += chunk.count
        if not bits:
            yield
            return

        chunk.ask(may_be_slow=bool(bits & forms.SOME_ARE_NOT_RECALLED))
        is_wanting = chunk.find_in(self.store)
        self.hits += int(np.count_nonzero(chunk.demands["found"] != NO_FORM))
        if is_wanting and self._keep_missing(chunk):
            chunk.find_in(self.store)
        if bits & forms.SOME_ARE_NOT_RECALLED and not self._is_on_device:
            self._keep_headers(chunk)
        with chunk.pointed_at_found():
            yield

    def _policy(self, pictures: Pictures) -> NDArray[np.void]:
        inputs = pictures.inputs
        is_for_gpu = pictures.device is not None
        values = (
            self._keeps if self._is_keeping else forms.NOTHING_NEW,
            self._has_kept,
            is_for_gpu,
            is_for_gpu == self._is_on_device,
            self._keeps_arrays,
            inputs.images.channels,
            np.dtype(inputs.images.dtype).itemsize,
            most_pixels_of(inputs.images.channels),
            key_of_options(inputs.decoding),
            settled_by(inputs.made_at),
        )
        return np.array([values], Policy.dtype)

    def _choose(self, chunk: "_Chunk", in_pass: object) -> int:
        """A second pass has begun when an image comes again in another pass. Some callers count each batch as one."""
        if self._first_pass is None:
            self._first_pass = in_pass
        if not self._is_keeping and in_pass != self._first_pass:
            numbers = chunk.numbers[chunk.numbers >= 0]
            self._is_keeping |= bool(self._sightings[numbers, forms.USED_OF_IMAGE].any())
            chunk.policy["keeps"] = self._keeps if self._is_keeping else forms.NOTHING_NEW
        return forms.choose(chunk.demands, chunk.table, chunk.numbers, chunk.count, chunk.policy, self._history)

    def _keep_missing(self, chunk: "_Chunk") -> bool:
        """Make and keep the chosen forms for which there is room. Returns whether there was any."""
        records = chunk.demands["to_keep"]
        wanting = np.flatnonzero(chunk.demands["chosen"] != NO_FORM)
        admitted = wanting[self.store.admits(records[wanting])]
        if not len(admitted):
            return False
        _, firsts = np.unique(records["key"][admitted], return_index=True)  # tiles share their file
        admitted = admitted[firsts]
        lots = records["size"][admitted].cumsum() // _MADE_AT_ONCE
        for lot in np.split(admitted, np.flatnonzero(np.diff(lots)) + 1):
            with suppress(MemoryError, BadSample):  # the chunk then runs as it would with no cache
                self._keep_forms(chunk, lot)
        return True

    def _keep_forms(self, chunk: "_Chunk", rows: NDArray[np.int64]) -> None:
        """Only what is made without a fault is kept, and from a file that has not changed meanwhile."""
        demands = chunk.demands[rows]
        memory = lay_out(demands["to_keep"])
        is_sound = chunk.make_forms(rows, demands)
        is_sound &= chunk.stamps_now(rows) == demands["stamp"]
        demands = demands[is_sound]
        if len(demands):
            self._has_kept = True
            self.store.keep(demands["to_keep"].copy())
        del memory

    def _keep_headers(self, chunk: "_Chunk") -> None:
        """Keep those that had to be read although their pixels are kept."""
        rows = np.flatnonzero((chunk.demands["found"] != NO_FORM) & (chunk.table["cache"]["is_recalled"] == 0))
        if len(rows):
            demands = chunk.demands[rows]
            keep_headers(self.store, chunk.table[rows], chunk.inputs.decoding, demands["stamp"], demands["to_keep"])


class _Chunk:
    """Some consecutive inputs, and what their plans ask of them."""

    def __init__(self, pictures: Pictures, rows: slice, numbers: NDArray[np.int64], policy: NDArray[np.void]) -> None:
        self.inputs = pictures.inputs
        self.table = self.inputs.table[rows]
        self.count = len(self.table)
        self.numbers = numbers
        self.policy = policy
        self.demands = np.zeros(self.count, Demand.dtype)
        self._plans = pictures.plans
        self._rows = rows
        for plan in self._plans:
            operations = self._operations_of(plan)
            forms.add_plan(self.demands, self.count, operations, operations.shape[1], plan.copies, plan.regions[rows])

    def _operations_of(self, plan: Plan) -> NDArray[np.void]:
        return plan.operations[self._rows.start * plan.copies : self._rows.stop * plan.copies]

    def ask(self, may_be_slow: bool) -> None:
        """Work out the keys of the forms that would serve."""
        self._records = np.empty((self.count, FORMS), Record.dtype)
        forms.ask(self.demands, self.table, self.numbers, self.count, self.policy, self._records, is_long=may_be_slow)

    def stamps_now(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Stamp some of the inputs again."""
        demands = self.demands[rows]
        records = np.empty((len(rows), FORMS), Record.dtype)
        forms.ask(demands, self.table[rows], self.numbers[rows], len(rows), self.policy, records, is_long=True)
        return demands["stamp"]

    def find_in(self, store: Store) -> bool:
        """Look those keys up. Returns whether any input has a chosen form that the store lacks."""
        self._memory = store.find(self._records)
        return bool(forms.note_found(self.demands, self.count, self._records, self.policy))

    def make_forms(self, rows: NDArray[np.int64], demands: NDArray[np.void]) -> NDArray[np.bool_]:
        """Make the chosen forms of some of the inputs on the CPU, and return which were made without a fault."""
        inputs = self.inputs.take(self._rows.start + rows)
        dtype = inputs.images.dtype
        plan = self._plans[0]
        firsts = self._operations_of(plan)[rows * plan.copies, 0]
        operations = np.zeros((len(rows), 2), Operation.dtype)
        regions = np.zeros(len(rows), Region.dtype)
        targets = np.zeros(len(rows), Picture.dtype)
        channels = inputs.images.channels
        forms.plan_forms(demands, len(rows), firsts, operations, regions, targets, channels, DTYPES.index(dtype))

        opcodes = {CONVERT, *operations["opcode"][:, 0].tolist()}
        kernels = frozenset((opcode, dtype) for opcode in opcodes)
        making = Draft(inputs.images).finish()._replace(operations=operations, regions=regions, kernels=kernels)
        making.rows["count"] = 2
        backend = CpuBackend([making], inputs)
        backend.targets[0][:] = targets
        backend.run(0, len(rows))

        is_made = inputs.statuses == DONE
        for name in ("reading", "decoding"):  # for `explain`
            self.table["result"][name][rows[is_made]] = inputs.table["result"][name][is_made]
        return np.asarray(is_made)

    @contextmanager
    def pointed_at_found(self) -> Iterator[None]:
        """Have the inputs run on the forms that were found. Plans are put back afterwards, since fields share them."""
        if not forms.point_at_found(self.demands, self.table, self.count, self._records, self.policy):
            yield
            return
        kernel_addresses(self._plans[0]._replace(kernels=frozenset({(COPY, self.inputs.images.dtype)})))
        all_operations = [self._operations_of(plan) for plan in self._plans]
        firsts = [operations[:, 0].view(f"V{Operation.dtype.itemsize}") for operations in all_operations]
        saved = [first.copy() for first in firsts]
        for plan, operations in zip(self._plans, all_operations, strict=True):
            forms.skip_resizes(self.demands, self.count, operations, operations.shape[1], plan.copies)
        try:
            yield
        finally:
            for first, original in zip(firsts, saved, strict=True):
                first[:] = original
