"""Choose the source for a path, or for whatever else a user gives as a data set."""

import inspect
import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.annotated.coco import Coco, find_annotations, find_images
from pixfeed.sources.annotated.voc import Voc, find_voc
from pixfeed.sources.annotated.yolo import Yolo, is_yolo
from pixfeed.sources.archives.databases import find_databases
from pixfeed.sources.archives.lmdb import Lmdb
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.archives.pack_format import MANIFEST
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.tar import TAR_SUFFIXES, Tar
from pixfeed.sources.base import Source
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.masks import MaskFolder, find_mask_folders
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.folders.splits import open_with_training_classes, refuse_splits, split_folders
from pixfeed.sources.folders.table import TABLE_SUFFIXES, Table
from pixfeed.sources.in_memory.cifar import Cifar, find_cifar
from pixfeed.sources.in_memory.mnist import Mnist, find_mnist
from pixfeed.sources.in_memory.numpy_files import open_arrays
from pixfeed.sources.pose.cpm import CpmLmdb, holds_poses

_USUAL_SPLITS = ("train", "val", "valid", "validation", "test")
_FILES_SAMPLED_FOR_SHARDS = 2000


def open(path: str | os.PathLike[str], **options: Any) -> Source:
    """The source for a data set's folder or file, chosen by its layout. `Loader` calls this when it is given a path.

    It knows image folders, images beside masks, tables, tar and Parquet shards, LMDB databases, packs, NumPy files,
    single images, and the layouts of CIFAR, MNIST, COCO, Pascal VOC and YOLO. A folder that holds only splits, such as
    `train` and `val`, needs `split=`. A `val` or `test` folder gets the class numbers of the `train` folder beside it.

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
    name = path.name.lower()

    # These need not exist: CIFAR may be downloaded, and the name of shards may be a pattern.
    if options.get("download") or find_cifar(path):
        _check_split(path, options, ("train", "test", "all"))
        return _construct(Cifar, path, options)
    if name.endswith(".parquet"):
        return _construct(Parquet, path, options)
    if name.endswith(TAR_SUFFIXES):
        return _construct(Tar, path, options)
    if not path.exists():
        raise FileNotFoundError(f"{printable(path)} does not exist")

    # The first layout that fits is taken. A plain folder comes last, since nearly any data set could pass for one.
    if (path / MANIFEST).is_file():
        return _construct(Pack, path, options)
    if path.is_file() and name.endswith(TABLE_SUFFIXES):
        return _construct(Table, path, options)
    if path.is_file() and name.endswith((".npy", ".npz")):
        return _construct(open_arrays, path, options)
    if mnist_files := find_mnist(path):
        return _open_mnist(path, tuple(mnist_files), options)
    if databases := find_databases(path):
        return _construct(CpmLmdb if holds_poses(databases[0]) else Lmdb, path, options)
    if path.suffix.lower() == ".json" or find_annotations(path):
        return _open_coco(path, **options)
    if find_voc(path):
        return _construct(Voc, path, options)
    if is_yolo(path):
        return _construct(Yolo, path, options)
    if folders := find_mask_folders(path):
        return _open_mask_folders(*folders, options)
    if path.is_dir():
        return _open_plain_folder(path, options)
    if is_image_name(name):
        return _construct(Files, [path], options)

    found = f"a {path.suffix} file" if path.suffix else "a file with no extension"
    expected = "a data set's folder, an image, or a .tar, .parquet, .csv, .jsonl, .npy, .npz, COCO .json or YOLO .yaml"
    raise ValueError(printable(f"{path} is {found}; expected {expected}"))


def _construct(make_source: Callable[..., Source], first_argument: object, options: dict[str, Any]) -> Source:
    """Call a source's class. The user never named it, so an error for an option that it lacks says which it is."""
    unknown = [name for name in options if name not in inspect.signature(make_source).parameters]
    if unknown:
        error_type = NoSuchSplit if "split" in unknown else ValueError
        raise error_type(
            f"{printable(first_argument)} opens as {make_source.__name__}, which has no option {', '.join(unknown)}"
        )
    return make_source(first_argument, **options)


def _check_split(path: Path, options: dict[str, Any], splits: tuple[str, ...]) -> None:
    """Raise NoSuchSplit if the options name a split that is not one of these."""
    if "split" in options and options["split"] not in splits:
        raise NoSuchSplit(printable(f"{path} has no split {options['split']!r}; it has {', '.join(splits) or 'none'}"))


def _without_split(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "split"}


def _open_mnist(path: Path, splits: tuple[str, ...], options: dict[str, Any]) -> Source:
    """Open IDX files. `splits` are those that were found; a single file offers no choice among them."""
    _check_split(path, options, () if path.is_file() else splits)
    default_split = "train" if "train" in splits else "test"
    return _construct(Mnist, path, {"split": default_split} | options)


def _open_coco(path: Path, split: str = "", images: str | os.PathLike[str] | None = None, **options: Any) -> Source:
    """Open a COCO annotation file, or the one in a data set's folder that has `split` in its name."""
    files = find_annotations(path) or [path]
    matching = [file for file in files if split in file.stem]
    if len(matching) != 1:
        error_type = ValueError if matching else NoSuchSplit
        names = ", ".join(file.name for file in files)
        raise error_type(printable(f"{path} has {names}; open one, or name it with split="))
    annotations = matching[0]
    return _construct(Coco, images or find_images(annotations), options | {"annotations": annotations})


def _open_mask_folders(images: Path, masks: Path, options: dict[str, Any]) -> Source:
    """Open a folder of images with its folder of masks. A split is a folder inside each of them."""
    split = options.get("split", "")
    images = images / split
    masks = masks / split
    if not images.is_dir():
        raise NoSuchSplit(f"{printable(images)} does not exist")
    refuse_splits(images, "would be mixed. Name one with split=")
    return _construct(MaskFolder, images, {"masks": masks} | _without_split(options))


def _open_plain_folder(folder: Path, options: dict[str, Any]) -> Source:
    """Open a folder that has no data set's special layout: it holds shards, splits or images."""
    if shard_source := _shard_source_for(folder):
        return _construct(shard_source, folder, options)
    split = options.get("split")
    if split and (splits := split_folders(folder)):
        _check_split(folder, options, tuple(splits))
        return open(folder / split, **_without_split(options))
    if "classes" not in options:
        refuse_splits(folder, "would become its classes. Open one of them, or use pf.ImageFolder if they really are")
    if options:
        return _construct(ImageFolder, folder, options)
    return open_with_training_classes(folder)


def _shard_source_for(folder: Path) -> type[Tar | Parquet] | None:
    """The class that reads a folder's shards, if it has shards and no images.

    It goes by the first files that turn up, so that a huge folder of images is not listed twice.
    """
    first_files = islice(folder.rglob("[!.]*.*"), _FILES_SAMPLED_FOR_SHARDS)
    names = [file.name.lower() for file in first_files]
    if any(is_image_name(name) for name in names):
        return None
    if any(name.endswith(".parquet") for name in names):
        return Parquet
    if any(name.endswith(TAR_SUFFIXES) for name in names):
        return Tar
    return None


def open_every_split(path: str | os.PathLike[str], **options: Any) -> dict[str, Source]:
    """A source for each split of a data set, by the split's name. One with no splits is given under an empty name."""
    if "split" in options:
        return {options["split"]: open(path, **options)}
    path = Path(path).expanduser()
    folders = split_folders(path) if path.is_dir() else []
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
