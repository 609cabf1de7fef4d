"""Find, fetch and read CIFAR-10 and CIFAR-100, as a folder or a tar archive. `cifar_format` describes the files."""

import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from pixfeed.errors import NoSuchSplit, printable, with_urls
from pixfeed.sources.file_access import is_file, is_folder, open_file, size_of
from pixfeed.sources.folders.scanning import glob
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.sources.in_memory.cifar_format import FORMATS, KNOWN_FILES, CifarFormat, as_images, format_of
from pixfeed.sources.remote.mounts import StorageOptions, is_remote
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.arguments import flag, one_of

MIRROR = "https://www.cs.toronto.edu/~kriz/"
MD5 = {10: "c58f30108f718f92721af3b95e74349a", 100: "eb9058c3a382ffc7106e4002c42a8d85"}  # of the pickled forms

_MOST_FILE_BYTES = 1 << 30  # the largest published file has 155 MB


class Cifar(Arrays):
    """CIFAR-10, or CIFAR-100 with its fine labels, as (32, 32, 3) images in memory.

    Both the binary and the pickled form are read. Pickles go through a loader that knows only plain data and integer
    arrays, so they cannot run code.

    Args:
        path: the data set's folder, that folder's parent, or the .tar.gz, which is read without being unpacked.
        split: "train", "test" or "all".
        download: whether to fetch the archive into the folder `path` if no data is there. It is kept only if its MD5
            is right.
        variant: 10 or 100: which to read where `path` has both, and which to download. Without it, a download is of
            CIFAR-10, unless the folder's name says 100.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> pf.Cifar("data", split="test", download=True)  # doctest: +SKIP
    Cifar(10,000 samples, 10 classes, fields: image label)
    """

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = "train",
        download: bool = False,
        *,
        variant: int | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        one_of("split", split, ("train", "test", "all"))
        one_of("variant", variant, (None, 10, 100))
        location = _find_or_fetch(Path(expanded(path)), variant, flag("download", download))
        contents = _read_known_files(location, skipped=_files_of_other_split(split))
        form = format_of(contents)
        if form is None or variant not in (None, form.variant):
            wanted = f"CIFAR-{variant}" if variant else "CIFAR"
            raise ValueError(f"{printable(location)} does not hold {wanted}")

        image_parts = []
        label_parts = []
        needed_files = _files_of_split(form, split, contents)
        for name in needed_files:
            if name not in contents:
                error_type = NoSuchSplit if len(needed_files) == 1 else FileNotFoundError
                raise error_type(f"{printable(location)} has no {name}, which split={split!r} needs")
            with _naming_errors(location / name):
                images, labels = form.parse_records(contents.pop(name))
            image_parts.append(images)
            label_parts.append(labels)

        classes = form.default_class_names()
        if form.names_file in contents:
            with _naming_errors(location / form.names_file):
                classes = form.parse_class_names(contents[form.names_file])

        super().__init__(as_images(np.concatenate(image_parts)), np.concatenate(label_parts).astype(np.int64))
        self.classes = classes
        self._location = location

    def name(self, index: int) -> str:
        return with_urls(str(self._location))


@contextmanager
def _naming_errors(file: Path) -> Iterator[None]:
    """Put the file's name before an error in parsing it."""
    try:
        yield
    except (ValueError, TypeError) as error:  # a pickle may hold anything
        raise ValueError(printable(f"{file}: {error}")) from error


def _files_of_split(form: CifarFormat, split: str, present: dict[str, bytes]) -> list[str]:
    """The data files that a split needs. The first few training files are a usable subset; a gap is a lost file."""
    names: list[str] = []
    if split in ("train", "all"):
        present_count = sum(name in present for name in form.train_files)
        names += form.train_files[: max(present_count, 1)]
    if split in ("test", "all"):
        names.append(form.test_file)
    return names


