"""Pascal VOC, and data sets in its layout.

The files of one image share a stem:

    JPEGImages/2007_000027.jpg
    Annotations/2007_000027.xml             its objects, which `voc_annotation` describes
    SegmentationClass/2007_000027.png       its mask of class numbers
    ImageSets/Main/train.txt                the stems of a split for detection, one a line
    ImageSets/Segmentation/train.txt        and those for segmentation
"""

import os
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.sizes import check_sizes
from pixfeed.sources.annotated.voc_annotation import VocObject, read_annotation
from pixfeed.sources.folders.masks import MaskedFiles
from pixfeed.sources.folders.scanning import images_under
from pixfeed.sources.text import read_lines
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Ragged, starts_of

_VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_LIST_FOLDERS = {"segmentation": "ImageSets/Segmentation", "detection": "ImageSets/Main"}  # by task
_USUAL_SPLITS = ("train", "trainval", "val", "test")


class Voc(MaskedFiles):
    """A VOC folder's images, with `boxes`, `box_labels` and `difficult` from its XML files, and `mask` from its PNGs.

    Class 0 is "background", so that boxes and masks agree.

    Args:
        path: the folder that has JPEGImages, its parent, or the folder that has VOCdevkit.
        split: the name of a list in ImageSets. By default it is "train", or else the first there is; with no lists,
            every image is taken.
        task: "detection" or "segmentation". It must choose where their lists differ. "detection" gives no masks.
        classes: the class names, in the order of their numbers. By default they are VOC's own; if the files have other
            names, those are numbered in sorted order, over all splits.
        masks_drawn: "upright" or "stored": how masks lie on photos that an EXIF tag turns, as for `MaskFolder`.

    >>> source = pf.Voc("VOCdevkit/VOC2012", split="val", task="segmentation")  # doctest: +SKIP
    >>> source.field_names  # doctest: +SKIP
    ('mask', 'boxes', 'box_labels', 'difficult')
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        task: str | None = None,
        classes: Iterable[str] | None = None,
        masks_drawn: str | None = None,
    ) -> None:
        root = _only_root(path)
        one_of("task", task, (None, *_LIST_FOLDERS))
        image_paths = {Path(image).stem: image for image in images_under(root / "JPEGImages")}
        lists = _read_split_lists(root, split, task, image_paths)
        stems = _listed_stems(root, lists, image_paths)
        mask_files = [root / "SegmentationClass" / f"{stem}.png" for stem in stems]
        xml_files = [root / "Annotations" / f"{stem}.xml" for stem in stems]

        if task is not None:
            has_masks = task == "segmentation"
        else:
            has_masks = "segmentation" in lists or all(map(Path.is_file, mask_files))
        super().__init__((image_paths[stem] for stem in stems), mask_files if has_masks else (), masks_drawn)
        self.classes = list(_VOC_CLASSES if classes is None else classes)
        self._declared_sizes = np.zeros((len(stems), 2))
        if not has_masks or any(map(Path.is_file, xml_files)):  # masks alone will do
            self._add_objects(xml_files, may_find_classes=classes is None)

    def _add_objects(self, xml_files: list[Path], may_find_classes: bool) -> None:
        """Read each sample's XML file, and make the columns of their objects."""
        annotations = [read_annotation(file) for file in xml_files]
        self._declared_sizes[:] = [annotation.size for annotation in annotations]
        self._set_broken({index: annotation.fault for index, annotation in enumerate(annotations) if annotation.fault})
        objects = [entry for annotation in annotations for entry in annotation.objects]
        if may_find_classes and any(entry.name.lower() not in _VOC_CLASSES for entry in objects):
            self.classes = _find_classes(objects, xml_files)

        number_of = {name.lower(): number for number, name in enumerate(self.classes)}
        labels = []
        for file, annotation in zip(xml_files, annotations, strict=True):
            for entry in annotation.objects:
                label = number_of.get(entry.name.lower())
                if label is None:
                    problem = f"{file} has the class {entry.name!r}, which is not among the given classes"
                    raise ValueError(printable(problem))
                labels.append(label)

        starts = starts_of([len(annotation.objects) for annotation in annotations])
        self._columns["boxes"] = Ragged(np.array([entry.box for entry in objects]).reshape(-1, 4), starts)
        self._columns["box_labels"] = Ragged(np.array(labels, np.int64), starts)
        self._columns["difficult"] = Ragged(np.array([entry.is_difficult for entry in objects], bool), starts)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if images:
            check_sizes(self._declared_sizes[indices], images, "its XML file")
        return super().fields(names, indices, images)


