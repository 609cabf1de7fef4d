"""Pair image files with mask files by their names."""

import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from pixfeed.errors import printable
from pixfeed.sources.folders.sampling import spread
from pixfeed.sources.folders.scanning import arrays_under, images_under, is_image_name

Suffixes: TypeAlias = tuple[str, str]  # how the names of images end, and those of their masks

USUAL_MASK_SUFFIXES = ("_mask", "_masks", "_label", "_labels", "_seg", "_segmentation", "_gt")
_LAST_WORD = re.compile(r"[-_.][A-Za-z][A-Za-z0-9]*$")
_KIND_OF_FILE = re.compile(r"(?<=/)(image|img|mask|label|seg|gt)s?[-_ ]?(?=[^/]+$)")
_NAMES_TRIED = 16
_MOST_MASKS_OF_AN_IMAGE = 8


def pair_up(image_folder: Path, mask_folder: Path, suffixes: Suffixes | None) -> dict[str, str]:
    """The path of each image under a folder, with its mask's. Raises ValueError if one has none."""
    mask_of = _masks_found(image_folder, mask_folder, suffixes)
    if not mask_of:
        raise ValueError(f"{printable(image_folder)} has no images")
    unpaired = [image for image, mask in mask_of.items() if not mask]
    if unpaired:
        problem = f"{len(unpaired)} of {len(mask_of)} images have no mask of the same name in {mask_folder}"
        remedy = "If the names end differently, give suffixes="
        if len(unpaired) < len(mask_of):
            remedy = "Add their masks, or move them away. If they are other kinds of file, choose with suffixes="
        raise ValueError(printable(f"{problem}, such as {unpaired[0]}. {remedy}"))
    return mask_of


def _masks_found(image_folder: Path, mask_folder: Path, suffixes: Suffixes | None) -> dict[str, str]:
    """Each image's path, with its mask's, which is empty if it has none."""
    images = _images_by_stem(image_folder)
    masks = _images_by_stem(mask_folder)
    if suffixes is not None:
        image_suffix = suffixes[0].lower()
        images = {stem.removesuffix(image_suffix): path for stem, path in images.items() if stem.endswith(image_suffix)}
        candidates = [suffixes[1].lower()]
    elif image_folder == mask_folder:  # with no suffix, each image would be its own mask
        candidates = list(USUAL_MASK_SUFFIXES)
    else:
        candidates = ["", *USUAL_MASK_SUFFIXES]

    def count_pairs(suffix: str) -> int:
        return sum(stem + suffix in masks for stem in images)

    if image_folder != mask_folder and not any(map(count_pairs, candidates)):
        images = _without_first_word(images)
        masks = _without_first_word(masks)
    mask_suffix = max(candidates, key=count_pairs)
    mask_of = {path: masks.get(stem + mask_suffix, "") for stem, path in images.items()}
    # Masks that lie among the images were listed as images too.
    used_masks = set(mask_of.values())
    return {image: mask for image, mask in mask_of.items() if image not in used_masks}


def _without_first_word(paths: dict[str, str]) -> dict[str, str]:
    """Paths by their stems, less a first word that only says what the file is, as in "image_7" and "mask_7"."""
    shortened = {_KIND_OF_FILE.sub("", stem): path for stem, path in paths.items()}
    return shortened if len(shortened) == len(paths) else paths


def _images_by_stem(folder: Path) -> dict[str, str]:
    return by_stem(str(folder), images_under(folder) or arrays_under(folder))  # arrays may have PNGs as their masks


def by_stem(folder: str, paths: Iterable[str], remedy: str = "Move one away") -> dict[str, str]:
    """Files under a folder, by their relative paths in lower case and without their extensions.

    Raises ValueError, with the `remedy`, for two that differ only in those.
    """
    found: dict[str, str] = {}
    for path in paths:
        stem = os.path.splitext(path)[0][len(folder) :].lower()
        if stem in found:
            problem = f"{found[stem]} and {path} have the same name, so they cannot be paired"
            raise ValueError(printable(f"{problem}. {remedy}"))
        found[stem] = path
    return found


def sample_names(files: list[str]) -> list[str]:
    """A few of the images among a folder's sorted files. Some are neighbours, since kinds of file may take turns."""
    places = spread(range(len(files)), _NAMES_TRIED // 2)
    names = [name for place in places for name in files[place : place + 3] if is_image_name(name)]
    return list(dict.fromkeys(names))


def likely_pairs(names: list[str], mask_files: list[str], share: float) -> dict[Suffixes, list[tuple[str, str]]]:
    """The endings that pair some images' names with a folder's sorted files, the best first, each with its pairs.

    They must pair this `share` of the names.
    """
    pairs: dict[Suffixes, list[tuple[str, str]]] = {}
    for name in names:
        stem = os.path.splitext(name)[0]
        for base in dict.fromkeys([stem, _LAST_WORD.sub("", stem)]):
            first = bisect_left(mask_files, base)
            later = [bisect_left(mask_files, base + separator) for separator in "._"]  # past "10" and "11", after "1"
            places = {start + step for start in (first, *later) for step in range(_MOST_MASKS_OF_AN_IMAGE)}
            for mask in (mask_files[place] for place in sorted(places) if place < len(mask_files)):
                if mask.startswith(base) and is_image_name(mask):
                    suffixes = (stem[len(base) :], os.path.splitext(mask)[0][len(base) :])
                    if _may_differ_so(*suffixes):
                        pairs.setdefault(suffixes, []).append((name, mask))
    counts = Counter({suffixes: len(found) for suffixes, found in pairs.items()})
    return {suffixes: pairs[suffixes] for suffixes, count in counts.most_common() if count >= share * len(names)}


def _may_differ_so(image_suffix: str, mask_suffix: str) -> bool:
    if not mask_suffix:
        return True
    return mask_suffix != image_suffix and re.match(r"[-_.]\d*[A-Za-z]", mask_suffix) is not None
