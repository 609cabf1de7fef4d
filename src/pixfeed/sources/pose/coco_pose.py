"""OpenPose's training samples, made straight from COCO's files, with no database in between.

OpenPose trains on crops round one person, the primary one, so an image gives as many samples as it has people who are
worth a crop. Each sample still has everyone's keypoints, and a "miss mask" of the regions where people have none.
"""

import math
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.coco import Coco
from pixfeed.sources.annotated.coco_file import CocoFile
from pixfeed.sources.annotated.run_lengths import paint_runs, runs_of
from pixfeed.sources.annotated.sizes import check_sizes, widths_and_heights
from pixfeed.sources.folders.files import Files
from pixfeed.sources.pose.person_fields import HEIGHT_AT_SCALE_ONE, PERSON_FIELDS, person_fields
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import takes_urls
from pixfeed.support.arguments import flag
from pixfeed.support.columns import Column, Lazy, Ragged, starts_of

# What a primary person needs.
_FEWEST_JOINTS = 5
_SMALLEST_AREA = 1024
_LEAST_DISTANCE = 0.3  # from an earlier primary person's centre, as a share of that one's longer side


class CocoPose(Files):
    """A sample for each primary person of a COCO keypoint file, as OpenPose trains on them.

    Samples have `image_id`, everyone's `keypoints` (the primary person's first), `person_center`, `person_height` and
    `mask`, as those of `CpmLmdb` do. The mask, which needs pycocotools, is 0 on crowds and on people with no labelled
    joints, and 255 elsewhere.

    A person is primary with at least five labelled joints and an area of 1,024, unless their centre is nearer to an
    earlier primary person's than 0.3 of that one's longer side. Under `recipes.topdown_pose`, a `Loader` takes every
    person with a labelled joint instead: see `People`.

    Args:
        images: the folder from which the file's image names start.
        annotations: the JSON file, such as COCO's person_keypoints_train2017.json.
        mask_all: whether to add the field `mask_all`, which is 255 on all people and 0 elsewhere.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.CocoPose("coco/val2017", "coco/annotations/person_keypoints_val2017.json")  # doctest: +SKIP
    >>> loader = pf.Loader(source, pf.recipes.openpose(), batch_size=32)  # doctest: +SKIP
    """

    @takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str],
        annotations: str | os.PathLike[str],
        mask_all: bool = False,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        file = CocoFile(images, annotations)
        if not file.has_keypoints:
            raise ValueError(f"{printable(file.path)} has no keypoints; COCO's are in its person_keypoints files")
        self._file = file

        # By object.
        self._joint_counts = (file.keypoints[..., 2] > 0).sum(axis=1)
        self._centres = file.corners + file.extents / 2

        # By image. Objects of categories that never have joints are no reason to leave a region out of the loss.
        is_person = np.isin(file.labels, file.labels[self._joint_counts > 0])
        self._people = file.objects.where(is_person[file.objects.values])
        self._missed_runs: dict[int, NDArray[np.int32] | None] = {}  # kept, since finding them holds the GIL

        # By sample.
        samples = list(self._choose_primary_people())
        if not samples:
            raise ValueError(f"{printable(file.path)} has nobody with five labelled joints and an area of 1,024")
        image_numbers = [image for image, _ in samples]
        self._image_numbers = np.array(image_numbers, np.int64)
        self._primary_people = np.array([person for _, person in samples], np.int64)

        super().__init__(file.image_paths[image] for image in image_numbers)
        file.image_paths.clear()
        faults = {index: file.faults[image] for index, image in enumerate(image_numbers) if image in file.faults}
        self._set_broken(faults)
        self.skeleton = file.skeleton
        self._has_mask_all = flag("mask_all", mask_all)

    def _choose_primary_people(self) -> Iterator[tuple[int, int]]:
        """The number of each sample's image, and that of its primary person among the file's objects."""
        file = self._file
        has_height = file.extents[:, 1] > 0
        is_eligible = (self._joint_counts >= _FEWEST_JOINTS) & (file.areas >= _SMALLEST_AREA) & has_height
        candidates_by_image = self._people.where(is_eligible[self._people.values]).split()
        for image, candidates in enumerate(candidates_by_image):
            centres = self._centres[candidates].tolist()
            longer_sides = file.extents[candidates].max(axis=1).tolist()
            taken_circles: list[tuple[list[float], float]] = []  # the centre and radius round each primary person
            for person, centre, longer_side in zip(candidates.tolist(), centres, longer_sides, strict=True):
                if all(math.dist(centre, other_centre) >= radius for other_centre, radius in taken_circles):
                    taken_circles.append((centre, _LEAST_DISTANCE * longer_side))
                    yield image, person

    @property
    def field_names(self) -> tuple[str, ...]:
        masks = ("mask", "mask_all") if self._has_mask_all else ("mask",)
        return ("image_id", *masks, *PERSON_FIELDS)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        file = self._file
        image_numbers = self._image_numbers[indices]
        columns: dict[str, Column] = {"image_id": file.image_ids[image_numbers]}
        if images:
            self._refuse_broken(indices)
            check_sizes(file.image_sizes[image_numbers], images, file.path.name)
            columns |= self._person_fields(image_numbers, self._primary_people[indices], images)
            keys = list(zip(image_numbers.tolist(), images.height.tolist(), images.width.tolist(), strict=True))
            columns["mask"] = Lazy(keys, self._draw_miss_mask)
            columns["mask_all"] = Lazy(keys, self._draw_mask_of_everyone)
        return {name: columns[name] for name in names}

    def _person_fields(
        self, image_numbers: NDArray[np.int64], primary_people: NDArray[np.int64], images: Images
    ) -> dict[str, Column]:
        """The fields of these samples' people: the primary one first, and then the others who have joints."""
        everyone = self._people.take(image_numbers)
        has_joints = self._joint_counts[everyone.values] > 0
        is_primary = everyone.values == primary_people[everyone.owners]
        others = everyone.where(has_joints & ~is_primary)
        people = np.insert(others.values, others.starts[:-1], primary_people)
        heights = self._file.extents[primary_people, 1]
        return person_fields(
            keypoints=Ragged(self._file.keypoints[people], starts_of(others.counts + 1)),
            centres=self._centres[primary_people].astype(np.float32),
            scales=(heights / HEIGHT_AT_SCALE_ONE).astype(np.float32),  # rounded as in a database, to give its bytes
            image_sizes=widths_and_heights(images),
        )

    def _draw_miss_mask(self, image: int, height: int, width: int) -> NDArray[np.uint8]:
        """An image's `mask`: 0 where the loss is ignored, and 255 elsewhere."""
        if image not in self._missed_runs:
            self._missed_runs[image] = self._find_missed_runs(image, height, width)
        runs = self._missed_runs[image]
        if runs is None:
            return np.broadcast_to(np.full(width, 255, np.uint8), (height, width))
        return paint_runs(runs, height, outside=255, inside=0)

    def _find_missed_runs(self, image: int, height: int, width: int) -> NDArray[np.int32] | None:
        """The run lengths of the region where an image's people have no labelled joints, or None if it has no such."""
        outlines = self._file.outlines
        people = self._people[image]
        is_crowd = self._file.is_crowd[people]
        regions = []
        for position in np.flatnonzero(is_crowd):
            # As in OpenPose, the people who are listed before a crowd are cut out of it.
            earlier_people = people[:position][~is_crowd[:position]]
            regions.append(outlines.union([people[position]], height, width, without=earlier_people))
        unlabelled = people[(self._joint_counts[people] == 0) & ~is_crowd]
        if len(unlabelled) > 0:
            regions.append(outlines.union(unlabelled, height, width))
        return runs_of(regions) if regions else None

    def _draw_mask_of_everyone(self, image: int, height: int, width: int) -> NDArray[np.uint8]:
        region = self._file.outlines.union(self._people[image], height, width)
        return paint_runs(runs_of([region]), height, outside=0, inside=255)

    def by_image(self) -> Coco:
        # The same file with a sample for each image, from which `People` lists everyone.
        return Coco(self._file.folder, self._file.path, classes=self._file.classes)

    def primary_objects(self, indices: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        # Where these samples' people are in `by_image()`: the number of the sample, and of the object in it.
        image_numbers = self._image_numbers[indices]
        objects = self._file.objects.take(image_numbers)
        places = np.flatnonzero(objects.values == self._primary_people[indices][objects.owners])
        return image_numbers, places - objects.starts[:-1]

    def name(self, index: int) -> str:
        return f"{super().name(index)}, annotation number {self._primary_people[index]} of {self._file.path.name}"

    def listing(self) -> Iterator[bytes]:
        yield from super().listing()
        yield self._primary_people.astype("<i8").tobytes()
