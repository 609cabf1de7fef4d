"""CIFAR-10 and CIFAR-100, in both of their published forms."""

import os
import re
import tarfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.sources.in_memory.data_pickle import load_dict
from pixfeed.support.arguments import flag, one_of

MIRROR = "https://www.cs.toronto.edu/~kriz/"
MD5 = {10: "c58f30108f718f92721af3b95e74349a", 100: "eb9058c3a382ffc7106e4002c42a8d85"}

_IMAGE_BYTES = 3 * 32 * 32
_LARGEST_FILE = 1 << 30  # the largest published one has 155 MB
_CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


@dataclass(frozen=True)
class _Form:
    variant: int
    binary: bool
    train: tuple[str, ...]
    test: str
    names: str  # the file of class names

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.train, self.test, self.names)


_FORMS = (
    _Form(10, True, tuple(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin", "batches.meta.txt"),
    _Form(10, False, tuple(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta"),
    _Form(100, True, ("train.bin",), "test.bin", "fine_label_names.txt"),
    _Form(100, False, ("train",), "test", "meta"),
)
_KNOWN_FILES = {name for form in _FORMS for name in form.files}


def _form_of(names: Iterable[str]) -> _Form | None:
    present = set(names)
    return next((form for form in _FORMS if present & {*form.train, form.test}), None)


def _folder_form(folder: Path) -> _Form | None:
    names = [name for name in _KNOWN_FILES if (folder / name).is_file()]
    stray = names in (["train"], ["test"]) and "cifar" not in folder.name.lower()  # any folder may have such a file
    return None if stray else _form_of(names)


def _named_variant(path: Path) -> int:
    return 100 if re.search("cifar[-_ ]?100", path.name.lower()) else 10


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".tar.gz", ".tgz", ".tar"))


def find_cifar(path: Path) -> dict[int, Path]:
    """For each variant at `path`, the folder or archive to read. An archive is taken at its name."""
    if form := _folder_form(path):
        return {form.variant: path}
    inside = (
        sorted(p for p in path.iterdir() if "cifar" in p.name.lower() and p.name[0] != ".") if path.is_dir() else []
    )
    archives = {_named_variant(p): p for p in [path, *inside] if is_archive(p) and "cifar" in p.name.lower()}
    return archives | {form.variant: p for p in reversed(inside) if (form := _folder_form(p))}


def _read_files(place: Path, skipped: set[str]) -> dict[str, bytes]:
    """The known files in a folder or archive, by bare name. Skipped ones are listed empty."""

    def wanted(name: str, size: int) -> bool:
        if size > _LARGEST_FILE:
            raise ValueError(f"{printable(place / name)} has {size:,} bytes, over the limit of {_LARGEST_FILE:,}")
        return name not in skipped

    if place.is_dir():
        files = [place / name for name in _KNOWN_FILES if (place / name).is_file()]
        return {file.name: file.read_bytes() if wanted(file.name, file.stat().st_size) else b"" for file in files}
    contents = {}
    try:
        with tarfile.open(place) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in _KNOWN_FILES and member.isfile() and (file := archive.extractfile(member)):
                    contents[name] = file.read() if wanted(name, member.size) else b""
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{printable(place)} is not a whole tar archive: {str(error).splitlines()[0]}") from error
    return contents


def _records(form: _Form, data: bytes) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    if form.binary:
        size = _IMAGE_BYTES + (1 if form.variant == 10 else 2)
        if not data or len(data) % size:
            raise ValueError(f"its {len(data):,} bytes are not a whole number of {size:,}-byte records")
        records = np.frombuffer(data, np.uint8).reshape(-1, size)
        images, labels = records[:, -_IMAGE_BYTES:], records[:, -_IMAGE_BYTES - 1]
    else:
        fields, key = load_dict(data), "labels" if form.variant == 10 else "fine_labels"
        images, labels = np.asarray(fields.get("data")), np.asarray(fields.get(key))
        if images.dtype != np.uint8 or labels.dtype.kind not in "iu" or images.shape != (*labels.shape, _IMAGE_BYTES):
            raise ValueError(
                f"expected 'data', (N, {_IMAGE_BYTES}) uint8, and {key!r}, N integers; found {list(fields)}"
            )
    wrong = (labels < 0) | (labels >= form.variant)
    if wrong.any():
        raise ValueError(f"record {wrong.argmax()} has label {labels[wrong.argmax()]}, outside 0 to {form.variant - 1}")
    return images, labels


def _class_names(form: _Form, data: bytes) -> list[str]:
    if form.binary:
        names = [name for line in data.decode("utf-8-sig").splitlines() if (name := line.strip())]
    else:
        listed = load_dict(data).get("label_names" if form.variant == 10 else "fine_label_names", [])
        names = [name.decode() if isinstance(name, bytes) else str(name) for name in listed]
    if len(names) != form.variant:
        raise ValueError(f"it names {len(names)} classes, not {form.variant}")
    return names


class Cifar(Arrays):
    """CIFAR-10 or CIFAR-100 (fine labels), binary or pickled, from its folder, that folder's parent, or its archive.

    `split` is "train", "test" or "all". `download=True` fetches the archive into the folder `path` if it is not there.
    `variant`, 10 or 100, says which to read where `path` has both, and which to download.
    """

    def __init__(
        self, path: str | os.PathLike[str], split: str = "train", download: bool = False, *, variant: int | None = None
    ) -> None:
        one_of("split", split, ("train", "test", "all"))
        place = _place(Path(path).expanduser(), one_of("variant", variant, (None, 10, 100)), flag("download", download))
        unused = {"train": [f.test for f in _FORMS], "test": [name for f in _FORMS for name in f.train], "all": []}
        contents = _read_files(place, set(unused[split]))
        form = _form_of(contents)
        if form is None or variant not in (None, form.variant):
            raise ValueError(f"{printable(place)} does not hold CIFAR{f'-{variant}' if variant else ''}")
        # The first few training files are a usable subset; a gap among them is a lost file.
        train = form.train[: max(sum(name in contents for name in form.train), 1)]
        names = [*(train if split != "test" else ()), *([form.test] if split != "train" else ())]
        classes, parts = _CIFAR10_CLASSES if form.variant == 10 else [str(n) for n in range(100)], []
        for name in names + [form.names] * (form.names in contents):
            if name not in contents:
                kind = NoSuchSplit if names == [name] else FileNotFoundError
                raise kind(f"{printable(place)} has no {name}, which split={split!r} needs")
            try:
                if name == form.names:
                    classes = _class_names(form, contents[name])
                else:
                    parts.append(_records(form, contents.pop(name)))
            except (ValueError, TypeError) as error:  # a pickle may hold anything
                raise ValueError(printable(f"{place / name}: {error}")) from error
        images, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
        super().__init__(images.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels.astype(np.int64))
        self.classes, self._place = list(classes), place

    def name(self, index: int) -> str:
        return str(self._place)


def _place(path: Path, variant: int | None, download: bool) -> Path:
    if is_archive(path):
        return path
    found = {key: place for key, place in find_cifar(path).items() if variant in (None, key)}
    if len(found) > 1:
        raise ValueError(
            f"{printable(path)} has both CIFAR-10 and CIFAR-100; say which, with variant=10 or variant=100"
        )
    if found:
        return found.popitem()[1]
    if not download:
        expected = "a folder such as cifar-10-batches-bin or cifar-100-python, its parent, or the .tar.gz"
        raise FileNotFoundError(f"no CIFAR data at {printable(path)}: expected {expected}. download=True fetches it")
    from pixfeed.sources.in_memory.download import download as fetch

    variant = variant or _named_variant(path)
    archive = path / f"cifar-{variant}-python.tar.gz"
    fetch(MIRROR + archive.name, MD5[variant], archive)
    return archive
