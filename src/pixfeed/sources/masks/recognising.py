"""Tell whether a folder holds images with their masks, and open the split that is asked for.

Splits may be folders below the pair (`images/train`) or above it (`train/images`), words in its names
(`train_images`), or lists.
"""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.errors import printable
from pixfeed.sources.base import Source
from pixfeed.sources.file_access import is_folder
from pixfeed.sources.folders.evidence import MOST_PARTS
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import images_under, scan_folder
from pixfeed.sources.masks.downloads import MaskDownload, find_download, known_label_maps, refuse_full_ade20k
from pixfeed.sources.masks.label_maps import label_maps_near
from pixfeed.sources.masks.lists import SplitLists
from pixfeed.sources.masks.mask_folder import MaskFolder
from pixfeed.sources.masks.pairs import Suffixes, pair_up
from pixfeed.sources.masks.trees import Trees, evident_trees, has_mask_word, usual_trees
from pixfeed.sources.split_names import in_split, is_in_split, split_of, words_of
from pixfeed.sources.survey import Opener, Survey

_CALLS_SHOWN = 4


def recognise_mask_download(survey: Survey) -> Opener | None:
    """A well-known download. It may have other annotations too, as Oxford Pets has boxes of some of its heads."""
    if found := find_download(survey):
        download, pair = found
        return partial(_open, survey, [pair], download)
    return None


def recognise_masks(survey: Survey) -> Opener | None:
    trees = evident_trees(survey)
    if usual := usual_trees(survey):
        # The evidence may add how names end, or that the masks lie a folder deeper.
        closer = [pair for pair in trees if _lies_in(pair, usual)]
        is_plain = any(pair[:2] == usual[:2] and not pair.suffixes for pair in closer)
        trees = closer if closer and not is_plain else [usual]
    return partial(_open, survey, _with_siblings(survey, trees), None) if trees else None


def _lies_in(pair: Trees, outer: Trees) -> bool:
    return pair.images.is_relative_to(outer.images) and pair.masks.is_relative_to(outer.masks)


def _shared_folder(pair: Trees) -> Path:
    return Path(os.path.commonpath([pair.images, pair.masks]))


def _shape(pair: Trees) -> tuple[Path, Path, Suffixes | None]:
    """How a pair lies in the folder that holds it."""
    shared = _shared_folder(pair)
    return pair.images.relative_to(shared), pair.masks.relative_to(shared), pair.suffixes


def _with_siblings(survey: Survey, trees: list[Trees]) -> list[Trees]:
    """Also the pairs that lie in the same way in neighbouring folders, since a survey sees only a few of many."""
    found = dict.fromkeys(trees)
    for parent, shape in {(_shared_folder(pair).parent, _shape(pair)) for pair in trees}:
        images, masks, suffixes = shape
        if parent in survey.folders and images != masks:
            for name in survey.folders[parent].folders:
                is_unlabelled = split_of(name) == "test" and not is_folder(parent / name / masks)
                if is_folder(parent / name / images) and not is_unlabelled:
                    found[Trees(parent / name / images, parent / name / masks, suffixes)] = None
    return sorted(found, key=str)


def _open(
    survey: Survey,
    trees: list[Trees],
    download: MaskDownload | None,
    /,
    split: str | None = None,
    classes: Iterable[str] = (),
    suffixes: Suffixes | None = None,
    masks_drawn: str | None = None,
    values: str | Mapping[Any, int] | None = None,
    **unknown: Any,
) -> Source:
    if unknown:
        raise ValueError(printable(f"{survey.root} opens as MaskFolder, which has no option {', '.join(unknown)}"))
    if suffixes:
        trees = list(dict.fromkeys(pair._replace(suffixes=(suffixes[0], suffixes[1])) for pair in trees))
    elif download and values is None:
        classes = list(classes) or download.classes
        values = download.values
    parts = [part for pair in trees for part in _by_split(pair, split)]
    has_split_folders = any(_is_named(survey, part, split) or split_of(survey.relative(part.images)) for part in parts)
    if has_split_folders:
        if split and (photos := _unlabelled_test_images(survey, parts, split)):
            return Files(photos)
        named = [part for part in parts if _is_named(survey, part, split)]
        parts = named or in_split(parts, split, survey.root, name=lambda part: survey.relative(part.images))
    _refuse_rivals(survey, parts)
    refuse_full_ade20k(survey)

    mask_of: dict[str, str] = {}
    folder_of: dict[str, str] = {}  # the name of the folder that holds each image's pair of folders
    for part in parts:
        pairs = pair_up(*part)
        mask_of |= pairs
        folder_of |= dict.fromkeys(pairs, _shared_folder(part).name)
    labels = {}
    if not has_split_folders:
        lists = SplitLists(survey, mask_of)
        labels = lists.class_numbers() if download and download.lists_classes else {}
        mask_of = {image: mask_of[image] for image in lists.images_in(split)}
    label_maps = chain(label_maps_near(parts[0].masks, survey.root), known_label_maps(next(iter(mask_of.values()))))
    source = MaskFolder._of_pairs(mask_of, label_maps, classes, masks_drawn, values)
    if labels:
        _add_labels(source, list(mask_of), labels)
    elif not source.classes and (class_names := _classes_of_pairs(survey, trees)):
        source.classes = class_names
        source._columns["label"] = np.array([class_names.index(folder_of[image]) for image in mask_of])
    return source


