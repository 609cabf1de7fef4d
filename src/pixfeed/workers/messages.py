"""Send values between processes. Large arrays and tensors go through shared memory, and are copied only once."""

import io
import itertools
import math
import os
import pickle
import socket
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.tensors import is_tensor
from pixfeed.system.processes import mapped, memory_file

LARGE_BYTES = 1 << 16  # a smaller array is quicker to send through the socket
_LENGTH = struct.Struct("Q")
_ALIGNMENT = 64
_SHARED_MEMORY = pickle.PickleBuffer(bytearray(1))  # stands for the message's memory, which the receiver puts there


@dataclass(frozen=True)
class Stack:
    """Arrays of one shape and type, which arrive as one tensor with a further axis. That saves stacking them first."""

    arrays: Sequence[NDArray[Any]]


def send(connection: socket.socket, value: Any) -> None:
    """Send a value that can be pickled."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    try:
        pickler.dump(value)
        files = [] if pickler.file is None else [pickler.file]
        socket.send_fds(connection, [_LENGTH.pack(stream.tell())], files)
        connection.sendall(stream.getbuffer())
    finally:
        if pickler.file is not None:
            os.close(pickler.file)


def receive(connection: socket.socket) -> Any:
    """Wait for a value. Raises EOFError if the other end has gone."""
    header, files, _, _ = socket.recv_fds(connection, _LENGTH.size, 1)
    try:
        if not header:
            raise EOFError
        data = memoryview(bytearray(*_LENGTH.unpack(header)))
        received = 0
        while received < len(data):
            count = connection.recv_into(data[received:])
            if not count:
                raise EOFError
            received += count
        return pickle.loads(data, buffers=itertools.repeat(mapped(files[0])) if files else None)
    finally:
        for file in files:
            os.close(file)


def plain_array(value: Any) -> NDArray[Any] | None:
    """Return the array that shares a tensor's memory, or None if NumPy cannot hold all that the tensor is."""
    try:
        return value.numpy()  # type: ignore[no-any-return]
    except (TypeError, RuntimeError):
        return None


class _Pickler(pickle.Pickler):
    """Writes large arrays to `file`, which it opens for the first of them."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=5, buffer_callback=lambda buffer: buffer is not _SHARED_MEMORY)
        self.file: int | None = None
        self._size = 0

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.nbytes >= LARGE_BYTES and value.dtype.kind in "biufc":
            return _array_at, (_SHARED_MEMORY, self._write([value]), value.shape, value.dtype)
        if type(value) is Stack:
            first = value.arrays[0]
            shape = (len(value.arrays), *first.shape)
            return _tensor_at, (_SHARED_MEMORY, self._write(value.arrays), shape, first.dtype)
        if is_tensor(value) and (array := plain_array(value)) is not None:  # torch's own way takes ten times as long
            return _tensor, (array if array.flags.writeable else array.copy(), type(value), vars(value))
        return NotImplemented

    def _write(self, arrays: Sequence[NDArray[Any]]) -> int:
        """Write arrays one after the other, and return where the first starts."""
        if self.file is None:
            self.file = memory_file()
        self._size += -self._size % _ALIGNMENT
        start = self._size
        for array in arrays:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            while len(data):
                count = os.pwrite(self.file, data.data, self._size)
                self._size += count
                data = data[count:]
        return start


def _array_at(memory: memoryview, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(memory, dtype, math.prod(shape), start).reshape(shape)


def _tensor_at(memory: memoryview, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return sys.modules["torch"].from_numpy(_array_at(memory, start, shape, dtype))


def _tensor(array: NDArray[Any], kind: type, attributes: dict[str, Any]) -> Any:
    torch = sys.modules["torch"]  # unpickling `kind` has imported it
    tensor = torch.from_numpy(array)
    if kind is not torch.Tensor:
        tensor = tensor.as_subclass(kind)
    vars(tensor).update(attributes)
    return tensor
