"""Find the files of a split of a data set that has VOC's XML files or masks.

It is in VOC's own layout, which `voc` describes, or has its XML files wherever `sidecars` finds them. Splits are lists
of stems, or else folders.
"""

import os
from pathlib import Path
from typing import NamedTuple

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.annotated.other_splits import default_split, in_every_split
from pixfeed.sources.annotated.sidecars import Sidecars
from pixfeed.sources.file_access import is_folder
from pixfeed.sources.folders.image_lists import ImageNames, name_below
from pixfeed.sources.folders.scanning import files_under, glob, images_under, scan_folder
from pixfeed.sources.split_names import in_split, split_of, words_of
from pixfeed.sources.text import read_lines

LIST_FOLDERS = {"segmentation": "ImageSets/Segmentation", "detection": "ImageSets/Main"}  # by task
_USUAL_SPLITS = ("train", "trainval", "val", "test")


class VocSample(NamedTuple):
    image: str
    xml: Path | None  # None if it has no objects; in VOC's own layout it is a path, even if no file is there
    mask: Path | None  # where it would be, in VOC's own layout


class VocSplit(NamedTuple):
    root: Path
    samples: list[VocSample]
    is_listed_for_segmentation: bool


def find_voc(path: Path, folders: list[str]) -> list[Path]:
    """The folders, at or just under `path`, that have VOC's layout. `folders` are the names of those in `path`."""
    candidates = [path, *(path / name for name in folders), *glob(path, "VOCdevkit/*")]
    return list(filter(_has_own_layout, candidates))


def _has_own_layout(root: Path) -> bool:
    if not is_folder(root / "JPEGImages"):
        return False
    return is_folder(root / "Annotations") or is_folder(root / "SegmentationClass")


def find_split(path: Path, split: str | None, task: str | None) -> VocSplit:
    """The samples of a split, or of the usual one if none is named."""
    root = _only_root(path, split)
    if split and split_of(root.relative_to(path)) and not is_folder(root / "ImageSets"):
        split = None  # the folder is the split
    samples = _samples_in_own_layout(root) if _has_own_layout(root) else _samples_by_sidecars(root)
    if not samples:
        expected = "JPEGImages beside Annotations or SegmentationClass, or images with XML files of the same names"
        raise ValueError(printable(f"{path}: expected {expected}, and found none"))
    names = ImageNames(samples)
    lists = _read_split_lists(root, split, task, names)
    if lists:
        chosen = [_listed_sample(line, names, root) for line in next(iter(lists.values()))]  # the lists agree
    else:
        folders = {os.path.dirname(name) for name in samples}
        if split not in (None, "all") and not any(map(split_of, folders)):
            raise NoSuchSplit(printable(f"{root} has no list for the split {split!r}; it has none"))
        wanted = set(in_split(sorted(folders), split or default_split(folders), root))
        chosen = [sample for name, sample in samples.items() if os.path.dirname(name) in wanted]
    if not chosen:
        raise ValueError(printable(f"{root} lists no images"))
    return VocSplit(root, chosen, "segmentation" in lists)


def all_xml_files(root: Path) -> list[Path]:
    """The XML files of every split, with those of the splits beside `root` if it is one itself."""
    files: list[Path] = []
    for folder in filter(is_folder, in_every_split(root)):
        if _has_own_layout(folder):
            files += sorted(files_under(folder / "Annotations", ".xml"))
        else:
            files += filter(None, Sidecars(folder, ".xml").annotated_images().values())
    return files


def _only_root(path: Path, split: str | None) -> Path:
    """The one data set that the user's path leads to. Each split may be one."""
    roots = {root.relative_to(path).as_posix(): root for root in find_voc(path, scan_folder(path).folders)}
    names = list(roots)
    if len(names) > 1 and all(map(split_of, names)):
        names = in_split(names, split or default_split(names), path)
    if len(names) > 1:
        listed = ", ".join(str(roots[name]) for name in names)
        raise ValueError(printable(f"{path} has several VOC folders: open one of {listed}"))
    return roots[names[0]] if names else path


def _samples_in_own_layout(root: Path) -> dict[str, VocSample]:
    samples = {}
    for image in images_under(root / "JPEGImages"):
        name = name_below(root / "JPEGImages", image)
        xml = _at_same_place(root / "Annotations", f"{name}.xml")
        samples[name] = VocSample(image, xml, _at_same_place(root / "SegmentationClass", f"{name}.png"))
    return samples


def _at_same_place(folder: Path, name: str) -> Path:
    """A file in the same sub-folder as its image, or directly in `folder` if there is no such sub-folder."""
    if "/" in name and not is_folder((folder / name).parent):
        return folder / os.path.basename(name)
    return folder / name


def _samples_by_sidecars(root: Path) -> dict[str, VocSample]:
    files = Sidecars(root, ".xml").annotated_images()
    return {name_below(root, image): VocSample(image, xml, None) for image, xml in files.items()}


def _listed_sample(line: str, names: ImageNames[VocSample], root: Path) -> VocSample:
    if sample := names.find(line):
        return sample
    raise ValueError(printable(f"{root} has no image named {line!r}, or has several, which need their folders"))


def _list_files(root: Path, task: str | None) -> dict[str, list[Path]]:
    """The text files that may list splits, for each task. With no folders for tasks, they serve for any."""
    files = {name: glob(root / folder, "*.txt") for name, folder in LIST_FOLDERS.items()}
    if any(files.values()):
        return {name: found for name, found in files.items() if task in (None, name)}
    return {task or "detection": [*glob(root, "ImageSets/*.txt"), *glob(root, "*.txt")]}


def _list_of(split: str, files: list[Path]) -> Path | None:
    """A split's list. Its name has no other words, since cat_train.txt is VOC's list for one class."""
    matching = [file for file in files if file.stem == split]
    matching = matching or [file for file in files if words_of(file.stem) == words_of(split)]
    return matching[0] if matching else None


def _read_split_lists(
    root: Path, split: str | None, task: str | None, names: ImageNames[VocSample]
) -> dict[str, list[str]]:
    """The lines of a split's list for each task that has one, or for the given task alone.

    There are none if the data set has no lists, or if all splits are asked for. `names` are those of all its images.
    """
    files = _list_files(root, task)
    listed_splits = [name for name in _USUAL_SPLITS if any(_list_of(name, found) for found in files.values())]
    if split is None and not listed_splits:
        return {}
    lists = {}
    for name, found in files.items():
        if file := _list_of(split or listed_splits[0], found):
            lists[name] = [line for _, line in read_lines(file, is_entry=lambda line: line in names)]
    if not lists and listed_splits and split != "all":
        raise NoSuchSplit(printable(f"{root} has no list for the split {split!r}; it has {', '.join(listed_splits)}"))
    if len(lists) == 2 and set(lists["segmentation"]) != set(lists["detection"]):
        counts = " and ".join(f"{len(lines):,} images for {name}" for name, lines in lists.items())
        raise ValueError(f'{printable(root)} lists {counts}; choose with task="segmentation" or task="detection"')
    return lists
