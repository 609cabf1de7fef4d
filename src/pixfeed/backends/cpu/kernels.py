"""Find the CPU kernel of each operation, by the path that its entry in the table gives."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.native.compiler import Routine
from pixfeed.plan.operation_table import OPERATIONS, import_kernel
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Plan

# By opcode. Importing a kernel does not compile it.
_KERNELS: list[Routine] = [import_kernel(operation.cpu_kernel) for operation in OPERATIONS]


def kernel_addresses(plan: Plan) -> NDArray[np.int64]:
    """The table, by opcode and then input type, through which `run_row` calls kernels.

    It has only those that the plan may use, which are compiled here if need be.
    """
    addresses = np.zeros(len(OPERATIONS) * len(DTYPES), np.int64)
    for opcode, dtype in plan.kernels:
        addresses[opcode * len(DTYPES) + DTYPES.index(dtype)] = _KERNELS[opcode].address(np.dtype(dtype))
    return addresses
