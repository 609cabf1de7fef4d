"""The files of CIFAR-10 and CIFAR-100, each of which is published in a binary form and a pickled one.

An image is 3,072 bytes: a 32 x 32 plane of red, then one of green, then one of blue.

In the binary form, a data file is a row of records. Each is a label's byte and then an image; CIFAR-100 has two such
bytes, for the coarse label and the fine one. The class names are the lines of a text file.

In the pickled form, a data file is a dict with the images as an (N, 3072) array under "data", and their labels as a
list. The class names are a list in another dict.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.in_memory.data_pickle import load_dict

_SIDE = 32
_CHANNELS = 3
_IMAGE_BYTES = _CHANNELS * _SIDE * _SIDE
_CIFAR10_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


@dataclass(frozen=True)
class CifarFormat:
    """One of the four published forms: the names of its files, and how to parse them."""

    variant: int  # 10 or 100, which is also the number of classes
    is_binary: bool
    train_files: tuple[str, ...]
    test_file: str
    names_file: str

    @property
    def data_files(self) -> tuple[str, ...]:
        return (*self.train_files, self.test_file)

    def parse_records(self, content: bytes) -> tuple[NDArray[np.uint8], NDArray[Any]]:
        """A data file's (N, 3072) images and their labels. Raises ValueError if it is damaged."""
        images, labels = self._binary_records(content) if self.is_binary else self._pickled_records(content)
        is_wrong = (labels < 0) | (labels >= self.variant)
        if is_wrong.any():
            record = is_wrong.argmax()
            raise ValueError(f"record {record} has label {labels[record]}, outside 0 to {self.variant - 1}")
        return images, labels

    def _binary_records(self, content: bytes) -> tuple[NDArray[np.uint8], NDArray[Any]]:
        label_bytes = 1 if self.variant == 10 else 2
        record_bytes = label_bytes + _IMAGE_BYTES
        if not content or len(content) % record_bytes != 0:
            raise ValueError(f"its {len(content):,} bytes are not a whole number of {record_bytes:,}-byte records")
        records = np.frombuffer(content, np.uint8).reshape(-1, record_bytes)
        return records[:, label_bytes:], records[:, label_bytes - 1]

    def _pickled_records(self, content: bytes) -> tuple[NDArray[np.uint8], NDArray[Any]]:
        entries = load_dict(content)
        label_key = "labels" if self.variant == 10 else "fine_labels"
        images = np.asarray(entries.get("data"))
        labels = np.asarray(entries.get(label_key))
        if images.dtype != np.uint8 or labels.dtype.kind not in "iu" or images.shape != (*labels.shape, _IMAGE_BYTES):
            expected = f"'data', (N, {_IMAGE_BYTES}) uint8, and {label_key!r}, N integers"
            raise ValueError(f"expected {expected}; found {list(entries)}")
        return images, labels

    def parse_class_names(self, content: bytes) -> list[str]:
        """The names in its `names_file`. Raises ValueError if that is damaged."""
        if self.is_binary:
            lines = content.decode("utf-8-sig").splitlines()
            names = [line.strip() for line in lines if line.strip()]
        else:
            key = "label_names" if self.variant == 10 else "fine_label_names"
            listed = load_dict(content).get(key, [])
            names = [name.decode() if isinstance(name, bytes) else str(name) for name in listed]
        if len(names) != self.variant:
            raise ValueError(f"it names {len(names)} classes, not {self.variant}")
        return names

    def default_class_names(self) -> list[str]:
        """The names for a copy that lacks its `names_file`."""
        if self.variant == 10:
            return list(_CIFAR10_CLASSES)
        return [str(number) for number in range(self.variant)]


FORMATS = (
    CifarFormat(10, True, tuple(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin", "batches.meta.txt"),
    CifarFormat(10, False, tuple(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta"),
    CifarFormat(100, True, ("train.bin",), "test.bin", "fine_label_names.txt"),
    CifarFormat(100, False, ("train",), "test", "meta"),
)
KNOWN_FILES = {name for form in FORMATS for name in (*form.data_files, form.names_file)}


def format_of(file_names: Iterable[str]) -> CifarFormat | None:
    """The first format that has one of these among its data files."""
    present = set(file_names)
    return next((form for form in FORMATS if not present.isdisjoint(form.data_files)), None)


def as_images(records: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(N, 3072) images as an (N, 32, 32, 3) view. Kernels read planes in place, so they are not interleaved."""
    return records.reshape(-1, _CHANNELS, _SIDE, _SIDE).transpose(0, 2, 3, 1)
