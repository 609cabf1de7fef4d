"""What must be known of some well-known downloads, because their files do not say it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pixfeed.errors import printable
from pixfeed.sources.masks.label_maps import IGNORED, LabelMap
from pixfeed.sources.masks.pairs import Suffixes
from pixfeed.sources.masks.trees import Trees
from pixfeed.sources.split_names import split_of
from pixfeed.sources.survey import Survey


class MaskDownload(NamedTuple):
    """A pair of folders, by their names."""

    images: str
    masks: str
    suffixes: Suffixes | None = None
    classes: Sequence[str] = ()
    values: Mapping[int, int] | None = None
    lists_classes: bool = False  # whether a line of a split's list goes on with its image's class, counted from 1


# The ids of the 19 classes that Cityscapes scores, in the order of their training ids.
_CITYSCAPES = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_CITYSCAPES_CLASSES = list(_CITYSCAPES.values())
_TRAINING_IDS = dict.fromkeys([*range(34), IGNORED], IGNORED) | {key: number for number, key in enumerate(_CITYSCAPES)}

_DOWNLOADS = (
    MaskDownload("leftImg8bit", "gtFine", ("_leftImg8bit", "_gtFine_labelIds"), _CITYSCAPES_CLASSES, _TRAINING_IDS),
    MaskDownload("leftImg8bit", "gtFine", ("_leftImg8bit", "_gtFine_labelTrainIds"), _CITYSCAPES_CLASSES),
    MaskDownload("leftImg8bit", "gtCoarse", ("_leftImg8bit", "_gtCoarse_labelIds"), _CITYSCAPES_CLASSES, _TRAINING_IDS),
    MaskDownload("images", "trimaps", lists_classes=True),  # Oxford-IIIT Pets
)

_NAMES_CONSULTED = 100  # of each folder's

_CAMVID_VIDEOS = ("0001TP_", "0006R0_", "0016E5_", "Seq05VD_")
_CAMVID_COLOURS = {
    "Animal": (64, 128, 64),
    "Archway": (192, 0, 128),
    "Bicyclist": (0, 128, 192),
    "Bridge": (0, 128, 64),
    "Building": (128, 0, 0),
    "Car": (64, 0, 128),
    "CartLuggagePram": (64, 0, 192),
    "Child": (192, 128, 64),
    "Column_Pole": (192, 192, 128),
    "Fence": (64, 64, 128),
    "LaneMkgsDriv": (128, 0, 192),
    "LaneMkgsNonDriv": (192, 0, 64),
    "Misc_Text": (128, 128, 64),
    "MotorcycleScooter": (192, 0, 192),
    "OtherMoving": (128, 64, 64),
    "ParkingBlock": (64, 192, 128),
    "Pedestrian": (64, 64, 0),
    "Road": (128, 64, 128),
    "RoadShoulder": (128, 128, 192),
    "Sidewalk": (0, 0, 192),
    "SignSymbol": (192, 128, 128),
    "Sky": (128, 128, 128),
    "SUVPickupTruck": (64, 128, 192),
    "TrafficCone": (0, 0, 64),
    "TrafficLight": (0, 64, 64),
    "Train": (192, 64, 128),
    "Tree": (128, 128, 0),
    "Truck_Bus": (192, 128, 192),
    "Tunnel": (64, 0, 64),
    "VegetationMisc": (192, 192, 0),
    "Void": (0, 0, 0),
    "Wall": (64, 192, 0),
}
_CAMVID_OF_SEGNET = (
    *("Sky", "Building", "Column_Pole", "Road", "Sidewalk", "Tree", "SignSymbol", "Fence", "Car", "Pedestrian"),
    *("Bicyclist", "Void"),
)


def find_download(survey: Survey) -> tuple[MaskDownload, Trees] | None:
    """The download that a folder is, with its pair of folders. Each may lie in the folder of its own archive."""
    for download in _DOWNLOADS:
        images = _folder_named(survey, download.images)
        masks = _folder_named(survey, download.masks)
        if images and masks and _has_ending(survey, masks, download.suffixes[1] if download.suffixes else ""):
            return download, Trees(images, masks, download.suffixes)
    return None


def _folder_named(survey: Survey, name: str) -> Path | None:
    """The one folder of this name, if it is in no split. An archive may have doubled it."""
    found = [folder for folder in survey.folders if folder.name == name and folder != survey.root]
    found = [folder for folder in found if name not in survey.folders[folder].folders]
    return found[0] if len(found) == 1 and split_of(survey.relative(found[0])) in (None, "trainval") else None


def _has_ending(survey: Survey, masks: Path, suffix: str) -> bool:
    folders = [contents for folder, contents in survey.folders.items() if folder.is_relative_to(masks)]
    return any(name.endswith(f"{suffix}.png") for contents in folders for name in contents.files)


def refuse_full_ade20k(survey: Survey) -> None:
    """Raise ValueError if the masks are those of ADE20K's full releases, which have further ones for objects' parts."""
    names = (name for contents in survey.folders.values() for name in contents.files[:_NAMES_CONSULTED])
    if any(name.endswith("_parts_1.png") for name in names):
        problem = f"{survey.root} is a full release of ADE20K, whose masks code classes and instances in their colours"
        remedy = "Use its 150-class form, ADEChallengeData2016; or save masks of class numbers, for pf.MaskFolder"
        raise ValueError(printable(f"{problem}. {remedy}"))


def known_label_maps(mask: str) -> Iterator[LabelMap]:
    """The label maps that a mask's path calls for: CamVid's 32 colours, or the 12 classes of SegNet's copy of it."""
    if os.path.basename(mask).startswith(_CAMVID_VIDEOS):
        if os.path.dirname(mask).endswith("annot"):
            yield LabelMap.in_order(_CAMVID_OF_SEGNET)
        yield LabelMap.in_order(list(_CAMVID_COLOURS), list(_CAMVID_COLOURS.values()))
