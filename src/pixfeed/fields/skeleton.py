"""Which keypoints trade places in a mirror, and which are joined by limbs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import one_of, several, whole

Pairs: TypeAlias = tuple[tuple[int, int], ...]

_LEFT = re.compile(r"left|(?<![a-z])l(?![a-z])")


def _pairs(name: str, pairs: Iterable[Any]) -> Pairs:
    ends = [
        [whole(f"a keypoint in {name}", end, 0) for end in several(f"each of {name}", pair, (2,))] for pair in pairs
    ]
    return tuple((one, other) for one, other in ends)


@dataclass(frozen=True)
class Skeleton:
    """`pairs` of keypoint numbers that a mirror swaps, `limbs` as (from, to), and the keypoints' `names`.

    `pairs=()` says that there are none, and None that they are unknown, so that mirroring is an error.

    >>> pf.Skeleton.from_names(["nose", "left_ear", "right_ear"], limbs=[(0, 1), (0, 2)]).pairs
    ((1, 2),)
    """

    pairs: Pairs | None = None
    limbs: Pairs = ()
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        pairs = None if self.pairs is None else _pairs("pairs", self.pairs)
        if pairs and len({end for pair in pairs for end in pair}) < 2 * len(pairs):
            raise ValueError(f"each keypoint may stand once in pairs, and one stands twice in {pairs}")
        for name, value in {"pairs": pairs, "limbs": _pairs("limbs", self.limbs), "names": tuple(self.names)}.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_names(cls, names: Sequence[str], limbs: Iterable[Sequence[int]] = ()) -> Self:
        """Pair the names that differ only in "left" and "right", or "l" and "r". If none do, the pairs are unknown."""
        numbers = {name.lower(): number for number, name in enumerate(names)}
        mirrored = {
            _LEFT.sub(lambda side: "r" if side[0] == "l" else "right", name): n
            for name, n in numbers.items()
            if _LEFT.search(name)
        }
        pairs = sorted(
            (min(left, numbers[name]), max(left, numbers[name])) for name, left in mirrored.items() if name in numbers
        )
        return cls(tuple(pairs) or None, _pairs("limbs", limbs), tuple(names))

    def check_count(self, count: int) -> None:
        highest = max((end for pair in (*(self.pairs or ()), *self.limbs) for end in pair), default=-1)
        if highest >= count or len(self.names) not in (0, count):
            raise ValueError(
                f"its objects have {count} keypoints, but the skeleton has {len(self.names) or highest + 1}"
            )

    def mirror_order(self, count: int) -> NDArray[np.int64]:
        order = np.arange(count)
        for one, other in self.pairs or ():
            order[one], order[other] = other, one
        return order


def _built_in(names: str, limbs: str) -> Skeleton:
    return Skeleton.from_names(names.split(), [[int(end) for end in limb.split("-")] for limb in limbs.split()])


_ARMS = "right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist"
_LEGS = "right_hip right_knee right_ankle left_hip left_knee left_ankle"

COCO = _built_in(
    "nose " + " ".join(f"left_{part} right_{part}" for part in "eye ear shoulder elbow wrist hip knee ankle".split()),  # noqa: SIM905
    "15-13 13-11 16-14 14-12 11-12 5-11 6-12 5-6 5-7 6-8 7-9 8-10 1-2 0-1 0-2 1-3 2-4 3-5 4-6",
)
MPII = _built_in(
    "right_ankle right_knee right_hip left_hip left_knee left_ankle pelvis thorax upper_neck head_top "
    "right_wrist right_elbow right_shoulder left_shoulder left_elbow left_wrist",
    "0-1 1-2 2-6 3-6 3-4 4-5 6-7 7-8 8-9 8-12 12-11 11-10 8-13 13-14 14-15",
)
OPENPOSE = _built_in(
    f"nose neck {_ARMS} {_LEGS} right_eye left_eye right_ear left_ear",
    "1-8 8-9 9-10 1-11 11-12 12-13 1-2 2-3 3-4 2-16 1-5 5-6 6-7 5-17 1-0 0-14 0-15 14-16 15-17",
)
OPENPOSE_MPII = _built_in(
    f"head_top upper_neck {_ARMS} {_LEGS} torso", "0-1 1-2 2-3 3-4 1-5 5-6 6-7 1-14 14-8 8-9 9-10 14-11 11-12 12-13"
)
NAMED = {"coco": COCO, "mpii": MPII, "openpose": OPENPOSE, "openpose_mpii": OPENPOSE_MPII}
BY_COUNT = {len(skeleton.names): skeleton for skeleton in NAMED.values()}

_DRAWN_AS = {COCO.names: OPENPOSE, MPII.names: OPENPOSE_MPII}
_MIDPOINTS = {"neck": ("left_shoulder", "right_shoulder"), "torso": ("thorax", "pelvis")}


def drawn_as(skeleton: Skeleton, count: int) -> tuple[Skeleton, Pairs]:
    """The skeleton whose maps stand for this one, and the two keypoints of which each of its joints is the midpoint."""
    if skeleton.names not in _DRAWN_AS:
        return skeleton, tuple((number, number) for number in range(count))
    drawn, number_of = _DRAWN_AS[skeleton.names], skeleton.names.index
    ends = [_MIDPOINTS.get(name, (name, name)) for name in drawn.names]
    return drawn, tuple((number_of(one), number_of(other)) for one, other in ends)


def checked_skeleton(skeleton: Any) -> Skeleton | None:
    """From a Skeleton, a built-in one's name, a list of pairs, or the list of each keypoint's mirror image."""
    if skeleton is None or isinstance(skeleton, Skeleton):
        return skeleton
    if isinstance(skeleton, str):
        return NAMED[one_of("skeleton", skeleton.lower(), NAMED)]
    if not isinstance(skeleton, list | tuple | np.ndarray):
        raise TypeError(f"skeleton must be a pf.Skeleton, a name such as 'coco', or a list of pairs, not {skeleton!r}")
    values = list(skeleton)
    if not any(isinstance(value, Integral) for value in values):
        return Skeleton(_pairs("skeleton", values))
    if sorted(values) != list(range(len(values))) or any(values[values[n]] != n for n in range(len(values))):
        raise ValueError(f"skeleton must be a list of pairs, or give each keypoint's mirror image, not {skeleton!r}")
    return Skeleton(tuple((number, other) for number, other in enumerate(values) if number < other))
