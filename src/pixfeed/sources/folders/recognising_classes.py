"""Open a folder that no format has recognised. It holds splits, classes or bare images; or else it is refused."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.base import Concat, Source
from pixfeed.sources.file_access import is_file
from pixfeed.sources.folders.evidence import MOST_PARTS, image_holders, only_wraps, unread_annotations, why_not_classes
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.scanning import is_image_name, scan_folder
from pixfeed.sources.folders.split_lists import open_listed_split, split_lists
from pixfeed.sources.options import construct
from pixfeed.sources.remote.opening import expanded
from pixfeed.sources.split_names import in_split, split_of, words_of
from pixfeed.sources.survey import Survey

_COMPARED_NAMES = 16


def split_folders(survey: Survey) -> list[str]:
    """The names of the root's folders that are splits. One such name among others is a class, as "train" may be."""
    folders = survey.top.folders
    named = [name for name in folders if split_of(name)]
    if len(folders) > MOST_PARTS or not named:
        return []
    others_hold_images = not set(image_holders(survey, survey.root)) <= set(named)
    if others_hold_images and len({split_of(name) for name in named}) == 1:
        return []
    if survey.top.image_paths() and len(named) == 1:
        return []
    return named


def has_split_lists(survey: Survey) -> bool:
    """Whether lists divide the classes' images into splits, in the root or in a folder that only wraps it."""
    inner = _inner_folder(survey, image_holders(survey, survey.root))
    return bool(split_lists(survey, inner or survey.root)) or (inner is not None and has_split_lists(Survey(inner)))


def open_plain_folder(survey: Survey, options: dict[str, Any], open_any: Callable[..., Source]) -> Source:
    """`open_any` opens a folder inside it, which may be of any format."""
    root = survey.root
    splits = split_folders(survey)
    if splits and ("split" in options or "classes" not in options):
        source = _open_split(survey, splits, options, open_any)
        is_bare = not source.field_names and split_of(options.get("split") or "") != "test"
        if is_bare and (file := unread_annotations(survey)) and file.parent == root and _is_for(file, source):
            _refuse_unread(file, root, Path(expanded(source.name(0))).parent)
        return source
    if "classes" in options and not set(survey.top.folders).isdisjoint(options["classes"] or ()):
        return construct(ImageFolder, root, options)

    holders = image_holders(survey, root)
    inner = _inner_folder(survey, holders)
    lists = split_lists(survey, inner or root)
    if lists and options.keys() <= {"split"}:
        return open_listed_split(survey, inner or root, lists, options.get("split"))
    if len(holders) > 1:
        if doubt := why_not_classes(survey, holders):
            pairs = f"pf.MaskFolder({str(root / holders[0])!r}, {str(root / holders[-1])!r})"
            remedy = f"For images with masks, write {pairs}. If they are classes, write pf.ImageFolder({str(root)!r})"
            raise ValueError(printable(f"{root} has the folders {', '.join(holders)}, but {doubt}. {remedy}"))
        return _open_classes(root, options)

    if not (inner and _holds_classes(survey, inner)) and (file := unread_annotations(survey)):
        _refuse_unread(file, root, inner or root)
    if inner is None:
        return _open_classes(root, options)
    _refuse_arrays_beside(survey, inner)
    return open_any(inner, **options)


def _refuse_arrays_beside(survey: Survey, images: Path) -> None:
    """A folder of arrays with the images' names holds their masks or depths, which must not be left out in silence."""
    names = survey.folders[images].files if images in survey.folders else []
    arrays = {f"{Path(name).stem}.npy" for name in names[:_COMPARED_NAMES] if is_image_name(name)}
    for folder in (survey.root / name for name in survey.top.folders):
        if arrays and folder != images and all(is_file(folder / name) for name in arrays):
            calls = f"pf.Paired(image={str(images)!r}, mask={str(folder)!r}), with depth= or flow= if they are those"
            remedy = f"Write {calls}. For the images alone, write pf.ImageFolder({str(images)!r})"
            raise ValueError(printable(f"{folder} has an array for each image in {images}. {remedy}"))


