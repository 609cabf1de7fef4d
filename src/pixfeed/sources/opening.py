"""Choose the source for a path."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.annotated.coco import Coco, find_annotations, find_images
from pixfeed.sources.annotated.voc import Voc, find_voc
from pixfeed.sources.annotated.yolo import Yolo, is_yolo
from pixfeed.sources.archives import tar
from pixfeed.sources.archives.databases import find_databases
from pixfeed.sources.archives.lmdb import Lmdb
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.archives.pack_format import MANIFEST
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.tar import Tar
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.dataset import Dataset
from pixfeed.sources.folders import table
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import EXTENSIONS, ImageFolder
from pixfeed.sources.folders.masks import MaskFolder, find_mask_folders
from pixfeed.sources.folders.splits import folder_in_step, refuse_splits, split_folders
from pixfeed.sources.folders.table import Table
from pixfeed.sources.in_memory.cifar import Cifar, find_cifar
from pixfeed.sources.in_memory.mnist import Mnist, find_mnist
from pixfeed.sources.in_memory.numpy_files import open_arrays
from pixfeed.sources.pose.cpm import CpmLmdb, holds_poses
from pixfeed.steps.base import Step
from pixfeed.steps.listing import checked_steps

_LOOKED_AT = 2000


def open(path: str | os.PathLike[str], **options: Any) -> Source:
    """The source for a data set's folder or file, chosen by its layout. `options` go to that source."""
    place = Path(path).expanduser()
    name = place.name.lower()
    if options.get("download") or find_cifar(place):
        _check_split(place, options, ("train", "test", "all"))
        return _made(Cifar, place, options)
    if name.endswith((".parquet", *tar.SUFFIXES)):
        return _made(Parquet if name.endswith(".parquet") else Tar, place, options)
    if not place.exists():
        raise FileNotFoundError(f"{printable(place)} does not exist")
    if (place / MANIFEST).is_file():
        return _made(Pack, place, options)
    if place.is_file() and name.endswith((".npy", ".npz", *table.SUFFIXES)):
        return _made(Table if name.endswith(table.SUFFIXES) else open_arrays, place, options)
    if splits := find_mnist(place):
        _check_split(place, options, () if place.is_file() else tuple(splits))
        return _made(Mnist, place, {"split": "train" if "train" in splits else "test"} | options)
    if find_databases(place):
        return _made(CpmLmdb if holds_poses(find_databases(place)[0]) else Lmdb, place, options)
    if place.suffix.lower() == ".json" or find_annotations(place):
        return _coco(place, **options)
    if find_voc(place):
        return _made(Voc, place, options)
    if is_yolo(place):
        return _made(Yolo, place, options)
    if pair := find_mask_folders(place):
        images, masks = (folder / options.get("split", "") for folder in pair)
        if not images.is_dir():
            raise NoSuchSplit(f"{printable(images)} does not exist")
        refuse_splits(images, "would be mixed. Name one with split=")
        return _made(MaskFolder, images, {"masks": masks} | {key: options[key] for key in options.keys() - {"split"}})
    if place.is_dir():
        if kind := _shards_in(place):
            return _made(kind, place, options)
        if options.get("split") and (folders := split_folders(place)):
            if (split := options.pop("split")) not in folders:
                raise NoSuchSplit(printable(f"{place} has no split {split!r}; it has {', '.join(folders)}"))
            return open(place / split, **options)
        if "classes" not in options:
            refuse_splits(place, "would become its classes. Open one of them, or use pf.ImageFolder if they really are")
        return _made(ImageFolder, place, options) if options else folder_in_step(place)
    if place.name.lower().endswith(EXTENSIONS):
        return _made(Files, [place], options)
    found = f"a {place.suffix} file" if place.suffix else "a file with no extension"
    expected = "a data set's folder, an image, or a .tar, .parquet, .csv, .jsonl, .npy, .npz, COCO .json or YOLO .yaml"
    raise ValueError(printable(f"{place} is {found}; expected {expected}"))


def open_every_split(path: str | os.PathLike[str], **options: Any) -> dict[str, Source]:
    """By name; or, for a data set with no splits, its one source under an empty name."""
    if "split" in options:
        return {options["split"]: open(path, **options)}
    place, found = Path(path).expanduser(), dict[tuple[int, str, str], tuple[str, Source]]()
    for split in (place.is_dir() and split_folders(place)) or ("train", "val", "valid", "validation", "test"):
        with suppress(NoSuchSplit):
            source = open(place, split=split, **options)
            found.setdefault((len(source), source.name(0), source.digest()), (split, source))  # some are synonyms
    return dict(found.values()) or {"": open(place, **options)}


def _shards_in(folder: Path) -> type[Tar | Parquet] | None:
    """Going by the first files that turn up, so that a huge folder of images is not listed twice."""
    names = [path.name.lower() for path in islice(folder.rglob("[!.]*.*"), _LOOKED_AT)]
    if any(name.endswith(EXTENSIONS) for name in names):
        return None
    kinds = [
        kind for kind, ends in ((Parquet, ".parquet"), (Tar, tar.SUFFIXES)) if any(n.endswith(ends) for n in names)
    ]
    return kinds[0] if kinds else None


def _check_split(place: Path, options: dict[str, Any], splits: tuple[str, ...]) -> None:
    if "split" in options and options["split"] not in splits:
        raise NoSuchSplit(printable(f"{place} has no split {options['split']!r}; it has {', '.join(splits) or 'none'}"))


def _coco(place: Path, split: str = "", images: str | os.PathLike[str] | None = None, **options: Any) -> Source:
    found = find_annotations(place) or [place]
    if len(chosen := [file for file in found if split in file.stem]) != 1:
        raise (ValueError if chosen else NoSuchSplit)(
            printable(f"{place} has {', '.join(file.name for file in found)}; open one, or name it with split=")
        )
    return _made(Coco, images or find_images(chosen[0]), options | {"annotations": chosen[0]})


def _made(kind: Callable[..., Source], place: object, options: dict[str, Any]) -> Source:
    if unknown := [name for name in options if name not in inspect.signature(kind).parameters]:
        error = NoSuchSplit if "split" in unknown else ValueError
        raise error(f"{printable(place)} opens as {kind.__name__}, which has no option {', '.join(unknown)}")
    return kind(place, **options)


def as_source(given: Any) -> tuple[Source, Dataset | None]:
    """A source for what a user gives as one, and the data set behind it, if that is another library's."""
    if isinstance(given, Source):
        return given, None
    if isinstance(given, str | os.PathLike):
        return open(given), None
    kind = type(given).__name__
    if hasattr(given, "__array__"):
        raise TypeError(f"source must be a path or a data set, not a bare {kind}. Wrap arrays in pf.Arrays")
    if isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike):
        raise TypeError(f"source must be a path or a data set, not a {kind} of paths. Wrap those in pf.Files")
    if isinstance(given, bytes) or not (hasattr(given, "__len__") and hasattr(given, "__getitem__")):
        raise TypeError(f"source must be a path, or a data set with __len__ and __getitem__, not a {kind}")
    dataset = Dataset(given)
    return dataset.source, dataset


def with_steps(given: Any, steps: Any) -> tuple[Source, tuple[Step, ...]]:
    """The source, and the checked steps, which may be a transform that it carries."""
    source, dataset = as_source(given)
    checked = checked_steps(steps, form=source.image_form)
    return source, dataset.steps_or(checked) if dataset else checked
