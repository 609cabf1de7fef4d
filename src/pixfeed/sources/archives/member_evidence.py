"""What in an archive suggests that its folders are not classes, or that it holds annotations that would be lost."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from pixfeed.sources.archives.member_folders import rows_by_split, shared_folder, top_folders
from pixfeed.sources.folders.evidence import MOST_PARTS, why_not_classes
from pixfeed.sources.folders.scanning import FolderContents
from pixfeed.sources.split_names import split_of
from pixfeed.sources.survey import Survey

_ANNOTATION_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".xml", ".txt")
_FILES_READ = 8
_NAMES_AS_PROOF = 10
_FILE_NAMES = re.compile(r"[^\s\"',;<>/\\|]+")


class _MemberSurvey(Survey):
    """The folders of an archive's images, as if they were on a disk."""

    def __init__(self, images: list[str]) -> None:
        self.root = Path("/", shared_folder(images))
        files: dict[str, list[str]] = {}
        for name in images:
            folder, _, own_name = name.rpartition("/")
            files.setdefault(folder, []).append(own_name)
        self.folders = {Path("/", folder): FolderContents(folder, [], names) for folder, names in files.items()}
        self.folders.setdefault(self.root, FolderContents(str(self.root), [], []))


def doubt_about_classes(images: list[str]) -> str | None:
    """What speaks against the images' top folders being classes, if anything does. In splits, it is the next ones."""
    if rows := rows_by_split(images):
        return next(filter(None, (doubt_about_classes([images[row] for row in one]) for one in rows.values())), None)
    classes = sorted(set(top_folders(images)))
    if not 1 < len(classes) <= MOST_PARTS:
        return None
    survey = _MemberSurvey(images)
    below_classes = {part for folder in survey.folders for part in folder.relative_to(survey.root).parts[1:2]}
    doubt = why_not_classes(survey, classes)
    if not doubt and below_classes and all(map(split_of, below_classes)):
        doubt = f"those hold the splits {', '.join(sorted(below_classes))}"
    return doubt and f"it has the folders {', '.join(classes)}, but {doubt}"


def annotation_among(images: list[str], others: list[str], has_classes: bool, read: Callable[[str], str]) -> str | None:
    """A member that seems to describe the images. `read` gives the start of one.

    Text beside each image is a caption, and a table beside folders of classes only repeats them: neither counts.
    """
    candidates = [name for name in others if name.lower().endswith(_ANNOTATION_SUFFIXES)]
    if not candidates:
        return None
    paths = {posixpath.splitext(name)[0] for name in images}
    stems = {posixpath.basename(path) for path in paths}
    each = [name for name in candidates if _stem_of(name) in stems]
    if has_classes:
        each = [name for name in each if name.lower().endswith(".xml") or posixpath.splitext(name)[0] not in paths]
    if len(each) > 1 and 2 * len(each) > len(stems):
        return each[0]

    tables = [name for name in candidates if _stem_of(name) not in stems and "submission" not in name.lower()]
    for name in tables[:_FILES_READ]:
        text = read(name)
        if has_classes and not (name.lower().endswith(".json") and '"file_name"' in text):
            continue
        words = _FILE_NAMES.findall(text)
        is_bare_list = not re.search(r"\S[ \t,;]+\S", text)
        named = stems.intersection(words) | stems.intersection(map(_stem_of, words))
        if not is_bare_list and len(named) >= min(len(stems) / 2, _NAMES_AS_PROOF):
            return name
    return None


def _stem_of(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
