"""Choose the back end for some plans."""

from collections.abc import Sequence

from pixfeed.backends.base import Backend
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.backends.cuda.backend import CudaBackend
from pixfeed.backends.cuda.device import Device
from pixfeed.backends.cuda.schedule import has_gpu_lowering
from pixfeed.decoders.inputs import Inputs
from pixfeed.plan.table import Plan


def runs_on_gpu(plan: Plan) -> bool:
    """Whether a GPU has kernels for all of a plan's operations."""
    return has_gpu_lowering(plan)


def backend_for(plans: Sequence[Plan], inputs: Inputs, device: Device | None) -> Backend:
    """The back end that makes these plans' outputs on a device, or with None on the CPU."""
    return CudaBackend(plans, inputs, device) if device else CpuBackend(plans, inputs)
