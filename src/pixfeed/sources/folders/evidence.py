"""What in a folder of images suggests that it is something else than a folder of classes."""

import os
import re
from itertools import permutations
from pathlib import Path

from pixfeed.sources.file_access import is_file, open_text
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.split_names import words_of
from pixfeed.sources.survey import Survey

MOST_PARTS = 12  # a root with more folders than this holds classes, whatever they are called

_HOLDER_NAMES = {"images", "image", "imgs", "img", "jpegimages", "jpg", "jpeg", "png", "data", "dataset", "photos"}
_HOUSEKEEPING_NAMES = {
    "images",
    "imgs",
    "jpegimages",
    "annotations",
    "annotation",
    "labels",
    "masks",
    "meta",
    "metadata",
}
# Of folders that hold another picture of the same scenes. Alone, any of these could be a class.
_ROLE_WORDS = {
    *("mask", "label", "gt", "truth", "groundtruth", "seg", "segmentation", "depth", "flow", "disparity"),
    *("input", "target", "hr", "lr", "lq", "hq", "blur", "sharp", "noisy", "hazy", "rgb", "thermal"),
}
_ANNOTATION_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".xml", ".txt", ".yaml", ".yml")
_FILES_READ = 8
_BYTES_READ = 1 << 18
_NAMES_AS_PROOF = 10
_JSON_KEYS = re.compile(r'"([^"\d][^"]*|\d{4}[^"]*)"\s*:')  # but for short numbers, which may be those of classes
_FILE_NAMES = re.compile(r"[^\s\"',;<>/\\|]+")


def image_holders(survey: Survey, folder: Path) -> list[str]:
    """The names of a folder's own folders that have images in them, at any depth that was surveyed."""
    contents = survey.folders[folder]
    if len(contents.folders) > MOST_PARTS:
        return contents.folders
    with_images = survey.image_folders()
    return [name for name in contents.folders if any(path.is_relative_to(folder / name) for path in with_images)]


def only_wraps(survey: Survey, name: str) -> bool:
    """Whether the root's one folder with images is no class, but only holds the images or their classes."""
    if name.lower() in _HOLDER_NAMES or name.lower() == survey.root.name.lower():
        return True
    inner = survey.root / name
    while not survey.folders[inner].image_names():
        holders = image_holders(survey, inner)
        if len(holders) != 1:
            return len(holders) > 1
        inner /= holders[0]
    return False


def why_not_classes(survey: Survey, holders: list[str]) -> str | None:
    """What speaks against several folders with images being classes, if anything does."""
    if len(holders) > MOST_PARTS:
        return None
    for name in holders:
        if name.lower() in _HOUSEKEEPING_NAMES:
            return f"{name} is no name for a class"
    stems = {name: _image_stems(survey, survey.root / name) for name in holders}
    for name, other in permutations(holders, 2):
        own_words = set(words_of(name)) - set(words_of(other))  # with_mask and without_mask are classes
        if own_words & _ROLE_WORDS and stems[other] == stems[name]:
            return f"{other} and {name} have files of the same names, as pairs of pictures do"
    return None


def _image_stems(survey: Survey, folder: Path) -> set[str]:
    stems: set[str] = set()
    for path, contents in survey.folders.items():
        if path.is_relative_to(folder):
            stems.update(os.path.splitext(name)[0] for name in contents.files if is_image_name(name))
    return stems


def unread_annotations(survey: Survey) -> Path | None:
    """A file that seems to describe the images: one that names them, or one of a set with a file for each."""
    candidates = list(survey.files(*_ANNOTATION_SUFFIXES))
    image_folders = survey.image_folders()
    if not (candidates and image_folders):
        return None
    names = {name for folder in image_folders for name in survey.folders[folder].files if is_image_name(name)}
    stems = {os.path.splitext(name)[0] for name in names}

    # Text beside each image is a caption, which loses nothing by being left out.
    each = [file for file in candidates if file.stem in stems]
    each = [file for file in each if file.suffix.lower() != ".txt" or file.parent not in image_folders]
    if len(each) > 1 and 2 * len(each) > len(stems):
        return each[0]

    others = [file for file in candidates if file.stem not in stems and is_file(file)]
    for file in others[:_FILES_READ]:
        with open_text(file, errors="replace") as text:
            start = text.read(_BYTES_READ)
        is_bare_list = all(is_image_name(line.strip()) and "," not in line for line in start.splitlines() if line)
        named = names.intersection(_FILE_NAMES.findall(start))
        named |= stems.intersection(_JSON_KEYS.findall(start))  # as FiftyOne's own formats name images
        if not is_bare_list and len(named) >= min(len(names) / 2, _NAMES_AS_PROOF):
            return file
    return None
