"""Pascal VOC, and data sets in its layout."""

import os
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.sizes import check_sizes
from pixfeed.sources.folders.masks import MaskedFiles
from pixfeed.sources.folders.scanning import images_under
from pixfeed.sources.text import read_lines
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Ragged, starts_of

CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_LISTS = {"segmentation": "Segmentation", "detection": "Main"}
_SPLITS = ("train", "trainval", "val", "test")


def find_voc(path: Path) -> list[Path]:
    """The folders, at or just under `path`, that have VOC's JPEGImages beside annotations."""
    found = [
        images.parent for depth in ("", "*/", "VOCdevkit/*/") for images in sorted(path.glob(f"{depth}JPEGImages"))
    ]
    return [root for root in found if any((root / name).is_dir() for name in ("Annotations", "SegmentationClass"))]


def _listed(
    root: Path, split: str | None, task: str | None, images: Container[str]
) -> tuple[list[str] | None, str | None]:
    """The split's image names, if there are lists, and the task that they are for."""
    folders = {name: root / "ImageSets" / folder for name, folder in _LISTS.items() if task in (None, name)}
    present = [name for name in _SPLITS if any((folder / f"{name}.txt").is_file() for folder in folders.values())]
    if split is None and not present:
        return None, task
    files = {name: folder / f"{split or present[0]}.txt" for name, folder in folders.items()}
    lists = {
        name: [line for _, line in read_lines(file, images.__contains__)]
        for name, file in files.items()
        if file.is_file()
    }
    if not lists:
        raise NoSuchSplit(
            printable(f"{root} has no list for the split {split!r}; it has {', '.join(present) or 'none'}")
        )
    first, *others = lists.values()
    if others and set(others[0]) != set(first):
        counts = " and ".join(f"{len(names):,} images for {name}" for name, names in lists.items())
        raise ValueError(f'{printable(root)} lists {counts}; choose with task="segmentation" or task="detection"')
    return first, task or ("segmentation" if "segmentation" in lists else None)


def _read_objects(path: Path) -> tuple[list[float], list[tuple[str, bool, list[float]]], str]:
    """The declared height and width, and each object's class, difficulty and box; or else what is wrong."""
    objects: list[tuple[str, bool, list[float]]] = []
    try:
        root = ElementTree.parse(path).getroot()
        for entry in root.iterfind("object"):
            texts = [
                entry.findtext(tag) for tag in ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
            ]
            if not all(texts):
                raise ValueError(f"object {len(objects) + 1} needs a name, and a bndbox with xmin, ymin, xmax and ymax")
            name, *corners = (str(text).strip() for text in texts)
            left, top, right, bottom = map(float, corners)
            difficult = (entry.findtext("difficult") or "").strip().lower() in ("1", "true")
            objects.append((name, difficult, [left - 1, top - 1, right, bottom]))  # they count pixels from 1
        return [float(root.findtext(f"size/{side}") or 0) for side in ("height", "width")], objects, ""
    except (ElementTree.ParseError, ValueError, OSError, LookupError) as error:
        return [0, 0], [], f"{path} cannot be read as a VOC annotation: {error}"


class Voc(MaskedFiles):
    """A VOC folder's images, with `boxes`, `box_labels` and `difficult` from its XML files, and `mask` from its PNGs.

    `split` names a list in ImageSets, by default "train" or else the first there is. Where the lists for "detection"
    and "segmentation" differ, `task` must choose. Class 0 is "background", so that boxes and masks agree; names other
    than VOC's are numbered in sorted order, over all splits, unless `classes` gives them. `masks_drawn` is as for
    `MaskFolder`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        task: str | None = None,
        classes: Iterable[str] | None = None,
        masks_drawn: str | None = None,
    ) -> None:
        roots = find_voc(Path(path).expanduser().absolute())
        if len(roots) != 1:
            problem = f"several: open one of {', '.join(map(str, roots))}" if roots else "none"
            expected = "expected a folder with JPEGImages beside Annotations or SegmentationClass"
            raise ValueError(printable(f"{path}: {expected}, and found {problem}"))
        root = roots[0]
        images = {Path(image).stem: image for image in images_under(root / "JPEGImages")}
        stems, task = _listed(root, split, one_of("task", task, (None, *_LISTS)), images)
        stems = list(images) if stems is None else [s if s in images else Path(s.strip('",;')).stem for s in stems]
        if (unknown := [stem for stem in stems if stem not in images]) or not stems:
            raise ValueError(
                printable(f"{root} has no image named {unknown[0]!r}" if stems else f"{root} lists no images")
            )
        masks, notes = (
            [root / folder / f"{stem}.{ending}" for stem in stems]
            for folder, ending in (("SegmentationClass", "png"), ("Annotations", "xml"))
        )
        has_masks = task == "segmentation" or (task is None and all(map(Path.is_file, masks)))
        super().__init__((images[stem] for stem in stems), masks if has_masks else (), masks_drawn)
        self.classes, self._sizes = list(CLASSES if classes is None else classes), np.zeros((len(stems), 2))
        if not has_masks or any(map(Path.is_file, notes)):
            self._add_objects(notes, classes is None)

    def _add_objects(self, notes: list[Path], finds_classes: bool) -> None:
        self._sizes[:], samples, causes = zip(*map(_read_objects, notes), strict=True)
        self._set_broken({index: cause for index, cause in enumerate(causes) if cause})
        objects, starts = [one for sample in samples for one in sample], starts_of(list(map(len, samples)))
        spellings = {name.lower(): name for name, _, _ in reversed(objects)}
        if finds_classes and not spellings.keys() <= set(CLASSES):
            for note in {*notes[0].parent.glob("*.xml")} - {*notes}:  # so that every split has the same numbers
                spellings = {name.lower(): name for name, _, _ in _read_objects(note)[1]} | spellings
            self.classes = ["background", *(spellings[name] for name in sorted(spellings.keys() - {"background"}))]
        numbers = {name.lower(): number for number, name in enumerate(self.classes)}
        for note, sample in zip(notes, samples, strict=True):
            if unknown := [name for name, _, _ in sample if name.lower() not in numbers]:
                raise ValueError(
                    printable(f"{note} has the class {unknown[0]!r}, which is not among the given classes")
                )
        self._columns |= {
            "boxes": Ragged(np.array([box for _, _, box in objects]).reshape(-1, 4), starts),
            "box_labels": Ragged(np.array([numbers[name.lower()] for name, _, _ in objects], np.int64), starts),
            "difficult": Ragged(np.array([difficult for _, difficult, _ in objects], bool), starts),
        }

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if images:
            check_sizes(self._sizes[indices], images, "its XML file")
        return super().fields(names, indices, images)
