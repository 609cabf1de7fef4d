"""The last thing that happens to a DataLoader's batch: it is pinned, or moved to a GPU."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data._utils.pin_memory import pin_memory

from pixfeed.backends.cuda.device import checked_device


@dataclass(frozen=True)
class HandOver:
    """Moves a batch to `device`, or else pins it for the GPU `pinned_for`, if either is set. Any thread may call it."""

    device: str | None = None
    pinned_for: int | None = None

    @classmethod
    def of(cls, device: Any, pins: bool) -> Self:
        """For a DataLoader's arguments. Call it on the script's thread, since each thread has its own current GPU."""
        name = checked_device(device)
        if not (name or pins) or not torch.cuda.is_available():
            return cls()
        return cls(name, None if name else torch.cuda.current_device())

    def __call__(self, batch: Any) -> Any:
        if self.device:
            return tree_map_only(torch.Tensor, lambda tensor: tensor.to(self.device), batch)
        if self.pinned_for is None:
            return batch
        with torch.cuda.device(self.pinned_for):
            return pin_memory(batch)


AS_IT_IS = HandOver()
