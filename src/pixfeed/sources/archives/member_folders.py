"""Read splits and classes from the folders of an archive's images, as from folders on a disk.

    flowers/train/rose/1.jpg
    flowers/val/rose/2.jpg

Folders that hold all the images, as `flowers` does, mean nothing.
"""

import posixpath
from collections.abc import Collection

from pixfeed.errors import printable
from pixfeed.sources.archives.shard_splits import training_first
from pixfeed.sources.split_names import in_split, split_of


def shared_folder(names: list[str]) -> str:
    """The deepest folder that holds all of these members."""
    return posixpath.commonpath(list({name.rpartition("/")[0].lstrip("/") for name in names}))


def top_folders(names: list[str]) -> list[str]:
    """Each member's first folder below those that all share. It is empty for one that lies in no such folder."""
    folders = [name.rpartition("/")[0].lstrip("/") for name in names]
    shared = shared_folder(names)
    top_of = {folder: folder.removeprefix(shared).lstrip("/").partition("/")[0] for folder in set(folders)}
    return [top_of[folder] for folder in folders]


def class_folders(names: list[str], known: Collection[str] = ()) -> list[str] | None:
    """Each image's class, or None if some image has none. A lone folder is a class only if it is a `known` one."""
    folders = top_folders(names)
    if all(folders) and not set(folders).isdisjoint(known):
        return folders
    above = reversed(shared_folder(names).split("/"))
    if lone := next((part for part in above if part in known and not split_of(part)), None):
        return [lone] * len(names)
    return folders if all(folders) else None


def rows_by_split(names: list[str]) -> dict[str, list[int]]:
    """The images in each of the top folders, if those are splits; otherwise nothing.

    One class among others may be named "train", so there must be two splits, or one that has folders of its own.
    """
    rows: dict[str, list[int]] = {}
    for row, folder in enumerate(top_folders(names)):
        rows.setdefault(folder, []).append(row)
    named = [folder for folder in rows if split_of(folder)]
    if not named or 2 * len(named) < len(rows.keys() - {""}):
        return {}
    if len(set(map(split_of, named))) > 1 or any(class_folders([names[row] for row in rows[one]]) for one in named):
        return rows
    return {}


def folders_of_split(rows: dict[str, list[int]], split: str | None, where: object) -> list[str]:
    """Those of the splits' folders that belong to `split`."""
    return [split] if split in rows else in_split(rows, split, where)


def rows_of_split(
    rows: dict[str, list[int]], labels: dict[str, list[str] | None], split: str | None, where: object
) -> tuple[list[int], list[str] | None]:
    """The images of `split`, in order, and their labels if they have some. The dicts are by the splits' folders."""
    folders = folders_of_split(rows, split, where)
    chosen = sorted(row for folder in folders for row in rows[folder])
    unlabelled = [folder for folder in folders if labels[folder] is None]
    if unlabelled == folders:
        return chosen, None
    if unlabelled:
        raise ValueError(printable(f"{where} has no classes in {unlabelled[0]!r}, so name one split with split="))
    label_of = {row: label for folder in folders for row, label in zip(rows[folder], labels[folder] or (), strict=True)}
    return chosen, [label_of[row] for row in chosen]


def classes_of_folders(labels: dict[str, list[str] | None]) -> list[str]:
    """The classes of a whole archive, from the labels in each split's folder."""
    training = {name for folder, names in labels.items() if split_of(folder) == "train" for name in names or ()}
    return training_first(sorted(training), [sorted(set(names or ())) for names in labels.values()])


def labels_by_split(names: list[str], rows: dict[str, list[int]]) -> dict[str, list[str] | None]:
    """The class of each image in each split's folder. A split may have only one of the others' classes."""
    members = {folder: [names[row] for row in folder_rows] for folder, folder_rows in rows.items()}
    known = {name for folder_names in members.values() for name in class_folders(folder_names) or ()}
    return {folder: class_folders(folder_names, known) for folder, folder_names in members.items()}
