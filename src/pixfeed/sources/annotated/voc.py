"""Pascal VOC, and data sets in its layout.

The files of one image share a stem:

    JPEGImages/2007_000027.jpg
    Annotations/2007_000027.xml             its objects, which `voc_annotation` describes
    SegmentationClass/2007_000027.png       its mask of class numbers
    ImageSets/Main/train.txt                the stems of a split for detection, one a line
    ImageSets/Segmentation/train.txt        and those for segmentation

`voc_layout` finds them, there or as labelling tools export them.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.sizes import check_sizes
from pixfeed.sources.annotated.voc_annotation import VocAnnotation, read_annotation, written_names
from pixfeed.sources.annotated.voc_layout import LIST_FOLDERS, all_xml_files, find_split
from pixfeed.sources.file_access import is_file
from pixfeed.sources.folders.scanning import files_under
from pixfeed.sources.masks.label_maps import fit_label_map, label_maps_near
from pixfeed.sources.masks.mask_folder import MaskedFiles
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Ragged, starts_of

_VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_MASKS_CONSULTED = 8
_NO_OBJECTS = VocAnnotation((0, 0), [])


class Voc(MaskedFiles):
    """A VOC folder's images, with `boxes`, `box_labels` and `difficult` from its XML files, and `mask` from its PNGs.

    Class 0 is "background", so that boxes and masks agree.

    Args:
        path: the folder that has JPEGImages, its parent, or the folder that has VOCdevkit. Or any folder whose
            images have XML files beside them, or in a folder such as `annotations`.
        split: the name of a list in ImageSets, or else of a split's folder. By default it is "train", or else the first
            list there is; with no splits, every image is taken.
        task: "detection" or "segmentation". It must choose where their lists differ. "detection" gives no masks.
        classes: the class names, in the order of their numbers. By default they are VOC's own; if the files have other
            names, those are numbered in sorted order, over all splits. A label map beside masks goes before both.
        masks_drawn: "upright" or "stored": how masks lie on photos that an EXIF tag turns, as for `MaskFolder`.
        values: "binary", or a mapping from the masks' values or colours to class numbers, as for `MaskFolder`.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.Voc("VOCdevkit/VOC2012", split="val", task="segmentation")  # doctest: +SKIP
    >>> source.field_names  # doctest: +SKIP
    ('mask', 'boxes', 'box_labels', 'difficult')
    """

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        task: str | None = None,
        classes: Iterable[str] | None = None,
        *,
        masks_drawn: str | None = None,
        values: str | Mapping[Any, int] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        one_of("task", task, (None, *LIST_FOLDERS))
        found = find_split(Path(os.path.abspath(expanded(path))), split, task)
        mask_files = [sample.mask for sample in found.samples if sample.mask]
        xml_files = [sample.xml for sample in found.samples]
        if task is not None:
            has_masks = task == "segmentation"
        else:
            has_masks = bool(mask_files) and (found.is_listed_for_segmentation or all(map(is_file, mask_files)))
        if has_masks and not mask_files:
            raise ValueError(f"{printable(found.root)} has no SegmentationClass beside JPEGImages")

        known_classes = [] if classes is None else list(classes)
        if values is None:
            known_classes, values = _by_label_map(found.root, known_classes)
        images = (sample.image for sample in found.samples)
        super().__init__(images, mask_files if has_masks else (), masks_drawn, values)
        self.classes = known_classes or list(_VOC_CLASSES)
        self._declared_sizes = np.zeros((len(xml_files), 2))
        if not has_masks or any(file and is_file(file) for file in xml_files):  # masks alone will do
            annotations = {file: read_annotation(file) for file in xml_files if file}
            if not known_classes:
                self.classes = _find_classes(found.root, annotations)
            self._add_objects(xml_files, annotations)

    def _add_objects(self, xml_files: list[Path | None], by_file: dict[Path, VocAnnotation]) -> None:
        """Make the columns of the samples' objects. A sample with no file has none, unless most have no file."""
        lacking_count = xml_files.count(None)
        if 2 * lacking_count > len(self):
            example = self.name(xml_files.index(None))
            problem = f"{lacking_count} of {len(self)} images have no XML file, such as {example}"
            remedy = "List the labelled ones in train.txt, or use pf.ImageFolder for the images alone"
            raise ValueError(printable(f"{problem}. {remedy}"))
        annotations = [by_file[file] if file else _NO_OBJECTS for file in xml_files]
        self._declared_sizes[:] = [annotation.size for annotation in annotations]
        self._set_broken({index: annotation.fault for index, annotation in enumerate(annotations) if annotation.fault})
        objects = [entry for annotation in annotations for entry in annotation.objects]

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

    def listed_sizes(self) -> NDArray[np.int64]:
        return self._declared_sizes.clip(min=0).astype(np.int64)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if images:
            check_sizes(self._declared_sizes[indices], images, "its XML file")
        return super().fields(names, indices, images)


def _by_label_map(root: Path, classes: list[str]) -> tuple[list[str], dict[Any, int] | None]:
    """The classes and the masks' values that a label map gives, or else just the user's `classes`.

    The masks that are consulted are the same for every split and task, so that all get the same numbers.
    """
    folder = root / "SegmentationClass"
    masks = sorted(files_under(folder, ".png"))[:_MASKS_CONSULTED]
    if not masks:
        return classes, None
    return fit_label_map(label_maps_near(folder), masks, classes)


def _find_classes(root: Path, already_read: dict[Path, VocAnnotation]) -> list[str]:
    """VOC's classes if the data set has no others; or else the background, and then its sorted class names.

    All splits are read, so that they have the same numbers. Names that differ only in case are one class.
    """
    spellings: dict[str, str] = {}
    met_names: set[bytes] = set()
    for file in dict.fromkeys([*all_xml_files(root), *already_read]):
        annotation = already_read.get(file)
        if annotation is None:
            names = written_names(file)
            if names is not None and met_names.issuperset(names):  # so only a few files of other splits are parsed
                continue
            annotation = read_annotation(file)
            if names and len(names) == len(annotation.objects):
                met_names.update(names)
        for entry in annotation.objects:
            spellings.setdefault(entry.name.lower(), entry.name)
    if spellings.keys() <= set(_VOC_CLASSES):
        return list(_VOC_CLASSES)
    spellings.pop("background", None)
    return ["background", *(spellings[name] for name in sorted(spellings))]
