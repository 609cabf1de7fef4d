"""The pose databases of Convolutional Pose Machines and OpenPose: Datums whose fourth plane holds the annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InArrays
from pixfeed.errors import BadSample, SampleError, printable
from pixfeed.fields.skeleton import COCO, MPII
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.databases import Records, first_value
from pixfeed.sources.archives.datum import parse_datum
from pixfeed.sources.archives.patterns import Places
from pixfeed.sources.pose.people import person_fields
from pixfeed.support.arguments import flag, whole
from pixfeed.support.columns import Column, Ragged, starts_of

_NOTES, _MASKS = 3, {"mask": 4, "mask_all": 5}  # planes
_VISIBILITY = np.array([1, 2, 0, -1], np.float32)  # for the codes hidden, visible, unlabelled, and not in this data set


@dataclass(frozen=True)
class _Record:
    planes: NDArray[np.uint8]  # without the padding
    centre: NDArray[np.float32]
    scale: float
    people: NDArray[np.float32]  # (n, joints, 3), the primary first


def _floats(notes: NDArray[np.uint8], rows: int | slice | list[int], count: int) -> NDArray[np.float32]:
    return notes[rows, : 4 * count].copy().view("<f4")


def _pose_planes(value: memoryview) -> tuple[NDArray[np.uint8], int, int]:
    """A pose record's planes, and its image's height and width. Raises ValueError for any other record."""
    planes = parse_datum(value).planes
    if planes is None or planes.dtype != np.uint8 or len(planes) not in (4, 5, 6):
        found = "an image file" if planes is None else f"{len(planes)} planes of {planes.dtype}"
        raise ValueError(
            f"it holds {found}, and a pose record has 4, 5 or 6 planes of bytes; pf.Lmdb reads other Datums"
        )
    _, rows, columns = planes.shape
    if rows < 8 or columns < 16:
        raise ValueError(f"it is {rows} x {columns}, too small to hold a pose record's annotations")
    height, width = _floats(planes[_NOTES], 1, 2).tolist()
    if not (0 < height <= rows and 0 < width <= columns and height.is_integer() and width.is_integer()):
        raise ValueError(f"its annotations say that the image is {height:g} x {width:g}, but it is {rows} x {columns}")
    return planes, int(height), int(width)


def holds_poses(file: Path) -> bool:
    """Whether a database's first record is a pose record."""
    try:
        _pose_planes(first_value(file))
    except ValueError:
        return False
    return True


class CpmLmdb(Records):
    """An OpenPose or CPM training database: a sample for each primary person, in key order.

    Samples have `keypoints` (the primary person's first), `person_center`, `person_height` and, from 5- and 6-channel
    records, the miss `mask`. `mask_all=True` adds the sixth plane. `joints` and `one_based` are taken from the data
    set's name: 17 and False for COCO, and 16 and True for MPII.
    """

    def __init__(
        self, path: Places, joints: int | None = None, one_based: bool | None = None, mask_all: bool = False
    ) -> None:
        super().__init__(path)
        try:
            planes = self._parsed(_pose_planes, np.zeros(1, np.int64))[0][0]
        except BadSample as error:
            raise SampleError(self.name(0), 0, str(error)) from None
        self._channels, name = len(planes), planes[_NOTES, 0].tobytes().split(b"\0")[0].decode("ascii", "replace")
        is_coco = "COCO" in name.upper()
        if joints is None and not (is_coco or "MPI" in name.upper()):
            cause = f"its data set is named {name!r}, and records do not say how many joints they have; give joints="
            raise SampleError(self.name(0), 0, cause)
        if flag("mask_all", mask_all) and self._channels < 6:
            raise ValueError(f"{printable(self.name(0))} has {self._channels} planes, so it has no mask_all")
        self._joints = (17 if is_coco else 16) if joints is None else whole("joints", joints)
        self._first_pixel = int(not is_coco if one_based is None else flag("one_based", one_based))
        self._masks = tuple(_MASKS)[: min(self._channels - 4, 1 + mask_all)]
        self.skeleton = {17: COCO, 16: MPII}.get(self._joints)

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*self._masks, "keypoints", "person_center", "person_height")

    def locate(self, indices: NDArray[np.int64]) -> InArrays:
        return InArrays([record.planes[2::-1].transpose(1, 2, 0) for record in self._parsed(self._record, indices)])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        records = self._parsed(self._record, indices)
        people = [record.people for record in records]
        columns = person_fields(
            Ragged(np.concatenate(people), starts_of(list(map(len, people)))),
            np.array([record.centre for record in records]),
            np.array([record.scale for record in records], np.float32),
            np.array([record.planes.shape[:0:-1] for record in records]),
        )
        return {name: columns[name] if name in columns else [r.planes[_MASKS[name]] for r in records] for name in names}

    def _record(self, value: memoryview) -> _Record:
        planes, height, width = _pose_planes(value)
        if len(planes) != self._channels:
            raise ValueError(f"it has {len(planes)} planes, but the first record has {self._channels}")
        notes, others = planes[_NOTES], int(planes[_NOTES, 2, 1])
        rows, columns = 9 + 4 * others if others else 8, 4 * max(self._joints, others)
        if rows > notes.shape[0] or columns > notes.shape[1]:
            need = f"{others + 1} people with {self._joints} joints need {rows} x {columns} bytes"
            raise ValueError(f"{need} of annotations, but the record is {notes.shape[0]} x {notes.shape[1]}")
        centre, scale = _floats(notes, 3, 2), float(_floats(notes, 4, 1)[0])
        if not (np.isfinite(centre).all() and 0 < scale < 1e30):
            raise ValueError(f"its person has the centre {centre.tolist()} and the scale {scale:g}")
        people = (
            _floats(notes, [5, 6, 7, *range(9 + others, rows)], self._joints)
            .reshape(-1, 3, self._joints)
            .swapaxes(1, 2)
        )
        codes = people[..., 2]
        if not np.isfinite(people).all() or (codes != codes.round().clip(0, 3)).any():
            raise ValueError(f"its joints are not finite, or their codes not 0 to 3; are there {self._joints} joints?")
        codes[...] = _VISIBILITY[codes.astype(np.int64)]
        codes[1:] = codes[1:].clip(0)
        people[..., :2] -= self._first_pixel
        return _Record(planes[:, :height, :width], centre - self._first_pixel, scale, people)
