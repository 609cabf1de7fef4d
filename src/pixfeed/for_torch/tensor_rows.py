"""A TensorDataset's batch is some rows of each of its tensors, which one call can gather."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from pixfeed.sources.datasets.listed import is_torchs


def holds_only_tensors(dataset: Any) -> bool:
    """Tell whether it is a TensorDataset of plain, dense tensors, or a subset of one."""
    if is_torchs(dataset, "Subset"):
        return type(dataset) is torch.utils.data.Subset and holds_only_tensors(dataset.dataset)
    if not is_torchs(dataset, "TensorDataset") or hasattr(dataset, "__getitems__"):
        return False
    return all(type(tensor) is torch.Tensor and tensor.layout == torch.strided for tensor in dataset.tensors)


def gathered(dataset: Any, all_indices: Iterable[list[int]]) -> Iterator[list[Any]]:
    """Yield the batch that the default collation would make for each list of indices."""
    for indices in all_indices:
        whole = dataset
        while is_torchs(whole, "Subset"):
            indices = [int(whole.indices[index]) for index in indices]
            whole = whole.dataset
        rows = torch.tensor(indices, device="cpu")
        yield [tensor[rows].contiguous() for tensor in whole.tensors]