def find_voc(path: Path) -> list[Path]:
    """The folders, at or just under `path`, that have VOC's JPEGImages beside annotations or masks."""
    roots = []
    for pattern in ("JPEGImages", "*/JPEGImages", "VOCdevkit/*/JPEGImages"):
        for images in sorted(path.glob(pattern)):
            root = images.parent
            if (root / "Annotations").is_dir() or (root / "SegmentationClass").is_dir():
                roots.append(root)
    return roots


def _only_root(path: str | os.PathLike[str]) -> Path:
    """The one VOC folder that the user's path leads to."""
    roots = find_voc(Path(path).expanduser().absolute())
    if len(roots) != 1:
        expected = "a folder with JPEGImages beside Annotations or SegmentationClass"
        found = f"several: open one of {', '.join(map(str, roots))}" if roots else "none"
        raise ValueError(printable(f"{path}: expected {expected}, and found {found}"))
    return roots[0]


def _read_split_lists(root: Path, split: str | None, task: str | None, stems: Container[str]) -> dict[str, list[str]]:
    """The lines of a split's list for each task that has one, or for the given task alone.

    There are none only if no split was asked for and the data set has no lists. `stems` are those of all its images.
    """
    folders = {name: root / folder for name, folder in _LIST_FOLDERS.items() if task in (None, name)}
    listed_splits = [
        name for name in _USUAL_SPLITS if any((folder / f"{name}.txt").is_file() for folder in folders.values())
    ]
    if split is None and not listed_splits:
        return {}
    lists = {}
    for name, folder in folders.items():
        file = folder / f"{split or listed_splits[0]}.txt"
        if file.is_file():
            lists[name] = [line for _, line in read_lines(file, is_entry=lambda line: line in stems)]
    if not lists:
        found = ", ".join(listed_splits) or "none"
        raise NoSuchSplit(printable(f"{root} has no list for the split {split!r}; it has {found}"))
    if len(lists) == 2 and set(lists["segmentation"]) != set(lists["detection"]):
        counts = " and ".join(f"{len(lines):,} images for {name}" for name, lines in lists.items())
        raise ValueError(f'{printable(root)} lists {counts}; choose with task="segmentation" or task="detection"')
    return lists


def _listed_stems(root: Path, lists: dict[str, list[str]], image_paths: dict[str, str]) -> list[str]:
    """The stems of the samples: those in the lists, which agree, or all if there is no list."""
    if lists:
        lines = next(iter(lists.values()))
        # A list that was made by hand may have paths, extensions or a spreadsheet's quotes.
        stems = [line if line in image_paths else Path(line.strip('",;')).stem for line in lines]
    else:
        stems = list(image_paths)
    if not stems:
        raise ValueError(printable(f"{root} lists no images"))
    for stem in stems:
        if stem not in image_paths:
            raise ValueError(printable(f"{root} has no image named {stem!r}"))
    return stems


def _find_classes(objects: list[VocObject], xml_files: list[Path]) -> list[str]:
    """The background, and then the sorted class names of the whole data set, so that every split has the same numbers.

    `objects` are those of this split's `xml_files`. Names that differ only in case are one class.
    """
    spellings: dict[str, str] = {}
    for entry in objects:
        spellings.setdefault(entry.name.lower(), entry.name)
    other_files = set(xml_files[0].parent.glob("*.xml")) - set(xml_files)
    for file in sorted(other_files):
        for entry in read_annotation(file).objects:
            spellings.setdefault(entry.name.lower(), entry.name)
    spellings.pop("background", None)
    return ["background", *(spellings[name] for name in sorted(spellings))]
