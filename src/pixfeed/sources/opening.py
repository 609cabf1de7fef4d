"""Choose the source for a path."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.annotated.recognising import recognise_annotated, recognise_annotation_file
from pixfeed.sources.annotated.yolo_configuration import MissingSplit
from pixfeed.sources.archives.databases import find_databases
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.archives.pack_format import MANIFEST
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.recognising import recognise_shards, source_for_database
from pixfeed.sources.archives.tar import TAR_SUFFIXES, Tar
from pixfeed.sources.archives.zip import NotJustClasses, Zip
from pixfeed.sources.archives.zip_directory import inside_zip
from pixfeed.sources.base import Source
from pixfeed.sources.file_access import exists, is_file, is_folder
from pixfeed.sources.folders.downloads import recognise_download
from pixfeed.sources.folders.evidence import unread_annotations
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.recognising_classes import has_split_lists, open_plain_folder, split_folders
from pixfeed.sources.folders.scanning import is_image_name, listing_once
from pixfeed.sources.in_memory.cifar import Cifar, find_cifar
from pixfeed.sources.in_memory.mnist import Mnist, find_mnist
from pixfeed.sources.in_memory.numpy_files import open_arrays
from pixfeed.sources.masks.recognising import recognise_mask_download, recognise_masks
from pixfeed.sources.options import construct
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.sources.split_names import split_of
from pixfeed.sources.survey import Opener, Survey
from pixfeed.sources.tables.recognising import recognise_table
from pixfeed.sources.tables.table import TABLE_SUFFIXES, Table

_RECOGNISERS = (recognise_download, recognise_mask_download, recognise_annotated, recognise_masks, recognise_table)
_MOST_WRAPPERS = 3


@takes_urls
def open(path: str | os.PathLike[str], *, storage_options: StorageOptions = None, **options: Any) -> Source:
    """The source for a data set's folder or file, chosen by its layout. `Loader` calls this when it is given a path.

    It goes by what the folder holds, and takes it for a folder of classes only if nothing suggests otherwise. What it
    cannot tell is refused, with the call to write. A data set with several splits needs `split=`, and a class has the
    same number in all of them. `repr(source)` says how it was understood; docs/sources.md lists the layouts.

    Args:
        path: the data set's folder, file or URL. A zip file is read in place, as a folder. For tar and Parquet shards
            it may also be a glob, or a pattern such as "train-{000..146}.tar".
        storage_options: for a URL, the options of its fsspec file system, such as credentials.
        **options: the arguments of the source that is chosen; one that it does not take is an error. `split` chooses
            among a data set's splits. For COCO, `images` names the images' folder. For an .npz file, `image` and
            `label` name its arrays; for a .npy file, `label` is the labels or their own file.

    >>> np.savez("digits.npz", x_train=np.zeros((6, 8, 8), np.uint8), x_test=np.zeros((2, 8, 8), np.uint8))
    >>> len(pf.open("digits.npz", split="test"))
    2
    """
    path = Path(expanded(path))
    with listing_once(path):
        source = _open(path, **options)
    source.split_name = options.get("split")
    return source


def _open(path: Path, **options: Any) -> Source:
    name = path.name.lower()
    if not path.is_dir() and inside_zip(str(path)):
        return _open_zipped(Path(os.path.abspath(path)), options)
    if is_file(path / MANIFEST):  # before any listing, which a web server may not offer
        return construct(Pack, path, options)
    survey = Survey(Path(os.path.abspath(path))) if is_folder(path) else None
    if survey and survey.has_only_images() and not options:
        return ImageFolder(path)

    # These need not exist: CIFAR may be downloaded, and the name of shards may be a pattern.
    if options.get("download") or find_cifar(path):
        _check_split(path, options, ("train", "test", "all"))
        return construct(Cifar, path, options)
    if name.endswith(".parquet"):
        return construct(Parquet, path, options)
    if name.endswith(TAR_SUFFIXES):
        return construct(Tar, path, options)
    if not exists(path):
        raise FileNotFoundError(f"{printable(path)} does not exist")

    # The first layout that fits is taken. A plain folder comes last, since nearly any data set could pass for one.
    if is_file(path) and name.endswith((".npy", ".npz")):
        return construct(open_arrays, path, options)
    if mnist_files := find_mnist(path):
        return _open_mnist(path, tuple(mnist_files), options)
    if databases := find_databases(path):
        return construct(source_for_database(databases[0]), path, options)
    if survey:
        opener = _recognise(survey) or recognise_shards(survey)
        return opener(**options) if opener else open_plain_folder(survey, options, _open)
    if source := _open_file(path, options):
        return source

    found = f"a {path.suffix} file" if path.suffix else "a file with no extension"
    files = ".zip, .tar, .parquet, .csv, .jsonl, .txt, .npy, .npz, COCO .json or YOLO .yaml"
    raise ValueError(printable(f"{path} is {found}; expected a data set's folder, an image, or a {files}"))


def _recognise(survey: Survey) -> Opener | None:
    """The opener for a folder of image files with annotations. An archive may have wrapped it in further folders."""
    for _ in range(_MOST_WRAPPERS + 1):
        for recognise in _RECOGNISERS:
            if opener := recognise(survey):
                return opener
        top = survey.top
        if len(top.folders) != 1 or split_of(top.folders[0]) or top.image_names():
            break
        survey = Survey(survey.root / top.folders[0])
    return None


def _open_file(path: Path, options: dict[str, Any]) -> Source | None:
    """Open a file that names images, or is one."""
    name = path.name.lower()
    if name.endswith(TABLE_SUFFIXES):
        return construct(Table, path, options)
    if name.endswith(".txt"):
        return _open_list(path, options)
    if opener := recognise_annotation_file(path):
        return opener(**options)
    return construct(Files, [path], options) if is_image_name(name) else None


def _open_zipped(path: Path, options: dict[str, Any]) -> Source:
    """Open a zip file, or a folder or a file in one, as if it had been unzipped."""
    if not is_folder(path):
        if not is_file(path):
            raise FileNotFoundError(f"{printable(path)} does not exist")
        if source := _open_file(path, options):
            return source
        raise ValueError(f"{printable(path)} cannot be read inside a zip file. Unzip it")

    survey = Survey(path)
    if opener := _recognise(survey):
        return opener(**options)
    if is_file(path) and not has_split_lists(survey) and not unread_annotations(survey):
        with suppress(NotJustClasses):  # then the rules for folders open it, or give the call to write
            return construct(Zip, path, options)
    return open_plain_folder(survey, options, _open)


def _open_list(file: Path, options: dict[str, Any]) -> Source:
    """Open a text file as a table. One of bare names must not lose the annotations that lie with its images."""
    table = cast(Table, construct(Table, file, options))
    if table.field_names or options.get("label") is False:
        return table

    root = Path(os.path.commonpath([file.absolute().parent, table._path(0), table._path(len(table) - 1)]))
    survey = Survey(root)
    if _recognise(survey) or survey.may_be_classes():
        call = f"pf.open({str(root)!r}, split={file.stem!r})"
        remedy = f"To read its images' labels too, write {call}. For the images alone, give label=False"
        raise ValueError(printable(f"{file} has only the names of images. {remedy}"))
    return table


def _check_split(path: Path, options: dict[str, Any], splits: tuple[str, ...]) -> None:
    """Raise NoSuchSplit if the options name a split that is not one of these."""
    if "split" in options and options["split"] not in splits:
        raise NoSuchSplit(printable(f"{path} has no split {options['split']!r}; it has {', '.join(splits) or 'none'}"))


def _open_mnist(path: Path, splits: tuple[str, ...], options: dict[str, Any]) -> Source:
    """Open IDX files. `splits` are those that were found; a single file offers no choice among them."""
    _check_split(path, options, () if is_file(path) else splits)
    default_split = "train" if "train" in splits else "test"
    return construct(Mnist, path, {"split": default_split} | options)


@takes_urls
def open_every_split(
    path: str | os.PathLike[str],
    on_missing: Callable[[str, str], None] | None = None,
    *,
    storage_options: StorageOptions = None,
    **options: Any,
) -> dict[str, Source]:
    """A source for each split of a data set, by the split's name. One with no splits is given under an empty name.

    `on_missing` is told the name of a split that is declared and is not there, and why. Without it that is an error,
    unless it is the test split, which exports declare whether they have one or not.
    """
    if "split" in options:
        return {options["split"]: open(path, **options)}
    path = Path(expanded(path))
    sources: dict[str, Source] = {}
    seen = set()
    missing: dict[str, str] = {}  # the split, by the cause
    with listing_once(path):
        folders = split_folders(Survey(Path(os.path.abspath(path)))) if is_folder(path) else []
        for split in _splits_to_try(folders, sources):
            try:
                source = open(path, split=split, **options)
            except NoSuchSplit:
                continue
            except MissingSplit as error:
                if on_missing is None and split_of(split) != "test":
                    raise
                missing.setdefault(str(error), split)
                continue
            # Some names are synonyms, as "val" and "valid" are for YOLO, and open the same samples.
            identity = (len(source), source.name(0), source.digest())
            if identity not in seen:
                seen.add(identity)
                sources[split] = source

    if on_missing and sources:
        for cause, split in missing.items():
            on_missing(split, cause)
    return sources or {"": open(path, **options)}


def _splits_to_try(folders: list[str], opened: Collection[str]) -> Iterator[str]:
    """The names of the splits' folders, and then the usual splits that have not been `opened` by then."""
    yield from folders
    for split in ("train", "val", "test"):
        if split not in map(split_of, opened):
            yield split
    if {"train", "trainval"}.isdisjoint(map(split_of, opened)):  # otherwise it only repeats the others
        yield "trainval"
