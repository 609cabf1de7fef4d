"""Choose the source for a path."""

import os
from pathlib import Path
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.annotated.recognising import recognise_annotated, recognise_annotation_file
from pixfeed.sources.archives.databases import find_databases
from pixfeed.sources.archives.lmdb import Lmdb
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.archives.pack_format import MANIFEST
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.recognising import recognise_shards
from pixfeed.sources.archives.tar import TAR_SUFFIXES, Tar
from pixfeed.sources.archives.zip import Zip
from pixfeed.sources.base import Source
from pixfeed.sources.folders.downloads import recognise_download
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.recognising_classes import open_plain_folder, split_folders
from pixfeed.sources.folders.recognising_masks import recognise_masks
from pixfeed.sources.folders.recognising_tables import recognise_table
from pixfeed.sources.folders.scanning import is_image_name, listing_once
from pixfeed.sources.folders.table import TABLE_SUFFIXES, Table
from pixfeed.sources.in_memory.cifar import Cifar, find_cifar
from pixfeed.sources.in_memory.mnist import Mnist, find_mnist
from pixfeed.sources.in_memory.numpy_files import open_arrays
from pixfeed.sources.options import construct
from pixfeed.sources.pose.cpm import CpmLmdb, holds_poses
from pixfeed.sources.survey import Survey

_RECOGNISERS = (recognise_download, recognise_annotated, recognise_masks, recognise_table, recognise_shards)
_USUAL_SPLITS = ("train", "val", "valid", "validation", "test")


def open(path: str | os.PathLike[str], **options: Any) -> Source:
    """The source for a data set's folder or file, chosen by its layout. `Loader` calls this when it is given a path.

    It goes by what the folder holds, and takes it for a folder of classes only if nothing suggests otherwise. What it
    cannot tell is refused, with the call to write. A data set with several splits needs `split=`, and a class has the
    same number in all of them. `repr(source)` says how it was understood; docs/sources.md lists the layouts.

    Args:
        path: the data set's folder or file. For tar and Parquet shards it may also be a glob, or a pattern such as
            "train-{000..146}.tar".
        **options: the arguments of the source that is chosen; one that it does not take is an error. `split` chooses
            among a data set's splits. For COCO, `images` names the images' folder. For an .npz file, `image` and
            `label` name its arrays; for a .npy file, `label` is the labels or their own file.

    >>> np.savez("digits.npz", x_train=np.zeros((6, 8, 8), np.uint8), x_test=np.zeros((2, 8, 8), np.uint8))
    >>> len(pf.open("digits.npz", split="test"))
    2
    """
    path = Path(path).expanduser()
    with listing_once(path):
        source = _open(path, **options)
    source.split_name = options.get("split")
    return source


def _open(path: Path, **options: Any) -> Source:
    name = path.name.lower()
    survey = Survey(Path(os.path.abspath(path))) if path.is_dir() else None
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
    if not path.exists():
        raise FileNotFoundError(f"{printable(path)} does not exist")

    # The first layout that fits is taken. A plain folder comes last, since nearly any data set could pass for one.
    if (path / MANIFEST).is_file():
        return construct(Pack, path, options)
    if path.is_file() and name.endswith(".zip"):
        return construct(Zip, path, options)
    if path.is_file() and name.endswith(TABLE_SUFFIXES):
        return construct(Table, path, options)
    if path.is_file() and name.endswith((".npy", ".npz")):
        return construct(open_arrays, path, options)
    if mnist_files := find_mnist(path):
        return _open_mnist(path, tuple(mnist_files), options)
    if databases := find_databases(path):
        return construct(CpmLmdb if holds_poses(databases[0]) else Lmdb, path, options)
    if survey:
        for recognise in _RECOGNISERS:
            if opener := recognise(survey):
                return opener(**options)
        return open_plain_folder(survey, options, _open)
    if opener := recognise_annotation_file(path):
        return opener(**options)
    if is_image_name(name):
        return construct(Files, [path], options)

    found = f"a {path.suffix} file" if path.suffix else "a file with no extension"
    files = ".zip, .tar, .parquet, .csv, .jsonl, .npy, .npz, COCO .json or YOLO .yaml"
    raise ValueError(printable(f"{path} is {found}; expected a data set's folder, an image, or a {files}"))


def _check_split(path: Path, options: dict[str, Any], splits: tuple[str, ...]) -> None:
    """Raise NoSuchSplit if the options name a split that is not one of these."""
    if "split" in options and options["split"] not in splits:
        raise NoSuchSplit(printable(f"{path} has no split {options['split']!r}; it has {', '.join(splits) or 'none'}"))


def _open_mnist(path: Path, splits: tuple[str, ...], options: dict[str, Any]) -> Source:
    """Open IDX files. `splits` are those that were found; a single file offers no choice among them."""
    _check_split(path, options, () if path.is_file() else splits)
    default_split = "train" if "train" in splits else "test"
    return construct(Mnist, path, {"split": default_split} | options)


def open_every_split(path: str | os.PathLike[str], **options: Any) -> dict[str, Source]:
    """A source for each split of a data set, by the split's name. One with no splits is given under an empty name."""
    if "split" in options:
        return {options["split"]: open(path, **options)}
    path = Path(path).expanduser()
    folders = split_folders(Survey(Path(os.path.abspath(path)))) if path.is_dir() else []
    sources = {}
    seen = set()
    for split in folders or _USUAL_SPLITS:
        try:
            source = open(path, split=split, **options)
        except NoSuchSplit:
            continue
        # Some names are synonyms, as "val" and "valid" are for YOLO, and open the same samples.
        identity = (len(source), source.name(0), source.digest())
        if identity not in seen:
            seen.add(identity)
            sources[split] = source
    return sources or {"": open(path, **options)}