def _is_named(survey: Survey, part: Trees, split: str | None) -> bool:
    """Whether a folder on the way to a part's images has just the split's name, which need not be a usual one."""
    return split in part.images.relative_to(survey.root).parts


def _by_split(pair: Trees, split: str | None) -> list[Trees]:
    """A pair for each of the folders in a pair, if they are splits or one is asked for; otherwise the pair itself."""
    contents = scan_folder(pair.images)
    split_count = sum(split_of(name) is not None for name in contents.folders)
    are_splits = split_count > 1 or (split_count == 1 and len(contents.folders) <= 2 and not contents.image_paths())
    if not are_splits and split not in contents.folders:
        return [pair]
    mask_folders = scan_folder(pair.masks).folders if is_folder(pair.masks) else []
    parts = []
    for name in contents.folders:
        synonyms = [other for other in mask_folders if words_of(other) == words_of(name)]
        mask_name = synonyms[0] if synonyms and name not in synonyms else name
        parts.append(Trees(pair.images / name, pair.masks / mask_name, pair.suffixes))
    return parts


def _unlabelled_test_images(survey: Survey, parts: list[Trees], split: str) -> list[str]:
    """The images of a test split that was published without masks, if that is the one asked for."""
    if split_of(split) != "test":
        return []
    asked = [part for part in parts if is_in_split(survey.relative(part.images), split)]
    if any(is_folder(part.masks) and part.masks != part.images for part in asked):
        return []
    folders = [folder for folder in survey.folders if is_in_split(survey.relative(folder), split)]
    images = [image for folder in folders if folder.parent not in folders for image in images_under(folder)]
    return [] if any(has_mask_word(os.path.relpath(image, survey.root)) for image in images) else images


def _refuse_rivals(survey: Survey, parts: list[Trees]) -> None:
    """Refuse parts that are other readings of the same files, or are laid out in other ways within a split."""
    splits = {split_of(survey.relative(part.images)) for part in parts}
    layouts = {(split_of(survey.relative(part.images)), _shape(part)) for part in parts}
    if len(layouts) > len(splits):
        calls = []
        for part in parts[:_CALLS_SHOWN]:
            suffixes = f", suffixes={part.suffixes}" if part.suffixes else ""
            calls.append(f"pf.MaskFolder({str(part.images)!r}, {str(part.masks)!r}{suffixes})")
        remedy = f"Write {' or '.join(calls)}. For several pictures to a sample, use pf.Paired"
        raise ValueError(printable(f"{survey.root} has several kinds of pairs. {remedy}"))


def _classes_of_pairs(survey: Survey, trees: list[Trees]) -> list[str]:
    """The classes, if each pair lies in a folder for one, as `benign/images` and `benign/masks` do.

    Numbered folders, and a great many, are cases or folds.
    """
    folders = [_shared_folder(pair) for pair in trees]
    names = {folder.name for folder in folders}
    kinds = {name.strip("0123456789") for name in names}
    are_numbered = len(kinds) < len(names) or any(sum(map(str.isdigit, name)) > 2 for name in names)
    if not 1 < len(names) <= MOST_PARTS or are_numbered or survey.root in folders or any(map(split_of, names)):
        return []
    training = {folder.name for folder in folders if split_of(survey.relative(folder)) == "train"}
    return sorted(training) + sorted(names - training)


def _add_labels(source: MaskFolder, images: list[str], labels: dict[str, int]) -> None:
    """Give a source its images' classes, which are named as their files are without the number: "Pug_12" is a "Pug"."""
    if all(image in labels for image in images):
        name_of = {number: Path(image).stem.rpartition("_")[0] for image, number in labels.items()}
        source._columns["label"] = np.array([labels[image] for image in images])
        source.classes = source.classes or [name_of.get(number, str(number)) for number in range(max(name_of) + 1)]
