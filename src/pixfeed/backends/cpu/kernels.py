"""Find the CPU kernel of each operation, by the path that its entry in the table gives."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import Routine, outlive_the_interpreter
from pixfeed.plan.draft import Requested
from pixfeed.plan.operation_table import OPERATIONS, import_kernel
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Plan

# By opcode. Importing a kernel does not compile it.
_KERNELS: list[Routine] = [import_kernel(operation.cpu_kernel) for operation in OPERATIONS]
_ADDRESSES = np.zeros(len(OPERATIONS) * len(DTYPES), np.int64)
outlive_the_interpreter(_ADDRESSES)


def kernel_addresses(plan: Plan | Requested) -> NDArray[np.int64]:
    """The table, by opcode and then input type, through which `run_row` calls kernels.

    All plans share it. Those that this one may use are added, and compiled here if need be.
    """
    for opcode, dtype in plan.kernels:
        _ADDRESSES[opcode * len(DTYPES) + DTYPES.index(dtype)] = _KERNELS[opcode].address(np.dtype(dtype))
    return _ADDRESSES
