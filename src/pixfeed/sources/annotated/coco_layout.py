"""Find a data set's COCO annotation files, and the images of each. Tools export them in many layouts:

annotations/instances_val2017.json      val2017/a.jpg           COCO's own
annotations/instances_default.json      images/default/a.jpg    CVAT
valid/_annotations.coco.json            valid/a.jpg             Roboflow
result.json                             images/a.jpg            Label Studio
labels.json                             data/a.jpg              FiftyOne
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.annotated.relocating import holds_any
from pixfeed.sources.annotated.sidecars import LABEL_WORDS, is_named_for_images
from pixfeed.sources.file_access import is_file, is_folder, open_file, size_of
from pixfeed.sources.folders.scanning import glob
from pixfeed.sources.split_names import split_of, words_of
from pixfeed.sources.survey import Survey

_USUAL_PATTERNS = ("annotations/instances*.json", "annotations/person_keypoints*.json")
_MOST_FILES = 40  # a folder with more JSON files than this has one for each image
_EXCERPT_BYTES = 1 << 15
_EXCERPTS = 5
_LISTS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_FILE_NAMES = re.compile(rb'"file_name"\s*:\s*"(?:[^"]*[/\\])?([^"]+)"')


def usual_annotations(survey: Survey) -> list[Path]:
    """The annotation files that have COCO's or Roboflow's names; all of one kind."""
    for pattern in _USUAL_PATTERNS:
        if files := glob(survey.root, pattern):
            return files
    return [survey.root / name for name in survey.top.other_names() if name.endswith("_annotations.coco.json")]


def surveyed_annotations(survey: Survey) -> list[Path]:
    """The JSON files of any name that are in COCO's format; all of one kind. There are none unless one has boxes."""
    candidates = list(survey.files(".json"))
    counts = Counter(file.parent for file in candidates)
    excerpts = {file: _excerpt(file) for file in candidates if counts[file.parent] <= _MOST_FILES}
    with_boxes = [file for file, text in excerpts.items() if _has_boxes(text)]
    if not with_boxes:
        return []
    boxed_splits = {split_of(survey.relative(file)) for file in with_boxes}
    files = [
        file
        for file, text in excerpts.items()
        if file in with_boxes or (_has_only_images(text) and split_of(survey.relative(file)) not in boxed_splits)
    ]
    return sorted([file for file in files if file.name.startswith("instances")] or files)


def names_surveyed_images(file: Path, survey: Survey) -> bool:
    """Whether an annotation file is seen to name some of the files that a survey has."""
    names = set(map(os.fsdecode, _FILE_NAMES.findall(_excerpt(file))))
    return any(not names.isdisjoint(contents.files) for contents in survey.folders.values())


def _excerpt(file: Path) -> bytes:
    """A small file whole, or pieces from the start to the end of a large one. It is empty for no JSON object."""
    try:
        with open_file(file) as stream:
            size = size_of(stream)
            pieces = [stream.read(_EXCERPT_BYTES if size > _EXCERPTS * _EXCERPT_BYTES else size)]
            if len(pieces[0]) < size:
                for number in range(1, _EXCERPTS):
                    stream.seek((size - _EXCERPT_BYTES) * number // (_EXCERPTS - 1))
                    pieces.append(stream.read(_EXCERPT_BYTES))
    except (OSError, ValueError):
        return b""
    text = b"".join(pieces).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")  # it may be UTF-16
    return text if text.startswith(b"{") and _LISTS.search(text) else b""


def _has_boxes(excerpt: bytes) -> bool:
    has_keys = all(key in excerpt for key in (b'"bbox"', b'"image_id"', b'"category_id"'))
    return has_keys and b'"segments_info"' not in excerpt


def _has_only_images(excerpt: bytes) -> bool:
    return b'"categories"' in excerpt and b'"file_name"' in excerpt and b'"image_id"' not in excerpt


def find_images(annotations: Path, names: Sequence[str]) -> Path:
    """The folder, near an annotation file, that has the images that it names. Another split's is never taken."""
    own_folder = annotations.parent
    roots = [own_folder]
    if own_folder.name.lower().startswith("annotation"):
        roots.append(own_folder.parent)
    last_word = annotations.stem.rsplit("_", 1)[-1]  # "val2017", for instances_val2017.json
    usual = [root / name for name in (last_word, f"images/{last_word}") for root in roots]
    for folder in usual:
        if is_folder(folder) and holds_any(folder, names):
            return folder
    # The search widens from the file's own folder, but only out of folders that are parts of a data set.
    for root in (own_folder, *own_folder.parents[:2]):
        if found := _best_folders(Survey(root), annotations, names):
            if len(found) > 1:
                problem = f"{annotations} names images that are in both {found[0]} and {found[1]}"
                raise ValueError(printable(f"{problem}. Choose with images="))
            return found[0]
        if not _is_part_of_data_set(root.name):
            break
    problem = f"{annotations} names images such as {names[0]}, which are not found near it"
    raise FileNotFoundError(printable(f"{problem}. Give their folder: pf.open({str(annotations)!r}, images=...)"))


def _is_part_of_data_set(name: str) -> bool:
    """Whether a folder's name says no more than a split or annotations, as train2017 and coco_labels do."""
    words = [word for word in words_of(name) if word != "coco" and not word.isdigit()]
    return bool(words) and all(split_of(word) or word in LABEL_WORDS for word in words)


def _best_folders(survey: Survey, annotations: Path, names: Sequence[str]) -> list[Path]:
    """Of the surveyed folders that have these images, those that are the likeliest to be meant."""
    split = split_of(survey.relative(annotations))
    ranks = {}
    for folder in survey.folders:
        relative = survey.relative(folder)
        if split and split_of(relative) not in (None, split):
            continue
        if holds_any(folder, names):
            fits_as_written = any(is_file(folder / name) for name in (names[0], names[-1]))
            has_usual_name = folder == annotations.parent or is_named_for_images(relative)
            ranks[folder] = (fits_as_written, split_of(relative) == split, has_usual_name, -len(folder.parts))
    best = max(ranks.values(), default=None)
    found = [folder for folder, rank in ranks.items() if rank == best]
    return found[:1] if os.path.isabs(names[0]) and is_file(names[0]) else found
