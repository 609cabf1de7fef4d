"""Load a pixfeed source with torchvision and torch's DataLoader, so that `pixfeed bench` can compare their rate.

torch is imported only inside the functions, since it is optional and slow to import.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import pixfeed as pf

_SHARED_ARGUMENTS = ("size", "padding", "mean", "std")  # all that the benchmark's steps set


class _TorchvisionDataset:
    """A torch data set of (image, index), which decodes a source's files with torchvision."""

    def __init__(self, source: pf.Source, transform: Any) -> None:
        self._source = source
        self._transform = transform

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        import torch
        from torchvision.io import decode_image

        content = self._source.locate(np.array([index])).content(0)
        if isinstance(content, bytes):
            image = decode_image(torch.frombuffer(bytearray(content), dtype=torch.uint8), "RGB")
        else:
            image = torch.tensor(content).permute(2, 0, 1)
        return self._transform(image), index


def _torchvision_transform(step: Any) -> Any:
    """Return torchvision's transform of the same name as one of the benchmark's steps."""
    from torchvision.transforms import v2

    names = [field.name for field in dataclasses.fields(step) if field.name in _SHARED_ARGUMENTS]
    arguments = {name: getattr(step, name) for name in names}
    return getattr(v2, type(step).__name__)(**arguments)


def torchvision_loader(source: pf.Source, steps: Sequence[Any], batch_size: int, workers: int) -> Any:
    """Return a shuffling DataLoader that does with torchvision what the `steps` do.

    They must end in Normalize, and have torchvision's names and arguments.
    """
    import torch
    from torchvision.transforms import v2

    *augmentations, normalize = map(_torchvision_transform, steps)
    transform = v2.Compose([*augmentations, v2.ToDtype(torch.float32, scale=True), normalize])
    dataset = _TorchvisionDataset(source, transform)
    with warnings.catch_warnings(action="ignore"):  # it has its own idea of how many workers are too many
        return torch.utils.data.DataLoader(
            dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=True
        )
