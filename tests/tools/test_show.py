"""`make_grid` against torchvision's, and the pictures that `show` makes."""

import itertools

import numpy as np
import pytest
import torch
import torchvision
from helpers import assert_same, photo_like
from PIL import Image

import pixfeed as pf


@pytest.mark.parametrize("shape", [(5, 3, 8, 6), (10, 1, 4, 4), (1, 3, 5, 5), (3, 5, 5), (5, 7)])
def test_make_grid_is_torchvisions(shape):
    torch.manual_seed(0)
    images = torch.randn(shape)
    scalings = (
        {},
        {"normalize": True},
        {"normalize": True, "scale_each": True},
        {"normalize": True, "value_range": (-1, 1)},
    )
    layouts = ({}, {"nrow": 3, "padding": 1, "pad_value": 0.5})
    for layout, scaling in itertools.product(layouts, scalings):
        expected = torchvision.utils.make_grid(images, **layout, **scaling)
        torch.testing.assert_close(pf.make_grid(images, **layout, **scaling), expected)
        np.testing.assert_allclose(pf.make_grid(images.numpy(), **layout, **scaling), expected, atol=1e-6)


def test_make_grid_takes_lists_and_groups(rng):
    images = rng.integers(0, 255, (2, 5, 3, 32, 32), np.uint8)
    assert pf.make_grid(images[0]).shape == (3, 36, 172)
    assert_same(pf.make_grid(images), pf.make_grid(list(images.reshape(10, 3, 32, 32))))
    assert_same(pf.make_grid(images)[:, 36:68, 36:68], images[1, 4])


@pytest.fixture
def source(rng):
    return pf.Arrays([photo_like(rng, 100, 100) // 2 + 40 for _ in range(6)], ["cat", "dog"] * 3)


@pytest.mark.parametrize(
    "options", [{}, {"layout": "NHWC"}, {"to": "torch"}, {"ragged": "list"}, {"fields": ("label", "image")}]
)
def test_show_undoes_normalising_exactly(source, options):
    expected = np.asarray(pf.show(pf.Loader(source, batch_size=6)))
    assert_same(expected[4:104, 4:104], source[0]["image"])
    loader = pf.Loader(source, pf.Normalize((0.1, 0.5, 0.7), (0.3, 0.2, 0.9)), batch_size=6, **options)
    assert_same(np.asarray(pf.show(loader)), expected)
    assert_same(np.asarray(pf.show(next(iter(loader)))), expected)


def test_show_writes_class_names(source):
    loader = pf.Loader(source, batch_size=6)
    picture = np.asarray(pf.show(loader))
    captions = [picture[104:122, 4 + 104 * n : 104 + 104 * n].tobytes() for n in range(3)]
    assert captions[0] == captions[2] != captions[1]
    assert np.asarray(pf.show(loader, classes=["x", "y"])).tobytes() != picture.tobytes()


@pytest.mark.parametrize(("label", "caption"), [("cat", "cat"), (np.nan, "nan"), (np.inf, "inf"), (0.5, "0.5")])
def test_a_label_that_is_no_class_number_is_written_as_it_is(label, caption):
    images = np.zeros((1, 3, 8, 8), np.uint8)
    named = pf.show((images, [0]), classes=[caption])
    assert_same(np.asarray(pf.show((images, [label]), classes=["dog"])), np.asarray(named))


def test_show_saves_displays_and_does_not_advance(source, tmp_path):
    loader = pf.Loader(source, pf.FiveCrop(20, flatten=False), batch_size=2, shuffle=True)
    state = loader.state_dict()
    picture = pf.show(loader, tmp_path / "batch.png", nrow=5)
    assert picture.size == (5 * 104 + 4, 2 * 122 + 4)
    assert_same(np.asarray(Image.open(tmp_path / "batch.png")), np.asarray(picture))
    assert picture._repr_png_().startswith(b"\x89PNG")
    assert loader.state_dict() == state


def test_show_stretches_images_from_elsewhere(rng):
    picture = np.asarray(pf.show(torch.from_numpy(rng.normal(0, 9, (1, 1, 96, 96)))))
    assert (picture.min(), picture.max()) == (0, 255)
    assert 20 < picture.std() < 60


@pytest.mark.parametrize(
    ("field", "row", "column"),
    [
        ({"boxes": [[20, 30, 60, 70]]}, 30, 40),
        ({"mask": np.pad(np.ones((10, 10), np.uint8), ((80, 10), (5, 85)))}, 85, 9),
        ({"instance_masks": np.pad(np.ones((1, 10, 10), bool), ((0, 0), (80, 10), (5, 85)))}, 85, 9),
        ({"keypoints": [[[70.5, 20.5, 2], [50, 50, 0]]]}, 20, 70),
    ],
)
def test_a_target_is_drawn_in_its_place(field, row, column):
    sample = pf.Pipeline()({"image": np.zeros((100, 100, 3), np.uint8), **field})
    loader = pf.Loader(pf.Arrays(**{name: [value] for name, value in sample.items()}), to="torch", layout="NHWC")
    for picture in map(np.asarray, (pf.show(sample), pf.show(loader))):
        assert picture[row, column].any()
        assert not picture[50, 50].any()


def test_pose_maps_are_drawn_over_rgb():
    keypoints = np.zeros((1, 1, 18, 3))
    keypoints[0, 0, [1, 8]] = (20, 20, 2), (84, 20, 2)
    source = pf.Arrays(np.full((1, 96, 96, 3), (0, 0, 90), np.uint8), keypoints=keypoints)
    loader = pf.Loader(source, pf.PoseTargets(rules="caffe"), fields=("image", "heatmaps", "pafs"))
    picture = np.asarray(pf.show(loader))
    assert picture[80, 80].tolist() == [0, 0, 90]  # still blue, though these rules make the batch BGR
    assert picture[20, 20].min() > 180  # a joint
    assert picture[20, 52, 0] > 100  # the limb between the two


def test_an_empty_batch_is_refused():
    with pytest.raises(ValueError, match="the batch is empty"):
        pf.show(np.zeros((0, 3, 8, 8)))
