"""Find the folders of a data set that hold masks, and the folders of images that they belong to.

Folders with the usual names, `images` and `masks`, are believed. Any others must show it: their files have the same
stems, and the second's look like masks. Names alone prove nothing, since `mask` and `no_mask` are classes.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pixfeed.sources.folders.sampling import spread
from pixfeed.sources.folders.scanning import images_under
from pixfeed.sources.masks.looks import Look, look_at
from pixfeed.sources.masks.pairs import USUAL_MASK_SUFFIXES, Suffixes, likely_pairs, sample_names
from pixfeed.sources.split_names import split_of, words_of
from pixfeed.sources.survey import Survey

_IMAGE_FOLDER_NAMES = ("images", "image", "imgs", "img")
_MASK_FOLDER_NAMES = ("masks", "mask", "annotations", "labels", "segmentations", "gt")
_MASK_WORD = re.compile(
    r"(mask|label|annot|segment|semantic|groundtruth|trimap).*|(ann|gt|seg|truth|manual|lbl|instance|panoptic)s?"
)
_DISTANCE_WORDS = {"depth", "depths", "disparity", "flow"}  # such images are neither photos nor masks
_JOINED_MASK_WORD = re.compile("(annot|mask|label)")  # as in "trainannot"
_FILES_LOOKED_AT = 3
_MOST_RIVALS = 2  # more folders with the same stems, and no telling names, are classes of numbered files


class Trees(NamedTuple):
    """A folder of images and its folder of masks, which are alike inside. They may be one folder."""

    images: Path
    masks: Path
    suffixes: Suffixes | None = None  # None for the usual ones


def usual_trees(survey: Survey) -> Trees | None:
    """The root's folder of images and its folder of masks, if it has both under their usual names."""
    folders = {name.lower(): survey.root / name for name in survey.top.folders}
    images = next((folders[name] for name in _IMAGE_FOLDER_NAMES if name in folders), None)
    if images is None:
        return None
    # One named "labels" may hold only text.
    masks = next(
        (folders[name] for name in _MASK_FOLDER_NAMES if name in folders and images_under(folders[name])), None
    )
    return Trees(images, masks) if masks else None


def evident_trees(survey: Survey) -> list[Trees]:
    """Every pair of folders whose files show that they are images and their masks."""
    names = {folder: sample_names(contents.files) for folder, contents in survey.folders.items()}
    names = {folder: found for folder, found in names.items() if found and not _holds_distances(survey, folder)}
    splits = {folder: _split_of_folder(survey, folder) for folder in names}
    pairs = []
    for masks in names:
        others = {folder: names[folder] for folder in names if folder != masks and splits[folder] == splits[masks]}
        pairs += list(_beside(survey, others, masks)) or list(_within(survey, names[masks], masks))
    involved = {folder for pair in pairs for folder in (pair.images, pair.masks)}
    uninvolved = [folder for folder in names if folder not in involved and splits[folder] != "test"]
    if len(uninvolved) > len(involved):
        return []
    return list(dict.fromkeys(_widened(survey, pair) for pair in pairs))


def has_mask_word(name: str) -> bool:
    return any(map(_MASK_WORD.fullmatch, words_of(_JOINED_MASK_WORD.sub(r"_\1", name))))


def _holds_distances(survey: Survey, folder: Path) -> bool:
    return not _DISTANCE_WORDS.isdisjoint(words_of(survey.relative(folder)))


def _split_of_folder(survey: Survey, folder: Path) -> str | None:
    return split_of(_JOINED_MASK_WORD.sub(r"_\1", survey.relative(folder)))


def _differences(first: Path, second: Path) -> tuple[str, str]:
    """What is left of two paths without the folders that they both start with, and those that they both end with."""
    while first.name == second.name:
        first = first.parent
        second = second.parent
    shared = os.path.commonpath([first, second])
    return os.path.relpath(first, shared), os.path.relpath(second, shared)


def _beside(survey: Survey, names: dict[Path, list[str]], masks: Path) -> Iterator[Trees]:
    """The pairs that a folder makes as the masks of other folders, of which `names` has some images."""
    differences = {folder: _differences(folder, masks) for folder in names}
    for distance in range(3):  # the nearest are taken
        near = [folder for folder in names if "".join(differences[folder]).count("/") == distance]
        near = [folder for folder in near if not has_mask_word(differences[folder][0])]
        named = [folder for folder in near if has_mask_word(differences[folder][1])]
        if not named and len(near) > _MOST_RIVALS:
            return
        found = []
        for images in named or near:
            endings = likely_pairs(names[images], survey.folders[masks].files, share=0.5)
            found += _confirmed(images, masks, endings, is_named=bool(named))
        if found:
            usual = [pair for pair in found if pair.images.name.lower() in _IMAGE_FOLDER_NAMES]
            yield from usual or found
            return


def _within(survey: Survey, names: list[str], folder: Path) -> list[Trees]:
    """The pair that a folder makes with itself, if its masks lie among its images and have a telling ending."""
    files = survey.folders[folder].files
    if not any(has_mask_word(name) for name in names):
        return []
    endings = likely_pairs(names, files, share=0.25)
    telling = {ends: pairs for ends, pairs in endings.items() if has_mask_word(ends[1]) and not has_mask_word(ends[0])}
    return _confirmed(folder, folder, telling, is_named=True)


def _confirmed(
    images: Path, masks: Path, endings: dict[Suffixes, list[tuple[str, str]]], is_named: bool
) -> list[Trees]:
    """A pair of folders for each of the endings whose files look like images and masks. A usual one is enough."""
    found = []
    for suffixes, pairs in endings.items():
        files = [(images / image, masks / mask) for image, mask in spread(pairs, _FILES_LOOKED_AT)]
        if _are_images_and_masks(files, is_named):
            if not suffixes[0] and suffixes[1].lower() in ("", *USUAL_MASK_SUFFIXES):
                return [Trees(images, masks)]
            found.append(Trees(images, masks, suffixes))
    return found


def _are_images_and_masks(files: list[tuple[Path, Path]], is_named: bool) -> bool:
    """Where no name says so, there must also be photos of the masks' sizes, and something drawn."""
    looks: list[tuple[Path, Look]] = []
    for image, mask in files:
        look = look_at(mask)
        if look and not look.is_mask:
            return False
        if look:
            looks.append((image, look))
    if is_named or not looks:
        return bool(looks)
    for image, look in looks:
        photo = look_at(image)
        if not photo or not photo.is_photo or photo.sides != look.sides:
            return False
    return not all(look.is_blank for _, look in looks)


def _widened(survey: Survey, pair: Trees) -> Trees:
    """The widest folders that are alike inside, around two folders of files."""
    images = pair.images
    masks = pair.masks
    while images.name == masks.name and survey.root not in (images, masks):
        if images == masks and split_of(images.name):
            break
        images = images.parent
        masks = masks.parent
    return Trees(images, masks, pair.suffixes)
