"""Parse a record of the pose databases of Convolutional Pose Machines (CPM) and OpenPose.

A record is a Caffe Datum with four, five or six planes of bytes, which may be padded beyond the image's size:

    0, 1, 2     the image, as blue, green and red
    3           the annotations
    4           the miss mask: 0 where the loss is ignored
    5           the mask of all people

Each row of the fourth plane starts with a few values. They are little-endian 32-bit floats, except in rows 0 and 2.
With n other people beside the primary one, the rows are:

    0           the data set's name, as text that ends with a zero
    1           the image's height and width
    2           bytes, of which the second is n
    3           the primary person's centre: x and y
    4           their scale
    5, 6, 7     their joints: every x, every y, and every visibility code
    8 ...       n rows with the others' centres, and one row with their scales; these are not used
    9 + n ...   three rows of joints for each of the others

A record does not say how many joints a person has.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.archives.datum import parse_datum

_ANNOTATION_PLANE = 3
MASK_PLANES = {"mask": 4, "mask_all": 5}  # by the field that each becomes

_NAME_ROW = 0
_SIZE_ROW = 1
_COUNTS_ROW = 2
_CENTRE_ROW = 3
_SCALE_ROW = 4
_PRIMARY_JOINT_ROWS = (5, 6, 7)
_ROWS_PER_PERSON = 3  # of joints
_FEWEST_ROWS = 8  # which a record with no other people has
_FEWEST_COLUMNS = 16
_FLOAT_BYTES = 4
_LARGEST_SCALE = 1e30  # so that the person's height is finite as a float32

# pixfeed's visibility for each of the codes: hidden, visible, unlabelled, and not in this data set.
_VISIBILITY_BY_CODE = np.array([1, 2, 0, -1], np.float32)
_LAST_CODE = len(_VISIBILITY_BY_CODE) - 1


@dataclass(frozen=True)
class PoseRecord:
    """One sample. Its coordinates are the numbers of pixels, from 0."""

    planes: NDArray[np.uint8]  # a view of the record's, without the padding
    centre: NDArray[np.float32]  # the primary person's
    scale: float  # likewise
    people: NDArray[np.float32]  # (people, joints, 3), the primary one first


@dataclass(frozen=True)
class PoseFormat:
    """What all the records of a database have in common, and a record alone does not tell."""

    plane_count: int
    joint_count: int
    first_pixel: int  # the number that the annotations give to the first row and column: 0 or 1

    def parse(self, record: memoryview) -> PoseRecord:
        """Parse a record. Raises ValueError if it is damaged, or is not of this format."""
        planes, height, width = parse_pose_planes(record)
        if len(planes) != self.plane_count:
            raise ValueError(f"it has {len(planes)} planes, but the first record has {self.plane_count}")
        annotations = planes[_ANNOTATION_PLANE]
        joint_rows = self._find_joint_rows(annotations)
        centre = _read_floats(annotations, _CENTRE_ROW, 2)
        scale = float(_read_floats(annotations, _SCALE_ROW, 1)[0])
        if not (np.isfinite(centre).all() and 0 < scale < _LARGEST_SCALE):
            raise ValueError(f"its person has the centre {centre.tolist()} and the scale {scale:g}")
        people = self._read_people(annotations, joint_rows)
        return PoseRecord(planes[:, :height, :width], centre - self.first_pixel, scale, people)

    def _find_joint_rows(self, annotations: NDArray[np.uint8]) -> list[int]:
        """The rows with everyone's joints. Raises ValueError if the plane is too small to hold them."""
        other_count = int(annotations[_COUNTS_ROW, 1])
        first_row_of_others = _FEWEST_ROWS + other_count + 1
        rows_of_others = range(first_row_of_others, first_row_of_others + _ROWS_PER_PERSON * other_count)
        joint_rows = [*_PRIMARY_JOINT_ROWS, *rows_of_others]

        needed_rows = joint_rows[-1] + 1
        needed_columns = _FLOAT_BYTES * max(self.joint_count, other_count)
        rows, columns = annotations.shape
        if needed_rows > rows or needed_columns > columns:
            raise ValueError(
                f"{other_count + 1} people with {self.joint_count} joints need {needed_rows} x {needed_columns} bytes "
                f"of annotations, but the record is {rows} x {columns}"
            )
        return joint_rows

    def _read_people(self, annotations: NDArray[np.uint8], joint_rows: list[int]) -> NDArray[np.float32]:
        """Everyone's joints, as (people, joints, 3): x, y and pixfeed's visibility."""
        values = _read_floats(annotations, joint_rows, self.joint_count)
        people = values.reshape(-1, _ROWS_PER_PERSON, self.joint_count).swapaxes(1, 2)
        codes = people[..., 2]
        if not np.isfinite(people).all() or (codes != codes.round().clip(0, _LAST_CODE)).any():
            raise ValueError(
                f"its joints are not finite, or their codes not 0 to 3; are there {self.joint_count} joints?"
            )
        visibility = _VISIBILITY_BY_CODE[codes.astype(np.int64)]
        visibility[1:] = visibility[1:].clip(min=0)  # only the primary person tells which joints the data set lacks
        people[..., 2] = visibility
        people[..., :2] -= self.first_pixel
        return people


def parse_pose_planes(record: memoryview) -> tuple[NDArray[np.uint8], int, int]:
    """A pose record's padded planes, and its image's height and width. Raises ValueError for any other record."""
    planes = parse_datum(record).planes
    if planes is None or planes.dtype != np.uint8 or len(planes) not in (4, 5, 6):
        found = "an image file" if planes is None else f"{len(planes)} planes of {planes.dtype}"
        raise ValueError(
            f"it holds {found}, and a pose record has 4, 5 or 6 planes of bytes; pf.Lmdb reads other Datums"
        )
    _, rows, columns = planes.shape
    if rows < _FEWEST_ROWS or columns < _FEWEST_COLUMNS:
        raise ValueError(f"it is {rows} x {columns}, too small to hold a pose record's annotations")
    height, width = _read_floats(planes[_ANNOTATION_PLANE], _SIZE_ROW, 2).tolist()
    if not (0 < height <= rows and 0 < width <= columns and height.is_integer() and width.is_integer()):
        raise ValueError(f"its annotations say that the image is {height:g} x {width:g}, but it is {rows} x {columns}")
    return planes, int(height), int(width)


def data_set_name(planes: NDArray[np.uint8]) -> str:
    """The name that a record's planes give to their data set, such as "COCO" or "MPI"."""
    name, _, _ = planes[_ANNOTATION_PLANE, _NAME_ROW].tobytes().partition(b"\0")
    return str(name.decode("ascii", "replace"))


def _read_floats(annotations: NDArray[np.uint8], rows: int | list[int], count: int) -> NDArray[np.float32]:
    """A copy of the first `count` floats of a row, or of each of several."""
    return annotations[rows, : _FLOAT_BYTES * count].copy().view("<f4")
