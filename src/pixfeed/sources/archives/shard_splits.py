"""Choose the shards of one split, and find those of the other splits beside them.

Hugging Face names a shard for its split, which may be any word, and keeps each configuration in a folder:

    160px/train-00000-of-00002.parquet
    160px/extra-00000-of-00001.parquet
    320px/train-00000-of-00008.parquet
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.archives.patterns import Paths, files_by_name, matching_files
from pixfeed.sources.folders.scanning import is_visible, names_in
from pixfeed.sources.split_names import in_split, split_of, words_of

_NUMBERED = re.compile(r"(?P<series>.+)-(?P<number>\d+)-of-\d+.*")
_LEVELS = 3  # how far above a shard its split's folder may be


def shards_of_split(paths: Paths, suffixes: tuple[str, ...], split: str | None) -> list[Path]:
    """The files of `split`. With none, a folder or a glob must hold only one; a list or braces may name several."""
    groups = files_by_name(paths, suffixes)
    if split is None:
        chosen = [_choose(files, None) for files in groups]
    else:
        wanted = set(_choose([file for files in groups for file in files], split))
        chosen = [[file for file in files if file in wanted] for files in groups]
    for files in filter(None, chosen):
        _refuse_configurations(files)
    return [file for files in chosen for file in files]


def _shared_folder(files: list[Path]) -> Path:
    return Path(os.path.commonpath({file.parent for file in files}))


def _choose(files: list[Path], split: str | None) -> list[Path]:
    folder = _shared_folder(files)
    is_splits_folder = words_of(folder.name) in ([split_of(folder.name)], words_of(split or ""))
    root = folder.parent if is_splits_folder else folder
    chosen = in_split(files, split, folder, lambda file: file.relative_to(root).as_posix())
    if split == "all":
        return chosen
    # "train" and "train_extra" have a word in common, but Hugging Face numbers them apart because they are two splits.
    exact = [file for file in chosen if split and words_of(_series_of(file)) == words_of(split)]
    chosen = exact or chosen
    series = sorted({_series_of(file) for file in chosen} - {""})
    if len(series) > 1:
        raise ValueError(printable(f"{folder} holds the splits {', '.join(series)}. Name one with split="))
    return chosen


def _series_of(file: Path) -> str:
    """What a name such as "train-00000-of-00002" starts with. It is empty for any other name."""
    numbered = _NUMBERED.fullmatch(file.name)
    return numbered["series"] if numbered else ""


def _refuse_configurations(files: list[Path]) -> None:
    """Raise ValueError if several folders each have their own copy of a split."""
    root = _shared_folder(files)
    folders_of_shard: dict[tuple[str, ...], set[str]] = {}
    for file in files:
        parts = (*file.relative_to(root).parent.parts, _NUMBERED.sub(r"\g<series>-\g<number>", file.name))
        level = next((level for level, part in enumerate(parts) if split_of(part)), None)
        if level is None and _series_of(file):
            level = len(parts) - 1
        if level is not None:
            folders_of_shard.setdefault(parts[level:], set()).add("/".join(parts[:level]) or ".")
    folders = sorted({folder for found in folders_of_shard.values() if len(found) > 1 for folder in found})
    if folders:
        remedy = f"Open one, as in pf.open({str(root / folders[-1])!r}), or give the source a list of those to join"
        raise ValueError(printable(f"{root} holds the configurations {', '.join(folders)}. {remedy}"))


def classes_of_all_splits(
    files: list[Path], own: list[str], suffixes: tuple[str, ...], classes_in: Callable[[list[Path]], list[str]]
) -> list[str]:
    """The classes by which these files' `own` are numbered. `classes_in` reads those of another split's files.

    The training split keeps its own, so opening it reads no other.
    """
    if any(entry and split_of(entry.name) == "train" for entry in map(_entry_of_split, files)):
        return own
    try:
        others = {split: classes_in(found) for split, found in other_splits(files, suffixes).items()}
    except ValueError as error:
        reason = "It was read so that classes have the same numbers in every split; with classes= it is not"
        raise ValueError(f"{error}. {reason}") from error
    return training_first(others.pop("train", []), [own, *others.values()])


def training_first(training: list[str], others: list[list[str]]) -> list[str]:
    """The training split's classes, and then those that only the other splits have."""
    if not training and all(classes in ([], others[0]) for classes in others):
        return others[0]
    return training + sorted({name for classes in others for name in classes}.difference(training))


def other_splits(files: list[Path], suffixes: tuple[str, ...]) -> dict[str, list[Path]]:
    """The shards beside these whose names differ only in their split. There are none if these are mixed."""
    entries = {_entry_of_split(file) for file in files}
    own_splits = {entry and split_of(entry.name) for entry in entries}
    entry = _entry_of_split(files[0])
    if entry is None or len(own_splits) > 1:
        return {}
    others: dict[str, list[Path]] = {}
    for name in sorted(filter(is_visible, names_in(entry.parent))):
        split = split_of(name)
        if split and split not in own_splits and _other_words(name) == _other_words(entry.name):
            matches = matching_files(str(entry.parent / name), suffixes)
            others.setdefault(split, []).extend(Path(match) for match in matches if match.lower().endswith(suffixes))
    return {split: found for split, found in others.items() if found}


def _entry_of_split(file: Path) -> Path | None:
    """The file, or the nearest folder above it, whose name has a split's word."""
    return next((entry for entry in [file, *file.parents][:_LEVELS] if split_of(entry.name)), None)


def _other_words(name: str) -> list[str]:
    """A name's words, without its split's, its shard's number and its extensions."""
    words = words_of(_NUMBERED.sub(r"\g<series>", name).partition(".tar")[0].removesuffix(".tgz"))
    place = words.index(split_of(name) or "") if split_of(name) in words else 0
    return words[:place] + [word for word in words[place + 1 :] if not word.isdigit()]
