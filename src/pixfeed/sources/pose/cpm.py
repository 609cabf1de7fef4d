"""The LMDB databases that Convolutional Pose Machines and OpenPose train on. `cpm_record` describes their records."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InArrays
from pixfeed.errors import SampleError, printable
from pixfeed.fields.skeleton import COCO, MPII
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.databases import first_value
from pixfeed.sources.archives.lmdb import LmdbRecords
from pixfeed.sources.archives.patterns import Paths
from pixfeed.sources.pose.cpm_record import MASK_PLANES, PoseFormat, data_set_name, parse_pose_planes
from pixfeed.sources.pose.person_fields import PERSON_FIELDS, person_fields
from pixfeed.support.arguments import flag, whole
from pixfeed.support.columns import Column, Ragged, starts_of

_COCO_JOINTS = 17
_MPII_JOINTS = 16
_SKELETONS = {_COCO_JOINTS: COCO, _MPII_JOINTS: MPII}


class CpmLmdb(LmdbRecords):
    """An OpenPose or CPM training database: a sample for each primary person, in key order. It needs the `lmdb` extra.

    Samples have everyone's `keypoints` (the primary person's first), `person_center` and `person_height`. Those from 5-
    and 6-channel records also have the miss `mask`, which is 0 where the loss is ignored and 255 elsewhere. A joint
    that the data set lacks has the visibility -1.

    Args:
        path: a database, a list of them, or a folder of them.
        joints: how many joints a person has, which records do not say. By default it is taken from the name of the
            data set in the first record: 17 for COCO, and 16 for MPII.
        one_based: whether the records count pixels from 1. By default it is False for COCO, and True for others.
        mask_all: whether to add the sixth plane, a mask of all people, as the field `mask_all`.
        split: which databases to take, by their names, where a folder has several splits; "all" joins them.

    >>> source = pf.CpmLmdb("lmdb_trainVal")  # doctest: +SKIP
    >>> loader = pf.Loader(source, pf.recipes.openpose(), batch_size=32)  # doctest: +SKIP
    """

    def __init__(
        self,
        path: Paths,
        joints: int | None = None,
        one_based: bool | None = None,
        mask_all: bool = False,
        *,
        split: str | None = None,
    ) -> None:
        super().__init__(path, split)
        try:
            [first_record] = self._read_records(np.array([0]))
            planes, _, _ = parse_pose_planes(first_record)
        except ValueError as error:
            raise SampleError(self.name(0), 0, str(error)) from None
        plane_count = len(planes)

        name = data_set_name(planes)
        is_coco = "COCO" in name.upper()
        if joints is None:
            if not is_coco and "MPI" not in name.upper():
                problem = f"its data set is named {name!r}, and records do not say how many joints they have"
                raise SampleError(self.name(0), 0, f"{problem}; give joints=")
            joints = _COCO_JOINTS if is_coco else _MPII_JOINTS
        if one_based is None:
            one_based = not is_coco

        self._mask_names = []
        if plane_count > MASK_PLANES["mask"]:
            self._mask_names.append("mask")
        if flag("mask_all", mask_all):
            if plane_count <= MASK_PLANES["mask_all"]:
                raise ValueError(f"{printable(self.name(0))} has {plane_count} planes, so it has no mask_all")
            self._mask_names.append("mask_all")

        joint_count = whole("joints", joints)
        first_pixel = 1 if flag("one_based", one_based) else 0
        self._format = PoseFormat(plane_count, joint_count, first_pixel)
        self.skeleton = _SKELETONS.get(joint_count)

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*self._mask_names, *PERSON_FIELDS)

    def locate(self, indices: NDArray[np.int64]) -> InArrays:
        records = self._parse_records(self._format.parse, indices)
        rgb_planes = [record.planes[2::-1] for record in records]  # the first three, backwards
        return InArrays([planes.transpose(1, 2, 0) for planes in rgb_planes])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        records = self._parse_records(self._format.parse, indices)
        people = [record.people for record in records]
        columns = person_fields(
            keypoints=Ragged(np.concatenate(people), starts_of([len(group) for group in people])),
            centres=np.array([record.centre for record in records]),
            scales=np.array([record.scale for record in records], np.float32),
            image_sizes=np.array([(record.planes.shape[2], record.planes.shape[1]) for record in records]),
        )
        for name in names:
            if name in MASK_PLANES:
                columns[name] = [record.planes[MASK_PLANES[name]] for record in records]
        return {name: columns[name] for name in names}


def holds_poses(file: Path) -> bool:
    """Whether a database's first record is a pose record."""
    try:
        parse_pose_planes(first_value(file))
    except ValueError:
        return False
    return True
