"""OpenPose's training samples, straight from COCO's files."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.coco_file import CocoFile
from pixfeed.sources.annotated.outlines import painted, runs_of
from pixfeed.sources.annotated.sizes import check_sizes
from pixfeed.sources.folders.files import Files
from pixfeed.sources.pose.people import CROP, person_fields
from pixfeed.support.arguments import flag
from pixfeed.support.columns import Column, Lazy, Ragged, starts_of

_FEWEST_JOINTS, _SMALLEST_AREA = 5, 1024
_NEAREST = 0.3  # of an earlier primary person's longer side


class CocoPose(Files):
    """A sample for each primary person of a COCO keypoint file, with the fields of `CpmLmdb` and `image_id`.

    A person is primary with five labelled joints, an area of 1,024, and no earlier primary person just beside them.
    The `mask`, which needs pycocotools, is 0 on crowds and unlabelled people, and 255 elsewhere.
    """

    def __init__(
        self, images: str | os.PathLike[str], annotations: str | os.PathLike[str], mask_all: bool = False
    ) -> None:
        self._file = file = CocoFile(images, annotations)
        if not file.keypoints.shape[1]:
            raise ValueError(f"{printable(file.path)} has no keypoints; COCO's are in its person_keypoints files")
        self._joint_counts = (file.keypoints[..., 2] > 0).sum(axis=1)
        self._centres = file.corners + file.extents / 2
        # Objects of other categories are no reason to leave a region out of the loss.
        is_person = np.isin(file.labels, file.labels[self._joint_counts > 0])
        self._members = file.members.where(is_person[file.members.values])
        self._images, self._primaries = np.array(list(self._choose()), np.int64).reshape(-1, 2).T
        if not len(self._primaries):
            raise ValueError(f"{printable(file.path)} has nobody with five labelled joints and an area of 1,024")
        super().__init__(file.files[image] for image in self._images.tolist())
        file.files = []
        self._set_broken(
            {n: file.faults[image] for n, image in enumerate(self._images.tolist()) if image in file.faults}
        )
        self._missed: dict[int, NDArray[np.int32] | None] = {}  # by image; drawing them holds the GIL
        self.skeleton, self._mask_all = file.skeleton, flag("mask_all", mask_all)

    def _choose(self) -> Iterator[tuple[int, int]]:
        file = self._file
        fits = (self._joint_counts >= _FEWEST_JOINTS) & (file.areas >= _SMALLEST_AREA) & (file.extents[:, 1] > 0)
        for image, people in enumerate(self._members.where(fits[self._members.values]).split()):
            taken: list[tuple[list[float], float]] = []
            for person, centre, side in zip(
                people.tolist(), self._centres[people].tolist(), file.extents[people].max(axis=1), strict=True
            ):
                if all(math.dist(centre, earlier) >= reach for earlier, reach in taken):
                    taken.append((centre, _NEAREST * side))
                    yield image, person

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("image_id", "mask", *["mask_all"] * self._mask_all, "keypoints", "person_center", "person_height")

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        file, numbers, primaries = self._file, self._images[indices], self._primaries[indices]
        columns: dict[str, Column] = {"image_id": file.image_ids[numbers]}
        if images:
            self._refuse_broken(indices)
            check_sizes(file.sizes[numbers], images, file.path.name)
            members = self._members.take(numbers)
            others = members.where(
                (self._joint_counts[members.values] > 0) & (members.values != primaries[members.owners])
            )
            people = np.insert(others.values, others.starts[:-1], primaries)
            columns |= person_fields(
                Ragged(file.keypoints[people], starts_of(others.counts + 1)),
                self._centres[primaries].astype(np.float32),
                (file.extents[primaries, 1] / CROP).astype(np.float32),
                np.stack([images.width, images.height], axis=1),
            )
            keys = list(zip(numbers.tolist(), images.height.tolist(), images.width.tolist(), strict=True))
            columns |= {"mask": Lazy(keys, self._miss_mask), "mask_all": Lazy(keys, self._all_mask)}
        return {name: columns[name] for name in names}

    def _miss_mask(self, image: int, height: int, width: int) -> NDArray[np.uint8]:
        if image not in self._missed:
            people, union = self._members[image], partial(self._file.outlines.union, height=height, width=width)
            crowd = self._file.crowd[people]
            unlabelled = people[(self._joint_counts[people] == 0) & ~crowd]
            regions = [union([people[at]], without=people[:at][~crowd[:at]]) for at in np.flatnonzero(crowd)]
            regions += [union(unlabelled)] if len(unlabelled) else []
            self._missed[image] = runs_of(regions) if regions else None
        if (runs := self._missed[image]) is None:
            return np.broadcast_to(np.full(width, 255, np.uint8), (height, width))
        return painted(runs, height, 255, 0)

    def _all_mask(self, image: int, height: int, width: int) -> NDArray[np.uint8]:
        return painted(runs_of([self._file.outlines.union(self._members[image], height, width)]), height, 0, 255)

    def name(self, index: int) -> str:
        return f"{super().name(index)}, annotation number {self._primaries[index]} of {self._file.path.name}"

    def listing(self) -> Iterator[bytes]:
        yield from super().listing()
        yield self._primaries.astype("<i8").tobytes()
