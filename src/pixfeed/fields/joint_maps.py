"""One person's heatmaps and weights, as a top-down pose model learns from them. `paint.py` describes the grid."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.errors import BadSample
from pixfeed.fields.follow import EMPTY
from pixfeed.fields.kind import Follower, Movement, by_sample
from pixfeed.fields.names import Fields
from pixfeed.fields.paint import draw_gaussian
from pixfeed.fields.pose_maps import check_cells, joint_count
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Doubles, Floats, Pointer, Struct, clear
from pixfeed.plan.requests import row_addresses
from pixfeed.support.columns import Ragged

_FLOAT = np.dtype(np.float32)
_SECONDS_PER_VALUE = 3e-10


class Person(Struct):
    """One output image's person, and where their heatmaps go."""

    joints: Doubles  # (joints, 3): x and y in cells, and the weight
    sigma: float  # in cells
    rows: int
    columns: int
    heatmaps: Floats


@routine
def _paint_people(people: Pointer[Person], count: int, joint_count: int) -> int:
    for number in range(count):
        person = people[number]
        cells = person.rows * person.columns
        for joint_number in range(joint_count):
            joint = person.joints + 3 * joint_number
            plane = person.heatmaps + joint_number * cells
            clear(plane, cells)
            if joint[2] > 0:
                draw_gaussian(plane, person.rows, person.columns, joint[0], joint[1], person.sigma, 0)
    return 0


class JointMaps(Follower):
    """Makes the fields "heatmaps" and "weights". `step` is the one that asks for them, in words."""

    def __init__(self, stride: int, sigma: float, step: str, movement: Movement) -> None:
        self._stride = stride
        self._plan = movement.plan
        self.has_work = "heatmaps" in movement.wanted
        check_cells(movement, stride, step)
        joints = _first_peoples_joints(movement, joint_count(movement, step))
        self._weights = (joints[..., 2] > 0).astype(_FLOAT)
        self._joints = np.dstack([joints[..., :2] / stride - 0.5, self._weights])

        self._people = np.zeros(len(joints), Person.dtype)
        self._people["joints"] = row_addresses(self._joints)
        self._people["sigma"] = sigma / stride

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        height, width, _ = common_size(self._plan, rows, batch_format)
        cells = (height // self._stride, width // self._stride)
        heatmaps = batch_format.empty((len(rows), self._joints.shape[1], *cells), _FLOAT)
        people = self._people[rows.start : rows.stop]
        people["rows"] = cells[0]
        people["columns"] = cells[1]
        people["heatmaps"] = row_addresses(heatmaps)
        return {"heatmaps": np.moveaxis(heatmaps, 1, 3) if batch_format.maps_last else heatmaps}

    def run(self, first: int, end: int) -> list[BadSample]:
        people = self._people[first * self._plan.copies : end * self._plan.copies]
        _paint_people(people, len(people), self._joints.shape[1])
        return []

    def costs(self) -> NDArray[np.float64]:
        cells = self._plan.height * self._plan.width / self._stride**2
        return by_sample(cells * self._joints.shape[1] * _SECONDS_PER_VALUE, self._plan)

    def collect(self, rows: range) -> Fields:
        return {"weights": self._weights[rows.start : rows.stop]}


def _first_peoples_joints(movement: Movement, count: int) -> NDArray[np.float64]:
    """The (rows, count, 3) keypoints of each row's first person. A row with nobody has only unlabelled ones."""
    objects = movement.objects
    assert objects is not None
    rows = range(len(movement.plan.rows))
    keypoints = objects.keypoints(movement.skeleton).reshape(-1, count, 3)
    people = Ragged(keypoints, objects.starts).where(objects.fates_of(rows) != EMPTY)  # a crop passes over those too
    has_person = people.counts > 0
    joints = np.zeros((len(rows), count, 3))
    joints[has_person] = people.values[people.starts[:-1][has_person]]
    return joints
