"""One GPU: its streams and memory, and getting tensors safely to the consumer. Only this file calls torch.cuda.

Each thread waits for its own work on the GPU, without the GIL. So a batch is complete when it is handed over.

With TRITON_INTERPRET=1 in the environment there need be no GPU: the "device's" tensors are on the CPU, and its streams
are None. That is how the tests run the kernels anywhere.
"""

import functools
import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pixfeed.backends.cuda.driver import SLOTS, STREAMS, CudaDriver, Driver
from pixfeed.backends.cuda.interpreting import Interpreter
from pixfeed.errors import extra
from pixfeed.support.tensors import is_tensor
from pixfeed.system.machine import free_memory

_SMALLEST_SLOT = 2 << 20  # bytes


def checked_device(device: Any) -> str | None:
    """The full name of the GPU that a user's `device` means, or None for the CPU. Raises if it cannot be used."""
    name = str(device).lower()
    if name == "cpu":
        return None
    kind, _, number = name.partition(":")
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
    """The one driver of the GPU with this number, or the interpreter for None."""
    return Interpreter() if ordinal is None else CudaDriver(ordinal)


class Device:
    """The streams and the memory that one loader uses on the GPU called `name`. Any thread may call it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.torch = extra("torch", "torch", name)
        self.is_interpreted = _is_interpreted()
        self._torch_device = self.torch.device("cpu" if self.is_interpreted else name)
        self.driver = _driver(self._torch_device.index)
        self.by_thread = threading.local()  # for callers to keep each thread's staging memory in

        streams: list[Any] = [None] * STREAMS
        if isinstance(self.driver, CudaDriver):
            streams = [self.torch.cuda.ExternalStream(handle, self._torch_device) for handle in self.driver.streams]
        self._wave_streams = streams[:SLOTS]
        # PyTorch reuses memory within its stream at once. So what other streams write comes from one that is left idle.
        self._output_stream = streams[SLOTS]
        self._finishing_stream = streams[SLOTS + 1]

        self._wave_memories = [self.torch.empty(0)] * SLOTS
        self._turns = itertools.cycle(range(SLOTS))
        self._growing = threading.Lock()

    @contextmanager
    def _on(self, stream: Any) -> Iterator[None]:
        """Make PyTorch's calls on this thread use a stream, for a while."""
        if stream is None:
            yield
            return
        # `torch.cuda.stream` is slow. A Stream notes in itself what to go back to, so threads cannot share one.
        unshared = self.torch.Stream(stream.stream_id, stream.device_index, stream.device_type)
        with self.torch.cuda.device(stream.device_index), unshared:  # alone, it would start GPU 0 on its way back
            yield

    @contextmanager
    def _awaited_on(self, stream: Any) -> Iterator[None]:
        """As `_on`, and at the end wait until the GPU has done what was queued."""
        with self._on(stream):
            try:
                yield
            finally:
                if stream is not None:
                    done = self.torch.cuda.Event(blocking=True)  # the default way spins on a core
                    done.record(stream)
                    done.synchronize()

    def finishing(self) -> AbstractContextManager[None]:
        """A block for PyTorch's work on batches. That work is complete when the block ends."""
        return self._awaited_on(self._finishing_stream)

    def slot(self, size: int) -> tuple[int, Any]:
        """The number of the driver's queue whose turn it is, and that queue's memory, of at least `size` bytes."""
        queue = next(self._turns)
        if self._wave_memories[queue].numel() < size:
            with self._growing, self._on(self._wave_streams[queue]):
                if self._wave_memories[queue].numel() < size:  # unless another thread has grown it meanwhile
                    power_of_two = 1 << (max(size, _SMALLEST_SLOT) - 1).bit_length()
                    memory = self.torch.empty(power_of_two, dtype=self.torch.uint8, device=self._torch_device)
                    self._wave_memories[queue] = memory
        return queue, self._wave_memories[queue]

    def empty(self, shape: tuple[int, ...], dtype: str, zeroed: bool = False) -> Any:
        """A new tensor on the device, which any stream may write at once."""
        torch_dtype = getattr(self.torch, dtype)
        if zeroed:
            with self._awaited_on(self._output_stream):
                return self.torch.zeros(shape, dtype=torch_dtype, device=self._torch_device)
        with self._on(self._output_stream):
            return self.torch.empty(shape, dtype=torch_dtype, device=self._torch_device)

    def allocate(self, size: int) -> tuple[Any, int]:
        """A tensor of `size` bytes on the device, and its address."""
        block = self.empty((size,), "uint8")
        return block, block.data_ptr()

    def pinned(self, size: int) -> Any:
        """A tensor of `size` bytes on the host, from which the GPU can copy by itself."""
        if self.is_interpreted:
            return self.torch.empty(size, dtype=self.torch.uint8)
        with self.torch.cuda.device(self._torch_device):
            return self.torch.empty(size, dtype=self.torch.uint8, pin_memory=True)

    def free_memory(self) -> int:
        """The bytes that are free on the device."""
        if self.is_interpreted:
            return free_memory()
        free, _ = self.torch.cuda.mem_get_info(self._torch_device)
        return int(free)

    def moved(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields, with their host tensors, alone or in lists, on the device. PyTorch waits for each upload."""
        with self._on(self._output_stream):
            return {name: self._moved(value) for name, value in fields.items()}

    def _moved(self, value: Any) -> Any:
        if isinstance(value, list):
            if _can_be_joined(value):  # one upload for all
                joined = self.torch.cat(value).to(self._torch_device)
                return list(joined.split([len(tensor) for tensor in value]))
            return [self._moved(item) for item in value]
        if is_tensor(value) and value.device != self._torch_device:
            return value.to(self._torch_device)
        return value

    def hand_over(self, batch: Any) -> None:
        """Keep a batch's memory from reuse until the consumer's stream is done with it. Call it on that thread."""
        if self.is_interpreted:
            return
        stream = self.torch.accelerator.current_stream(self._torch_device.index)
        by_storage = {tensor.untyped_storage().data_ptr(): tensor for tensor in _tensors_in(batch)}
        for tensor in by_storage.values():
            if tensor.is_cuda:
                tensor.record_stream(stream)


def _can_be_joined(values: list[Any]) -> bool:
    """Whether these are all tensors on the host that differ only in their first dimension."""
    if not all(is_tensor(value) and value.ndim and value.is_cpu for value in values):
        return False
    return len({(value.dtype, value.shape[1:]) for value in values}) == 1


def _tensors_in(value: Any) -> Iterator[Any]:
    """All the tensors in nested dicts, lists and tuples."""
    if isinstance(value, dict):
        for item in value.values():
            yield from _tensors_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)
    elif is_tensor(value):
        yield value
