"""A chunk of inputs as the cache sees it: look up their forms, make some, and have the chunk run on those."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cpu.kernels import kernel_addresses
from pixfeed.decoders.inputs import Inputs
from pixfeed.loader.caches import forms
from pixfeed.loader.caches.forms import FORMS, Demand
from pixfeed.native.picture import DONE, Picture, Region
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import CONVERT, COPY, Operation, Plan
from pixfeed.system.stores.store import Record, Store

_OPERATION_BYTES = np.dtype((np.void, Operation.dtype.itemsize))  # which NumPy copies much faster than fields


class Request(NamedTuple):
    """Some consecutive inputs of some plans."""

    plans: Sequence[Plan]
    rows: slice
    numbers: NDArray[np.int64]  # that their source gives them, or else negative
    is_for_gpu: bool
    in_pass: int  # tells its pass from others

    def operations_of(self, plan: Plan) -> NDArray[np.void]:
        return plan.operations[self.rows.start * plan.copies : self.rows.stop * plan.copies]

    def demands(self) -> NDArray[np.void]:
        """What the plans ask of each input."""
        demands = np.zeros(len(self.numbers), Demand.dtype)
        for plan in self.plans:
            operations = self.operations_of(plan)
            forms.add_plan(demands, len(demands), operations, operations.shape[1], plan.copies, plan.regions[self.rows])
        if self.is_for_gpu:  # its resizes need not round as the CPU's do
            demands["resize"] = 0
        return demands


class Chunk:
    """A request, with its inputs and the `Policy` for them."""

    def __init__(self, request: Request, inputs: Inputs, policy: NDArray[np.void]) -> None:
        self.request = request
        self.inputs = inputs
        self.table = inputs.table[request.rows]
        self.count = len(self.table)
        self.numbers = request.numbers
        self.policy = policy
        self.demands = request.demands()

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
        is_long = bool(self.table["location"]["checksum"].any())  # a pack's bytes are checked
        return bool(forms.note_found(self.demands, self.table, self.count, self._records, self.policy, is_long=is_long))

    def taken(self, rows: NDArray[np.int64]) -> Inputs:
        """A copy of some of the inputs, so that a fault in making their forms leaves the chunk as it was."""
        return self.inputs.take(self.request.rows.start + rows)

    def make_forms(self, rows: NDArray[np.int64], inputs: Inputs, demands: NDArray[np.void]) -> NDArray[np.bool_]:
        """Make the chosen forms of the inputs that were `taken`, on the CPU. Returns which had no fault."""
        dtype = inputs.images.dtype
        plan = self.request.plans[0]
        firsts = self.request.operations_of(plan)[rows * plan.copies, 0]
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
        plans = self.request.plans
        kernel_addresses(plans[0]._replace(kernels=frozenset({(COPY, self.inputs.images.dtype)})))
        all_operations = [self.request.operations_of(plan) for plan in plans]
        firsts = [operations[:, 0].view(_OPERATION_BYTES) for operations in all_operations]
        saved = [first.copy() for first in firsts]
        for plan, operations in zip(plans, all_operations, strict=True):
            forms.skip_resizes(self.demands, self.count, operations, operations.shape[1], plan.copies)
        try:
            yield
        finally:
            for first, original in zip(firsts, saved, strict=True):
                first[:] = original
