"""Tell whether a folder holds images with their masks."""

from pathlib import Path
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.base import Source
from pixfeed.sources.folders.masks import MaskFolder, find_mask_folders
from pixfeed.sources.folders.splits import refuse_splits
from pixfeed.sources.options import construct
from pixfeed.sources.survey import Opener, Survey


def recognise_masks(survey: Survey) -> Opener | None:
    folders = find_mask_folders(survey.root)
    return (lambda **options: _open_mask_folders(*folders, options)) if folders else None


def _open_mask_folders(images: Path, masks: Path, options: dict[str, Any]) -> Source:
    """Open a folder of images with its folder of masks. A split is a folder inside each of them."""
    split = options.get("split", "")
    images = images / split
    masks = masks / split
    if not images.is_dir():
        raise NoSuchSplit(f"{printable(images)} does not exist")
    refuse_splits(images, "would be mixed. Name one with split=")
    return construct(
        MaskFolder, images, {"masks": masks} | {name: options[name] for name in options if name != "split"}
    )
