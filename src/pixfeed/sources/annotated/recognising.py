"""Tell whether a folder or a file is a data set with objects, and in which format."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pixfeed.errors import printable
from pixfeed.sources.annotated.coco import Coco
from pixfeed.sources.annotated.coco_layout import names_surveyed_images, surveyed_annotations, usual_annotations
from pixfeed.sources.annotated.dota import Dota, is_dota_file
from pixfeed.sources.annotated.sidecars import Sidecars
from pixfeed.sources.annotated.voc import Voc
from pixfeed.sources.annotated.voc_annotation import is_voc_file
from pixfeed.sources.annotated.voc_layout import find_voc
from pixfeed.sources.annotated.yolo import Yolo
from pixfeed.sources.annotated.yolo_configuration import find_yaml_files
from pixfeed.sources.annotated.yolo_labels import is_yolo_file
from pixfeed.sources.base import Concat, Source
from pixfeed.sources.file_access import is_folder
from pixfeed.sources.folders.sampling import spread
from pixfeed.sources.folders.scanning import files_under, glob, is_image_name
from pixfeed.sources.options import construct
from pixfeed.sources.split_names import in_split, split_of
from pixfeed.sources.survey import Opener, Survey

_FILES_CONSULTED = 50
_IMAGES_CONSULTED = 2000  # of each folder's


def recognise_annotated(survey: Survey) -> Opener | None:
    """The opener for a folder whose images have objects. A format's own layout goes before one that content shows."""
    root = survey.root
    if files := usual_annotations(survey):
        return partial(_open_coco, root, files)
    if find_voc(root, survey.top.folders):
        return _opener(Voc, root)
    text_files = _surveyed_sidecars(survey, ".txt")
    if _any_is(is_dota_file, text_files):
        return _opener(Dota, root)
    has_yolo_rows = _any_is(is_yolo_file, text_files)
    if _has_yolo_folders(survey) and (has_yolo_rows or not _labels_are_of_another_kind(survey)):
        return _opener(Yolo, _yolo_root(survey, text_files))
    if {"masks", "mask"} & {name.lower() for name in survey.top.folders}:
        return None
    files = surveyed_annotations(survey)
    if files and (not survey.may_be_classes() or any(names_surveyed_images(file, survey) for file in files)):
        return partial(_open_coco, root, files)
    if _any_is(is_voc_file, _surveyed_sidecars(survey, ".xml")):
        return _opener(Voc, root)
    if has_yolo_rows:
        return _opener(Yolo, _yolo_root(survey, text_files))
    if files := glob(root, "annotations/panoptic*.json"):  # Coco refuses them; their PNGs would pass for masks
        return partial(_open_coco, root, files)
    return None


def recognise_annotation_file(path: Path) -> Opener | None:
    """The opener for a COCO file or for YOLO's YAML file."""
    if path.suffix.lower() == ".json":
        file = path.absolute()
        return partial(_open_coco, file.parent if split_of(file.name) else file.parent.parent, [file])
    return _opener(Yolo, path) if find_yaml_files(path) else None


def _opener(make_source: Callable[..., Source], path: Path) -> Opener:
    return lambda **options: construct(make_source, path, options)


def _any_is(is_of_format: Callable[[Path], bool], files: list[Path]) -> bool:
    """Whether any of a few files, from all over a list, is of a format."""
    return any(map(is_of_format, spread(files, _FILES_CONSULTED)))


def _surveyed_sidecars(survey: Survey, suffix: str) -> list[Path]:
    """Some of the files that have the stems of surveyed images. A few among folders of classes are only strays."""
    if not any(survey.files(suffix)):
        return []
    sidecars = Sidecars(survey.root, suffix)
    sidecars.know(survey.folders)
    files: list[Path] = []
    image_count = 0
    image_folders = survey.image_folders()
    for folder in image_folders:
        images = spread(survey.folders[folder].image_paths(), _IMAGES_CONSULTED)
        image_count += len(images)
        files += sidecars.in_folder(folder, images).values()
    files = [file for file in files if file.is_relative_to(survey.root)]
    are_among_images = {file.parent for file in files} <= set(image_folders)
    if are_among_images and 2 * len(files) <= image_count and survey.may_be_classes():
        return []
    return files


def _has_yolo_folders(survey: Survey) -> bool:
    """Whether `images` and text `labels` are side by side, in a folder or one level down."""
    label_folders = [survey.root / name / "labels" for name in ("", *survey.top.folders)]
    return any(is_folder(folder.parent / "images") and any(files_under(folder, ".txt")) for folder in label_folders)


def _labels_are_of_another_kind(survey: Survey) -> bool:
    """Whether a folder named `labels` holds masks, XML or JSON, so that its text may be only a list of classes."""
    for folder, contents in survey.folders.items():
        is_for_labels = "labels" in survey.relative(folder).split("/")
        if is_for_labels and any(is_image_name(name) or name.endswith((".xml", ".json")) for name in contents.files):
            return True
    return False


def _yolo_root(survey: Survey, label_files: list[Path]) -> Path:
    """The folder with the data set's YAML file, which an archive may have wrapped in others; or else the root."""
    for file in survey.files(".yaml", ".yml"):
        holds_all = all(label_file.is_relative_to(file.parent) for label_file in label_files)
        if holds_all and not split_of(survey.relative(file.parent)) and find_yaml_files(file.parent):
            return file.parent
    return survey.root


def _open_coco(
    root: Path,
    files: list[Path],
    split: str | None = None,
    images: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Source:
    """Open the one of a data set's COCO files that belongs to `split`."""
    names = [file.relative_to(root).as_posix() for file in files]
    chosen = in_split(names, split or None, root)
    is_one_for_each_split = split == "all" and len(set(map(split_of, chosen))) == len(chosen)
    if len(chosen) > 1 and not is_one_for_each_split:
        raise ValueError(printable(f"{root} has {', '.join(chosen)}; open one, or name it with split="))
    sources = [construct(Coco, images, options | {"annotations": root / name}) for name in chosen]
    return sources[0] if len(sources) == 1 else Concat(sources)