def _files_of_other_split(split: str) -> set[str]:
    """The data files, of any format, that a split does not need."""
    if split == "train":
        return {form.test_file for form in FORMATS}
    if split == "test":
        return {name for form in FORMATS for name in form.train_files}
    return set()


def find_cifar(path: Path) -> dict[int, Path]:
    """For each variant at or just under `path`, the folder or archive to read. An archive is taken at its name."""
    if is_folder(path) and (form := _format_of_folder(path)):
        return {form.variant: path}
    children = glob(path, "*cifar*") if is_folder(path) else []
    found = {}
    for candidate in (path, *children):
        if _is_archive(candidate) and _mentions_cifar(candidate):
            found[_variant_by_name(candidate)] = candidate
    # A folder is quicker to read than an archive, so it takes the archive's place. Of several folders, the first wins.
    for child in reversed(children):
        if form := _format_of_folder(child):
            found[form.variant] = child
    return found


def _find_or_fetch(path: Path, variant: int | None, may_download: bool) -> Path:
    """The folder or archive to read."""
    if _is_archive(path):
        return path
    locations = [location for found, location in find_cifar(path).items() if variant in (None, found)]
    if len(locations) > 1:
        raise ValueError(
            f"{printable(path)} has both CIFAR-10 and CIFAR-100; say which, with variant=10 or variant=100"
        )
    if locations:
        return locations[0]
    if not may_download or is_remote(path):
        expected = "a folder such as cifar-10-batches-bin or cifar-100-python, its parent, or the .tar.gz"
        raise FileNotFoundError(f"no CIFAR data at {printable(path)}: expected {expected}. download=True fetches it")

    from pixfeed.sources.in_memory.download import download  # not at the top: urllib and tqdm are slow to import

    variant = variant or _variant_by_name(path)
    archive = path / f"cifar-{variant}-python.tar.gz"
    download(MIRROR + archive.name, MD5[variant], archive)
    return archive


def _known_files_in(folder: Path) -> list[str]:
    return [name for name in KNOWN_FILES if is_file(folder / name)]


def _format_of_folder(folder: Path) -> CifarFormat | None:
    """The format of the files that lie directly in a folder, if they are CIFAR's."""
    names = _known_files_in(folder)
    if names in (["train"], ["test"]) and not _mentions_cifar(folder):  # any folder may have one such file
        return None
    return format_of(names)


def _mentions_cifar(path: Path) -> bool:
    return "cifar" in path.name.lower()


def _variant_by_name(path: Path) -> int:
    return 100 if re.search("cifar[-_ ]?100", path.name.lower()) else 10


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz", ".tar")) and is_file(path)


def _read_known_files(location: Path, skipped: set[str]) -> dict[str, bytes]:
    """The contents of CIFAR's files in a folder or an archive, by their bare names.

    The `skipped` ones are listed with no bytes, since their names may be all that shows the format.
    """
    if is_folder(location):
        return _read_folder(location, skipped)
    try:
        return _read_archive(location, skipped)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        first_line = str(error).splitlines()[0]
        raise ValueError(f"{printable(location)} is not a whole tar archive: {first_line}") from error


def _read_folder(folder: Path, skipped: set[str]) -> dict[str, bytes]:
    contents = {}
    for name in _known_files_in(folder):
        with open_file(folder / name) as stream:
            _check_size(folder / name, size_of(stream))
            contents[name] = b"" if name in skipped else stream.read()
    return contents


def _read_archive(path: Path, skipped: set[str]) -> dict[str, bytes]:
    contents = {}
    with open_file(path) as file, tarfile.open(fileobj=file) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if name not in KNOWN_FILES or not member.isfile():
                continue
            _check_size(path / name, member.size)
            if stream := archive.extractfile(member):
                contents[name] = b"" if name in skipped else stream.read()
    return contents


def _check_size(file: Path, size: int) -> None:
    if size > _MOST_FILE_BYTES:
        raise ValueError(f"{printable(file)} has {size:,} bytes, over the limit of {_MOST_FILE_BYTES:,}")
