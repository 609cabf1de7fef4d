"""Tell whether a folder or a file is a data set with objects, and in which format."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.annotated.coco import Coco, find_annotations, find_images
from pixfeed.sources.annotated.voc import Voc, find_voc
from pixfeed.sources.annotated.yolo import Yolo, is_yolo
from pixfeed.sources.base import Source
from pixfeed.sources.options import construct
from pixfeed.sources.survey import Opener, Survey


def recognise_annotated(survey: Survey) -> Opener | None:
    return recognise_annotation_file(survey.root)


def recognise_annotation_file(path: Path) -> Opener | None:
    if path.suffix.lower() == ".json" or find_annotations(path):
        return partial(_open_coco, path)
    if find_voc(path):
        return lambda **options: construct(Voc, path, options)
    if is_yolo(path):
        return lambda **options: construct(Yolo, path, options)
    return None


def _open_coco(path: Path, split: str = "", images: str | os.PathLike[str] | None = None, **options: Any) -> Source:
    """Open a COCO annotation file, or the one in a data set's folder that has `split` in its name."""
    files = find_annotations(path) or [path]
    matching = [file for file in files if split in file.stem]
    if len(matching) != 1:
        error_type = ValueError if matching else NoSuchSplit
        names = ", ".join(file.name for file in files)
        raise error_type(printable(f"{path} has {names}; open one, or name it with split="))
    annotations = matching[0]
    return construct(Coco, images or find_images(annotations), options | {"annotations": annotations})