def _is_for(file: Path, source: Source) -> bool:
    """Whether a file's name allows that it describes a split's images."""
    split = split_of(os.path.dirname(source.name(0)))
    return "submission" not in words_of(file.stem) and split_of(file.name) in (None, split)


def _refuse_unread(file: Path, root: Path, images: Path) -> NoReturn:
    problem = f"{file} seems to describe the images in {root}, in a way that is unknown"
    calls = f"write pf.Table({str(file)!r}). For the images alone, write pf.ImageFolder({str(images)!r})"
    raise ValueError(printable(f"{problem}. If it is a table, {calls}"))


def _holds_classes(survey: Survey, folder: Path) -> bool:
    """Whether a folder, or one of its splits, has several folders of images."""
    holders = image_holders(survey, folder) if folder in survey.folders else []
    if all(map(split_of, holders)):
        return any(_holds_classes(survey, folder / name) for name in holders)
    return len(holders) > 1


def _inner_folder(survey: Survey, holders: list[str]) -> Path | None:
    """The one folder that has all of the root's images, unless that is a class."""
    if len(holders) == 1 and not any(map(is_image_name, survey.top.files)) and only_wraps(survey, holders[0]):
        return survey.root / holders[0]
    return None


def _open_split(survey: Survey, splits: list[str], options: dict[str, Any], open_any: Callable[..., Source]) -> Source:
    root = survey.root
    split = options.get("split")
    others = {name: value for name, value in options.items() if name != "split"}
    if split is None and len(splits) > 1:
        remedy = "Name one with split=, or use pf.ImageFolder if they really are"
        raise ValueError(
            printable(f"{root} holds the splits {', '.join(splits)}, which would become its classes. {remedy}")
        )
    if split in splits:
        return open_any(root / split, **others)
    try:
        chosen = in_split(splits, split, root)
    except NoSuchSplit:
        raise NoSuchSplit(printable(f"{root} has no split {split!r}; it has {', '.join(splits)}")) from None
    if split == "all":
        return Concat([open_any(root / name, **others) for name in chosen])
    if len(chosen) > 1:
        raise ValueError(
            printable(f"in {root}, {' and '.join(chosen)} are all {split!r}. Give split= one of their names")
        )
    return open_any(root / chosen[0], **others)


def _open_classes(folder: Path, options: dict[str, Any]) -> Source:
    """Open an image folder. A validation or test folder gets the class numbers of the training folder beside it.

    Otherwise a class that it lacks would shift the labels of those after it.
    """
    source = construct(ImageFolder, folder, options)
    if options or not source.classes:
        return source
    training_folder = _training_twin(folder) or _training_twin(folder.parent)  # the split's folder may only wrap it
    if training_folder is None:
        return source
    training = Survey(training_folder)
    inner = _inner_folder(training, image_holders(training, training_folder))
    training_classes = training.folders[inner or training_folder].folders
    if source.classes == training_classes or set(source.classes).isdisjoint(training_classes):
        return source
    extra_classes = [name for name in source.classes if name not in training_classes]
    if extra_classes:
        problem = f"{folder} has the class {extra_classes[0]!r}, which {training_folder.name} beside it lacks"
        remedy = "Give both the same classes=, or use pf.ImageFolder to number it alone"
        raise ValueError(printable(f"{problem}, so their labels would differ. {remedy}"))
    return ImageFolder(folder, training_classes)


def _training_twin(folder: Path) -> Path | None:
    """The training folder with the same parent, if this is a validation or test folder and there is one.

    Of several, it is the one whose name differs only in its split, as `cats_train` does from `cats_val`.
    """
    split = split_of(folder.name)
    if split not in ("val", "test"):
        return None
    try:
        siblings = [name for name in scan_folder(folder.parent).folders if split_of(name) == "train"]
    except PermissionError:
        return None
    twin_words = ["train" if word == split else word for word in words_of(folder.name)]
    twins = [name for name in siblings if words_of(name) == twin_words] or siblings
    return folder.parent / twins[0] if len(twins) == 1 else None
