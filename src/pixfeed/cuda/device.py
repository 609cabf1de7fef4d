"""One GPU: its streams and memory, and getting tensors safely to the consumer. Only this file calls torch.cuda.

Each thread waits for its own work on the GPU, without the GIL. So a batch is complete when it is handed over.
"""

import os
import queue
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from pixfeed.errors import extra
from pixfeed.machine import free_memory
from pixfeed.tensors import is_tensor

SLOTS = 3  # waves on the device at once: one uploading, one running, and one to spare


def checked_device(device: Any) -> str | None:
    """The GPU's name, or None for the CPU."""
    kind, _, number = (name := str(device).lower()).partition(":")
    if name == "cpu":
        return None
    if kind != "cuda" or not (number.isdigit() or name == "cuda"):
        raise ValueError(f'device must be "cpu", "cuda" or such as "cuda:1", not {device!r}')
    torch = extra("torch", "torch", f"device={name!r}")
    if not (_is_interpreted() or torch.cuda.is_available()):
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


@dataclass
class Slot:
    stream: Any
    memory: Any = None  # grows to the largest wave's


class Device:
    def __init__(self, name: str) -> None:
        self.torch, self.is_interpreted = extra("torch", "torch", name), _is_interpreted()
        self.name = name
        self.place = self.torch.device("cpu" if self.is_interpreted else name)
        # PyTorch reuses memory within its stream at once. So what other streams write comes from one that runs nothing.
        self._outputs, self._finishing = self._new_stream(), self._new_stream()
        self._slots: queue.LifoQueue[Slot] = queue.LifoQueue()
        for _ in range(SLOTS):
            self._slots.put(Slot(self._new_stream()))

    def _new_stream(self) -> Any:
        return None if self.is_interpreted else self.torch.cuda.Stream(self.place)

    @contextmanager
    def _on(self, stream: Any, waits: bool = True) -> Iterator[None]:
        if stream is None:
            yield
            return
        with self.torch.cuda.device(self.place), self.torch.cuda.stream(stream):
            try:
                yield
            finally:
                if waits:
                    done = self.torch.cuda.Event(blocking=True)  # the default way spins on a core
                    done.record(stream)
                    done.synchronize()

    def finishing(self) -> AbstractContextManager[None]:
        """For work on batches. It has ended when the block does."""
        return self._on(self._finishing)

    @contextmanager
    def slot(self, size: int) -> Iterator[Any]:
        """`size` bytes, and a stream whose work has ended when the block does."""
        slot = self._slots.get()
        try:
            with self._on(slot.stream):
                if slot.memory is None or len(slot.memory) < size:
                    slot.memory = None
                    slot.memory = self.torch.empty(
                        1 << max(size - 1, 1 << 20).bit_length(), dtype=self.torch.uint8, device=self.place
                    )
                yield slot.memory
        finally:
            self._slots.put(slot)

    def empty(self, shape: tuple[int, ...], dtype: str, zeroed: bool = False) -> Any:
        with self._on(self._outputs, waits=zeroed):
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

    def moved(self, value: Any) -> Any:
        """Host tensors, alone or in lists, on the device. Call it while `finishing`."""
        if isinstance(value, list):
            on_host = all(is_tensor(one) and one.ndim and one.device.type == "cpu" for one in value)
            if on_host and len({(one.dtype, one.shape[1:]) for one in value}) == 1:  # one upload for all
                return list(self.torch.cat(value).to(self.place).split([len(one) for one in value]))
            return [self.moved(one) for one in value]
        return value.to(self.place) if is_tensor(value) else value

    def hand_over(self, batch: Any) -> None:
        """On the consumer's thread: keep the batch's memory from reuse until that thread's stream is done with it."""
        if self.is_interpreted:
            return
        stream, storages = self.torch.cuda.current_stream(self.place), {}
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
