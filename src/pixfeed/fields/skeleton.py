"""Skeletons, which say which keypoints trade places in a mirror and which are joined by limbs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import one_of, several, whole

Pairs: TypeAlias = tuple[tuple[int, int], ...]

_LEFT = re.compile(r"left|(?<![a-z])l(?![a-z])")  # the word, or an "l" with no letter on either side


def _checked_pairs(name: str, pairs: Iterable[Any]) -> Pairs:
    """Check that the argument `name` holds pairs of keypoint numbers."""
    checked = []
    for pair in pairs:
        ends = several(f"each of {name}", pair, (2,))
        one, other = [whole(f"a keypoint in {name}", end, least=0) for end in ends]
        checked.append((one, other))
    return tuple(checked)


def _name_on_the_right(name: str) -> str:
    """Return a lower-case name with "right" for "left", and "r" for "l"."""
    return _LEFT.sub(lambda side: "r" if side[0] == "l" else "right", name)


@dataclass(frozen=True)
class Skeleton:
    """Says which of an object's keypoints trade places in a mirror, and which are joined by limbs.

    Keypoints are numbered from 0, in the order of the field `keypoints`.

    Args:
        pairs: The pairs of keypoint numbers that a mirror swaps; each number may stand once. `()` says that there are
            none. None says that they are unknown, so that mirroring is an error.
        limbs: The (from, to) keypoint numbers of each limb, for pictures and pose maps.
        names: A name for each keypoint, or none at all.

    >>> sample = {"image": np.zeros((10, 10, 3), np.uint8), "keypoints": [[[1, 5, 2], [7, 5, 2]]]}
    >>> mirror = pf.Pipeline(pf.RandomHorizontalFlip(p=1), skeleton=pf.Skeleton(pairs=[(0, 1)]))
    >>> mirror(sample)["keypoints"].tolist()
    [[[3.0, 5.0, 2.0], [9.0, 5.0, 2.0]]]
    """

    pairs: Pairs | None = None
    limbs: Pairs = ()
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.pairs is not None:
            pairs = _checked_pairs("pairs", self.pairs)
            paired = [keypoint for pair in pairs for keypoint in pair]
            if len(set(paired)) < len(paired):
                raise ValueError(f"each keypoint may stand once in pairs, and one stands twice in {pairs}")
            object.__setattr__(self, "pairs", pairs)
        object.__setattr__(self, "limbs", _checked_pairs("limbs", self.limbs))
        object.__setattr__(self, "names", tuple(self.names))

    @classmethod
    def from_names(cls, names: Sequence[str], limbs: Iterable[Sequence[int]] = ()) -> Self:
        """Make a skeleton that pairs the names which differ only in "left" and "right", or in "l" and "r".

        If no names do, its pairs are unknown.

        Args:
            names: A name for each keypoint, in order. Case is ignored in pairing them.
            limbs: The (from, to) keypoint numbers of each limb.

        >>> pf.Skeleton.from_names(["nose", "left_ear", "right_ear"], limbs=[(0, 1), (0, 2)]).pairs
        ((1, 2),)
        """
        numbers = {name.lower(): number for number, name in enumerate(names)}
        lefts_by_partner = {_name_on_the_right(name): number for name, number in numbers.items() if _LEFT.search(name)}
        pairs = []
        for partner, left in lefts_by_partner.items():
            if partner in numbers:
                right = numbers[partner]
                pairs.append((min(left, right), max(left, right)))
        return cls(tuple(sorted(pairs)) or None, _checked_pairs("limbs", limbs), tuple(names))

    def check_count(self, count: int) -> None:
        # Raises ValueError unless the skeleton suits objects with `count` keypoints.
        links = (*(self.pairs or ()), *self.limbs)
        highest = max(map(max, links), default=-1)
        if highest >= count or len(self.names) not in (0, count):
            expected = len(self.names) or highest + 1
            raise ValueError(f"its objects have {count} keypoints, but the skeleton has {expected}")

    def mirror_order(self, count: int) -> NDArray[np.int64]:
        # For each of `count` keypoints, the number of the one that takes its place in a mirror.
        order = np.arange(count)
        for one, other in self.pairs or ():
            order[one] = other
            order[other] = one
        return order


def _built_in(names: str, limbs: str) -> Skeleton:
    """Make a skeleton from names, and from limbs written as "from-to". Spaces separate the items of both."""
    limb_ends = [list(map(int, limb.split("-"))) for limb in limbs.split()]
    return Skeleton.from_names(names.split(), limb_ends)


_ARMS = "right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist"
_LEGS = "right_hip right_knee right_ankle left_hip left_knee left_ankle"

COCO = _built_in(
    names="nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow "
    "left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle",
    limbs="15-13 13-11 16-14 14-12 11-12 5-11 6-12 5-6 5-7 6-8 7-9 8-10 1-2 0-1 0-2 1-3 2-4 3-5 4-6",
)
MPII = _built_in(
    names="right_ankle right_knee right_hip left_hip left_knee left_ankle pelvis thorax upper_neck head_top "
    "right_wrist right_elbow right_shoulder left_shoulder left_elbow left_wrist",
    limbs="0-1 1-2 2-6 3-6 3-4 4-5 6-7 7-8 8-9 8-12 12-11 11-10 8-13 13-14 14-15",
)
OPENPOSE = _built_in(
    names=f"nose neck {_ARMS} {_LEGS} right_eye left_eye right_ear left_ear",
    limbs="1-8 8-9 9-10 1-11 11-12 12-13 1-2 2-3 3-4 2-16 1-5 5-6 6-7 5-17 1-0 0-14 0-15 14-16 15-17",
)
OPENPOSE_MPII = _built_in(
    names=f"head_top upper_neck {_ARMS} {_LEGS} torso",
    limbs="0-1 1-2 2-3 3-4 1-5 5-6 6-7 1-14 14-8 8-9 9-10 14-11 11-12 12-13",
)
NAMED = {"coco": COCO, "mpii": MPII, "openpose": OPENPOSE, "openpose_mpii": OPENPOSE_MPII}
BY_COUNT = {len(skeleton.names): skeleton for skeleton in NAMED.values()}  # by the number of keypoints

# OpenPose draws its maps for joints of its own. Those that a data set lacks lie midway between two that it has.
_DRAWN_AS = {COCO.names: OPENPOSE, MPII.names: OPENPOSE_MPII}
_MIDPOINTS = {"neck": ("left_shoulder", "right_shoulder"), "torso": ("thorax", "pelvis")}


def drawn_as(skeleton: Skeleton, count: int) -> tuple[Skeleton, Pairs]:
    """Return the skeleton in which pose maps are drawn for objects with this one, and how to find its joints.

    Each joint is the midpoint of a pair of the object's `count` keypoints. Most pairs are one keypoint twice.
    """
    if skeleton.names not in _DRAWN_AS:
        return skeleton, tuple((number, number) for number in range(count))
    drawn = _DRAWN_AS[skeleton.names]
    pairs = []
    for name in drawn.names:
        one, other = _MIDPOINTS.get(name, (name, name))
        pairs.append((skeleton.names.index(one), skeleton.names.index(other)))
    return drawn, tuple(pairs)


def completed_skeleton(skeleton: Skeleton, count: int) -> Skeleton:
    """Return a skeleton as it is, or if it has no names or limbs, with those of the built-in one of `count` joints."""
    if skeleton.names or skeleton.limbs or count not in BY_COUNT:
        return skeleton
    return BY_COUNT[count] if skeleton.pairs is None else replace(BY_COUNT[count], pairs=skeleton.pairs)


def lower_body_of(count: int) -> tuple[int, ...]:
    """Return the joints from the hips down, in the built-in skeleton of `count` joints if there is one."""
    names = BY_COUNT[count].names if count in BY_COUNT else ()
    return tuple(number for number, name in enumerate(names) if name.endswith(("pelvis", "hip", "knee", "ankle")))


def checked_skeleton(skeleton: Any) -> Skeleton | None:
    """Check the argument `skeleton`.

    It is a Skeleton, a built-in one's name, a list of pairs, the list of each keypoint's mirror image, or None.
    """
    if skeleton is None or isinstance(skeleton, Skeleton):
        return skeleton
    if isinstance(skeleton, str):
        return NAMED[one_of("skeleton", skeleton.lower(), NAMED)]
    if not isinstance(skeleton, list | tuple | np.ndarray):
        raise TypeError(f"skeleton must be a pf.Skeleton, a name such as 'coco', or a list of pairs, not {skeleton!r}")
    items = list(skeleton)
    if not any(isinstance(item, Integral) for item in items):
        return Skeleton(_checked_pairs("skeleton", items))
    if not _is_mirror_order(items):
        raise ValueError(f"skeleton must be a list of pairs, or give each keypoint's mirror image, not {skeleton!r}")
    return Skeleton(tuple((number, partner) for number, partner in enumerate(items) if number < partner))


def _is_mirror_order(partners: list[Any]) -> bool:
    """Tell whether a list holds each keypoint's number once, and mirroring twice by it changes nothing."""
    if sorted(partners) != list(range(len(partners))):
        return False
    return all(partners[partner] == number for number, partner in enumerate(partners))
