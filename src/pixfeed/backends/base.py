"""What a back end is: something that runs plans on their inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.bound_plan import BoundPlan, repeat_picture
from pixfeed.decoders.dispatch import ENTRIES_ADDRESS
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.native.picture import Picture
from pixfeed.plan.primitives import DTYPES
from pixfeed.plan.table import Plan
from pixfeed.support.addresses import address_of


def _regions_used_by(plans: Sequence[Plan]) -> NDArray[np.void]:
    """For each input, the smallest region that holds what each of the plans reads."""
    if len(plans) == 1:
        return plans[0].regions
    regions = plans[0].regions.copy()
    for plan in plans[1:]:
        for side in ("top", "left"):
            regions[side] = np.minimum(regions[side], plan.regions[side])
        for side in ("bottom", "right"):
            regions[side] = np.maximum(regions[side], plan.regions[side])
    return regions


class Backend(ABC):
    """Runs some plans that share their inputs, each of which is read once for all of them.

    First get an `output` for some rows of each plan, and then `run` the inputs of those rows. The caller must keep the
    outputs alive meanwhile. Threads may run different inputs at once.

    Args:
        plans: one for each view.
        inputs: the images that they were planned for.
        load_image: what `Inputs.link_decoders` returned.
        kernel_tables: for each plan, the address of its table of CPU kernels, or 0.
    """

    def __init__(self, plans: Sequence[Plan], inputs: Inputs, load_image: int, kernel_tables: Sequence[int]) -> None:
        self.plans = plans
        self.inputs = inputs
        self.targets = [np.zeros(len(plan.rows), Picture.dtype) for plan in plans]
        self._regions = _regions_used_by(plans)
        inputs.check_regions(self._regions)
        bound_plans = []
        for number, plan in enumerate(plans):
            # In the order of BoundPlan's fields. Setting them by name would cost more than a small image does.
            bound_plans.append(
                (
                    address_of(plan.rows),
                    address_of(plan.operations),
                    address_of(self._regions),
                    address_of(plan.constants),
                    inputs.address,
                    address_of(self.targets[number]),
                    ENTRIES_ADDRESS,
                    plan.operations.shape[1],
                    plan.copies,
                    DTYPES.index(inputs.images.dtype),
                    load_image,
                    kernel_tables[number],
                    0,  # streams
                )
            )
        self._bound_plans = np.array(bound_plans, BoundPlan.dtype)
        self._bound_address = address_of(self._bound_plans)

    @abstractmethod
    def output(self, number: int, rows: range, batch_format: BatchFormat) -> Any:
        """Make an array or a tensor for these rows of the plan with this number, and aim them at it."""

    @abstractmethod
    def costs(self) -> NDArray[np.float64]:
        """The rough seconds that each input takes the calling thread, by which the work is cut into chunks."""

    @abstractmethod
    def run(self, first: int, end: int) -> list[BadSample]:
        """Write all the rows of these inputs. Returns an error for each input that failed; the others are complete."""

    def _aim_at(self, number: int, first_slot: int, count: int, first: tuple[int, ...], stride: int) -> None:
        """Send consecutive slots of a plan to pictures like the `first` that lie `stride` bytes apart."""
        targets = self.targets[number][first_slot : first_slot + count]
        targets[0] = first
        if count > 1:
            repeat_picture.entry(address_of(targets), count, stride)

    def _decode_in_python(self, input_number: int) -> NDArray[Any]:
        """Decode the used part of an input that no native decoder does. Keep the result until the input has run."""
        region: Any = self._regions.item(input_number)
        return self.inputs.decode_in_python(input_number, region)
