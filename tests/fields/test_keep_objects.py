"""The limits of the primitive that drops objects."""

import numpy as np
import pytest
from own_primitives import Drawing

import pixfeed as pf
from pixfeed.plan.primitives import KeepObjects, Window


def kept(*primitives):
    boxes = np.float32([[0, 0, 8, 2], [0, 0, 2, 8], [0, 0, 16, 16]])
    sample = {"image": np.zeros((16, 16, 3), np.uint8), "boxes": boxes, "box_labels": np.arange(3)}
    return pf.Pipeline(Drawing(*primitives))(sample)["box_labels"].tolist()


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"least_width": 3}, [0, 2]),
        ({"least_height": 3}, [1, 2]),
        ({"least_size": 3, "least_width": 1}, [2]),
        ({"most_ratio": 4}, [0, 1, 2]),
        ({"most_ratio": 3.9}, [2]),
    ],
)
def test_boxes_are_judged_by_their_sides(limits, expected):
    assert kept(KeepObjects(**limits)) == expected


@pytest.mark.parametrize(("resets", "expected"), [(False, [0, 1]), (True, [0, 1, 2])])
def test_each_crop_can_be_judged_alone(resets, expected):
    keep = KeepObjects(least_visibility=0.6, resets_visibility=resets)
    assert kept(Window(0, 0, 16, 12), keep, Window(0, 0, 12, 12), keep) == expected
