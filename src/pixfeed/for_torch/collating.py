"""Collate items in a worker process as torch would, but through no /dev/shm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import worker as torch_worker
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from pixfeed.workers.messages import Stack, plain_array
from pixfeed.workers.serving import is_worker

Collate = Callable[[Any], Any]

_LEAST_STACKED_BYTES = 1 << 14  # smaller arrays are quicker to stack than to write one by one


@contextmanager
def _outside_worker() -> Iterator[None]:
    """In what it takes for one of its own workers, torch collates into /dev/shm, which may be small."""
    worker = torch_worker._worker_info
    torch_worker._worker_info = None
    try:
        yield
    finally:
        torch_worker._worker_info = worker


def collated_in_worker(collate_fn: Collate, items: Any) -> Any:
    """Call a collate function where the items were made. By default, large arrays are stacked only as they are sent."""
    if not is_worker():
        return collate_fn(items)
    with _outside_worker():
        if collate_fn is not default_collate:
            return collate_fn(items)
        stacking = {kind: partial(_stacked, default_collate_fn_map[kind]) for kind in (torch.Tensor, np.ndarray)}
        return collate(items, collate_fn_map=default_collate_fn_map | stacking)


def _stacked(usual_way: Any, values: list[Any], *, collate_fn_map: Any) -> Any:
    first = values[0]
    is_large = type(first) in (torch.Tensor, np.ndarray) and first.nbytes >= _LEAST_STACKED_BYTES
    if is_large and all(type(value) is type(first) for value in values):
        arrays = [value if type(value) is np.ndarray else plain_array(value) for value in values]
        layouts = {None if array is None else (array.shape, array.dtype.str) for array in arrays}
        if len(layouts) == 1 and arrays[0] is not None and arrays[0].dtype.kind in "biuf" and arrays[0].dtype.isnative:
            return Stack(arrays)  # type: ignore[arg-type]
    return usual_way(values, collate_fn_map=collate_fn_map)
