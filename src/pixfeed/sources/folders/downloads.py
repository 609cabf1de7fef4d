"""Classification sets as they are downloaded, whose labels and splits are in lists beside the images.

Each is known by the files that it comes with, and says how to get a split's paths and labels from them.
"""

import csv
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixfeed.errors import NoSuchSplit, extra, printable
from pixfeed.sources.base import Concat, Source
from pixfeed.sources.file_access import is_folder, open_file
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.scanning import is_image_name, scan_folder
from pixfeed.sources.split_names import in_split, split_of
from pixfeed.sources.survey import Opener, Survey
from pixfeed.sources.tables.layout import names_images
from pixfeed.sources.tables.rows import read_cells

Found = dict[str, Path]  # a download's files, by their names without the suffix

_LIST_SUFFIXES = (".txt", ".csv", ".mat")
_CELEBA_FLAGS = {"1": 1, "1.0": 1, "-1": 0, "-1.0": 0, "0": 0, "0.0": 0}
_CELEBA_SPLITS = {"0": "train", "1": "val", "2": "test"}


class Download(NamedTuple):
    """A data set with these `lists`, from which `read` opens each of its `splits`."""

    title: str
    lists: tuple[str, ...]
    splits: tuple[str, ...]
    read: Callable[[Found, str], Source]


def _rows(file: Path) -> list[list[str]]:
    """A list's rows that have several cells, without the empty ones. Titles have only one."""
    rows = [cells if all(cells) else list(filter(None, cells)) for cells in read_cells(file)]
    for row in rows:
        if len(row) == 1 and is_image_name(row[0]):
            raise ValueError(f"{file.name} has nothing beside {row[0]}")
    return [row for row in rows if len(row) > 1]


def _in_class_folders(images: Path, paths: Iterable[str]) -> Source:
    """Some of the images under a folder of classes."""
    paths = list(paths)
    if not paths:
        raise NoSuchSplit(printable(f"the lists put none of the images in {images} in that split"))
    classes = [path.partition("/")[0] for path in paths]
    return Files([images / path for path in paths], classes, scan_folder(images).folders)


def _with_listed_validation(folders: Path, split: str, validation: Callable[[], list[tuple[Path, str]]]) -> Source:
    """ImageNet's way: training images are in class folders, validation images in a list, and test images unlabelled."""
    if split == "train":
        return ImageFolder(folders / "train")
    if split == "test":
        return ImageFolder(folders / "test/images" if is_folder(folders / "test/images") else folders / "test")
    paths, labels = zip(*sorted(validation()), strict=True)
    training = folders / "train"
    return Files(paths, labels, scan_folder(training).folders if is_folder(training) else None)


def _tiny_imagenet(found: Found, split: str) -> Source:
    listed = found["val_annotations"]

    def validation() -> list[tuple[Path, str]]:
        return [(listed.parent / "images" / name, label) for name, label, *_ in _rows(listed)]

    return _with_listed_validation(listed.parents[1], split, validation)


def _kaggle_imagenet(found: Found, split: str) -> Source:
    solution = found["loc_val_solution"]
    folders = solution.parent / "ILSVRC/Data/CLS-LOC"

    def validation() -> list[tuple[Path, str]]:
        return [(folders / f"val/{name}.JPEG", objects.split()[0]) for name, objects, *_ in _rows(solution)[1:]]

    return _with_listed_validation(folders, split, validation)


def _cub(found: Found, split: str) -> Source:
    is_training = {number: flag == "1" for number, flag, *_ in _rows(found["train_test_split"])}
    paths = [path for number, path, *_ in _rows(found["images"]) if is_training[number] == (split == "train")]
    return _in_class_folders(found["images"].parent / "images", paths)


def _stanford_dogs(found: Found, split: str) -> Source:
    listed = found[f"{split}_list"]
    matlab_files = extra("scipy.io", "scipy", "reading Stanford Dogs' lists")
    with open_file(listed) as file:
        cells = matlab_files.loadmat(file, squeeze_me=True)["file_list"]
    images = next(folder / "Images" for folder in listed.parents if is_folder(folder / "Images"))
    return _in_class_folders(images, np.atleast_1d(cells).tolist())


def _named_columns(row: list[str]) -> int:
    """How many different words a row has."""
    return len({cell for cell in row if cell[0].isalpha()})


def _celeba(found: Found, split: str) -> Source:
    """The label is a 0 or a 1 for each attribute, and the classes are the attributes' names."""
    partition = found["list_eval_partition"]
    names = [name for name, part, *_ in _rows(partition) if is_image_name(name) and _CELEBA_SPLITS[part] == split]
    rows = _rows(found["list_attr_celeba"])
    first = next(number for number, row in enumerate(rows) if is_image_name(row[0]))
    header = max(rows[:first], key=_named_columns)  # a title may be above it, and a row of units below
    attributes = header[1:] if names_images(header[0]) else header
    row_of = {row[0]: row for row in rows[first:]}
    flags = map(_CELEBA_FLAGS.__getitem__, chain.from_iterable(row_of[name][1:] for name in names))
    labels = np.fromiter(flags, np.int64).reshape(len(names), len(attributes))
    places = ("img_align_celeba/img_align_celeba", "img_align_celeba", "../Img/img_align_celeba", "../Img/img_celeba")
    images = next(partition.parent / place for place in places if is_folder(partition.parent / place))
    return Files([images / name for name in names], labels, attributes)


DOWNLOADS = (
    Download("Tiny-ImageNet", ("val/val_annotations",), ("train", "val", "test"), _tiny_imagenet),
    Download("ImageNet", ("loc_val_solution",), ("train", "val", "test"), _kaggle_imagenet),
    Download("CUB-200", ("images", "image_class_labels", "train_test_split"), ("train", "test"), _cub),
    Download("Stanford Dogs", ("train_list", "test_list", "file_list"), ("train", "test"), _stanford_dogs),
    Download("CelebA", ("list_eval_partition", "list_attr_celeba"), ("train", "val", "test"), _celeba),
)


def recognise_download(survey: Survey) -> Opener | None:
    """The root of one of the DOWNLOADS, or the folder of the split that holds its lists."""
    files = {file.with_suffix("").as_posix().lower(): file for file in survey.files(*_LIST_SUFFIXES)}
    for download in DOWNLOADS:
        found = {}
        for name in download.lists:
            matches = [file for stem, file in files.items() if stem.endswith(f"/{name}")]
            if len(matches) == 1 and len(matches[0].relative_to(survey.root).parts) <= 2:
                found[name.rpartition("/")[2]] = matches[0]
        if len(found) == len(download.lists):
            return partial(_open, download, found, survey.root)
    return None


def _open(download: Download, found: Found, root: Path, split: str | None = None) -> Source:
    if split is None and "/" in download.lists[0] and root in [file.parent for file in found.values()]:
        split = split_of(root.name)  # the folder of one split was opened
    splits = in_split(download.splits, split, f"{root} ({download.title})")
    try:
        parts = [download.read(found, name) for name in splits]
    except NoSuchSplit:
        raise
    except (LookupError, StopIteration, ValueError, csv.Error) as error:
        lists = ", ".join(file.name for file in found.values())
        cause = f"its lists ({lists}) do not agree with each other or with its folders"
        if isinstance(error, ValueError):
            cause += f": {error}"
        raise ValueError(printable(f"{root} looks like {download.title}, but {cause}")) from error
    labelled = [part for part in parts if part.field_names == parts[0].field_names]
    source = Concat(labelled) if len(labelled) > 1 else parts[0]
    source.format_name = download.title
    return source
