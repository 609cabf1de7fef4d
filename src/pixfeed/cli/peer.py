"""torchvision's DataLoader on a pixfeed source, to set beside our rate."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

import pixfeed as pf


class _Images:
    def __init__(self, source: pf.Source, transform: Any) -> None:
        self._source, self._transform = source, transform

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        import torch
        from torchvision.io import decode_image

        content = self._source.locate(np.array([index])).content(0)
        if isinstance(content, bytes):
            return self._transform(decode_image(torch.frombuffer(bytearray(content), dtype=torch.uint8), "RGB")), index
        return self._transform(torch.tensor(content).permute(2, 0, 1)), index


def torchvision_loader(source: pf.Source, steps: Sequence[Any], batch_size: int, workers: int) -> Any:
    """For steps that end in Normalize, and whose names and arguments are torchvision's."""
    import torch
    from torchvision.transforms import v2

    def theirs(step: Any) -> Any:
        names = {"size", "padding", "mean", "std"} & {field.name for field in fields(step)}
        return getattr(v2, type(step).__name__)(**{name: getattr(step, name) for name in names})

    transform = v2.Compose([*map(theirs, steps[:-1]), v2.ToDtype(torch.float32, scale=True), theirs(steps[-1])])
    with warnings.catch_warnings(action="ignore"):  # it has its own idea of how many workers are too many
        images = _Images(source, transform)
        return torch.utils.data.DataLoader(images, batch_size, True, num_workers=workers, persistent_workers=True)
