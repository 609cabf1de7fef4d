"""One GPU: its streams and memory, and getting tensors safely to the consumer. Only this file calls torch.cuda.

Each thread waits for its own work on the GPU, without the GIL. So a batch is complete when it is handed over.
"""

import functools
import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from pixfeed.backends.cuda.driver import SLOTS, STREAMS, CudaDriver, Driver
from pixfeed.backends.cuda.interpreting import Interpreter
from pixfeed.errors import extra
from pixfeed.support.tensors import is_tensor
from pixfeed.system.machine import free_memory


def checked_device(device: Any) -> str | None:
    """The GPU's name, or None for the CPU."""
    kind, _, number = (name := str(device).lower()).partition(":")
    if name == "cpu":
        return None
    if kind != "cuda" or not (number.isdigit() or name == "cuda"):
        raise ValueError(f'device must be "cpu", "cuda" or such as "cuda:1", not {device!r}')
    torch = extra("torch", "torch", f"device={name!r}")
    if not (_is_interpreted() or (torch.version.cuda and torch.cuda.is_available())):
        raise RuntimeError(
            f'device={name!r} needs a CUDA GPU, and PyTorch finds none. To run without one, give device="cpu"'
        )
    extra("triton", "triton", f"device={name!r}")
    if _is_interpreted():
        return "cuda:0"
    if int(number or 0) >= torch.cuda.device_count():
        raise RuntimeError(f"device={name!r} does not exist: PyTorch finds {torch.cuda.device_count()} GPUs")
    return f"cuda:{number or torch.cuda.current_device()}"


def _is_interpreted() -> bool:
    """Whether Triton has been asked to run kernels on the CPU, as for tests."""
    return os.environ.get("TRITON_INTERPRET") == "1"


@functools.cache
def _driver(ordinal: int | None) -> Driver:
    return Interpreter() if ordinal is None else CudaDriver(ordinal)


class Device:
    def __init__(self, name: str) -> None:
        self.torch, self.is_interpreted = extra("torch", "torch", name), _is_interpreted()
        self.name = name
        self.place = self.torch.device("cpu" if self.is_interpreted else name)
        self.driver = driver = _driver(self.place.index)
        handles = driver.streams if isinstance(driver, CudaDriver) else [None] * STREAMS
        streams = [handle and self.torch.cuda.ExternalStream(handle, self.place) for handle in handles]
        # PyTorch reuses memory within its stream at once. So what other streams write comes from one that is left idle.
        *self._queues, self._outputs, self._finishing = streams
        self._memories, self._turns = [self.torch.empty(0)] * SLOTS, itertools.cycle(range(SLOTS))
        self._growing, self.by_thread = threading.Lock(), threading.local()

    @contextmanager
    def _on(self, stream: Any) -> Iterator[None]:
        if stream is None:
            yield
            return
        # `torch.cuda.stream` is slow. A Stream notes in itself what to go back to, so threads cannot share one.
        own = self.torch.Stream(stream.stream_id, stream.device_index, stream.device_type)
        with self.torch.cuda.device(stream.device_index), own:  # alone, it would start GPU 0 on its way back
            yield

    @contextmanager
    def _ended_on(self, stream: Any) -> Iterator[None]:
        with self._on(stream):
            try:
                yield
            finally:
                if stream is not None:
                    done = self.torch.cuda.Event(blocking=True)  # the default way spins on a core
                    done.record(stream)
                    done.synchronize()

    def finishing(self) -> AbstractContextManager[None]:
        """For work on batches. It has ended when the block does."""
        return self._ended_on(self._finishing)

    def slot(self, size: int) -> tuple[int, Any]:
        """One of the driver's queues, and its memory, which grows to the largest wave's."""
        queue = next(self._turns)
        if self._memories[queue].numel() < size:
            with self._growing, self._on(self._queues[queue]):
                if self._memories[queue].numel() < size:
                    size = 1 << max(size - 1, 1 << 20).bit_length()
                    self._memories[queue] = self.torch.empty(size, dtype=self.torch.uint8, device=self.place)
        return queue, self._memories[queue]

    def empty(self, shape: tuple[int, ...], dtype: str, zeroed: bool = False) -> Any:
        with (self._ended_on if zeroed else self._on)(self._outputs):
            make = self.torch.zeros if zeroed else self.torch.empty
            return make(shape, dtype=getattr(self.torch, dtype), device=self.place)

    def allocate(self, size: int) -> tuple[Any, int]:
        block = self.empty((size,), "uint8")
        return block, block.data_ptr()

    def pinned(self, size: int) -> Any:
        with nullcontext() if self.is_interpreted else self.torch.cuda.device(self.place):
            return self.torch.empty(size, dtype=self.torch.uint8, pin_memory=not self.is_interpreted)

    def free_memory(self) -> int:
        return free_memory() if self.is_interpreted else int(self.torch.cuda.mem_get_info(self.place)[0])

    def moved(self, fields: dict[str, Any]) -> dict[str, Any]:
        """With host tensors, alone or in lists, on the device. PyTorch waits for each upload."""
        with self._on(self._outputs):
            return {name: self._moved(value) for name, value in fields.items()}

    def _moved(self, value: Any) -> Any:
        if isinstance(value, list):
            on_host = all(is_tensor(one) and one.ndim and one.is_cpu for one in value)
            if on_host and len({(one.dtype, one.shape[1:]) for one in value}) == 1:  # one upload for all
                return list(self.torch.cat(value).to(self.place).split([len(one) for one in value]))
            return [self._moved(one) for one in value]
        return value.to(self.place) if is_tensor(value) and value.device != self.place else value

    def hand_over(self, batch: Any) -> None:
        """On the consumer's thread: keep the batch's memory from reuse until that thread's stream is done with it."""
        if self.is_interpreted:
            return
        stream, storages = self.torch.accelerator.current_stream(self.place.index), {}
        for tensor in _tensors(batch):
            storages[tensor.untyped_storage().data_ptr()] = tensor
        for tensor in storages.values():
            if tensor.is_cuda:
                tensor.record_stream(stream)


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)
    elif is_tensor(value):
        yield value
