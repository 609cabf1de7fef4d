"""`pf.register`, and transforms that have no translation."""

import numpy as np
import pytest
import torch
from for_torch.data_sets import Blur, TwoCrops
from helpers import assert_same, epoch_bytes, photo_like
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import pixfeed as pf


class Invert:
    def __call__(self, image):
        return ImageOps.invert(image)


class Expects:
    def __init__(self, kind):
        self.kind = kind

    def __call__(self, image):
        assert type(image) is self.kind
        return image


def test_a_registered_class_is_fused_unless_a_subclass_changes_what_it_does():
    class Dim:
        def __init__(self, bits):
            self.bits = bits

        def __call__(self, image):
            return image + 1

    class Named(Dim):
        def __init__(self):
            super().__init__(2)

    class Other(Dim):
        def __call__(self, image):
            return image + 2

    def translate(dim):
        if dim.bits > 8:
            raise ValueError("too many bits")
        return [v1.RandomPosterize(dim.bits, 1)]

    pf.register(Dim, translate)
    assert pf.Pipeline([Dim(3), Named()]).steps == (pf.RandomPosterize(3, 1), pf.RandomPosterize(2, 1))
    loader = pf.Loader(pf.Arrays(np.zeros((1, 2, 2), np.uint8)), [Other(3), Dim(9)])
    assert loader.peek()["image"].max() == 3
    assert "Other is not fused: it overrides Dim.__call__" in loader.explain()
    assert "Dim is not fused: too many bits" in loader.explain()


def test_each_gets_the_form_that_it_would_have_had(folder):
    steps = [
        *(v1.Resize((8, 8)), Expects(Image.Image), np.array, Expects(np.ndarray), v1.ToTensor()),
        *(Expects(torch.Tensor), v2.ToImage(), Expects(tv_tensors.Image), v1.ToPILImage(), Expects(Image.Image)),
    ]
    assert pf.Loader(folder, steps, workers=0).peek()["image"].shape == (1, 3, 8, 8)
    assert pf.Pipeline([pf.CenterCrop(2), Expects(np.ndarray)])(np.zeros((4, 4, 3), np.uint8)).shape == (2, 2, 3)


def test_the_steps_after_one_are_translated_for_the_form_that_it_leaves(rng):
    def own_to_tensor(image):
        return torch.from_numpy(np.array(image)).permute(2, 0, 1)

    compose = v1.Compose([own_to_tensor, v1.Resize((7, 9), v1.InterpolationMode.NEAREST)])
    image = Image.fromarray(photo_like(rng, 30, 40))
    assert_same(pf.Pipeline(compose)(image), compose(image).permute(1, 2, 0).numpy())


@pytest.mark.parametrize(
    "around",
    [
        lambda invert: [pf.RandomCrop(20), invert, pf.RandomCrop(16)],
        lambda invert: [pf.RandomApply([pf.RandomHorizontalFlip(), invert, pf.RandomVerticalFlip()])],
        lambda invert: [pf.RandomChoice([pf.RandomSolarize(9), [pf.RandomApply([invert]), pf.RandomHorizontalFlip()]])],
        lambda invert: [pf.Views([pf.RandomCrop(9)], [pf.RandomCrop(20), pf.RandomApply([invert]), pf.RandomCrop(12)])],
        lambda invert: [pf.Views([pf.RandomCrop(9)], [invert]), pf.RandomApply([invert]), pf.RandomHorizontalFlip()],
        lambda invert: [pf.RandomApply([invert]), pf.Views([pf.RandomCrop(9)], [pf.RandomCrop(12)])],
        lambda invert: [pf.RandomApply([invert, pf.MixUp()]), pf.RandomApply([invert])],
    ],
)
def test_it_stands_anywhere_that_a_step_does(around, folder):
    def batches(invert):
        return list(pf.Loader(folder, [pf.Resize((24, 24)), around(invert)], batch_size=5, seed=0, workers=1))

    for ours, expected in zip(batches(Invert()), batches(pf.RandomInvert(1)), strict=True):
        assert ours.keys() == expected.keys()
        for name in expected:
            for one, other in zip(ours[name], expected[name], strict=True):
                assert np.array_equal(one, other)


def test_its_draws_are_seeded_for_the_sample(folder):
    steps = [pf.Resize((20, 20)), Blur(0.1, 3)]
    loader = pf.Loader(folder, steps, batch_size=5, seed=0, workers=2)
    first = epoch_bytes(loader)
    assert first == epoch_bytes(pf.Loader(folder, steps, batch_size=3, seed=0, workers=0))
    assert first != epoch_bytes(loader)
    pipeline = pf.Pipeline(steps)
    assert pipeline(loader.source.name(0), 0).transpose(2, 0, 1).tobytes() == first[0][1]


def test_the_last_may_give_anything(folder):
    crops = [pf.Resize((20, 20)), TwoCrops(v1.Compose([v1.RandomCrop(8), v1.ToTensor()]))]
    views = pf.Loader(folder, crops, batch_size=4, to="torch").peek()["image"]
    assert [view.shape for view in views] == [(4, 3, 8, 8)] * 2
    flat = [pf.Resize((4, 4)), v1.ToTensor(), torch.flatten]
    assert pf.Loader(folder, flat, batch_size=4).peek()["image"].shape == (4, 48)
    assert pf.Pipeline(flat)(Image.new("RGB", (9, 9))).shape == (48,)
    with pytest.raises(pf.SampleError, match="it gave a list, where the steps need an image"):
        pf.Loader(folder, [crops, pf.RandomHorizontalFlip()]).peek()


def test_targets_pass_one_that_leaves_pixels_in_place_and_are_never_left_behind(rng):
    sample = {"image": Image.fromarray(photo_like(rng, 20, 20)), "boxes": np.array([[1.0, 2, 6, 8]])}
    assert pf.Pipeline([Invert(), pf.RandomHorizontalFlip(1)])(sample)["boxes"].tolist() == [[14, 2, 19, 8]]
    with pytest.raises(pf.SampleError, match="mirror image, and not 'boxes'"):
        pf.Pipeline(ImageOps.mirror)(sample)
    with pytest.raises(pf.SampleError, match="ClampKeyPoints is not translated, so 'boxes' would not follow"):
        pf.Pipeline([Invert(), v2.ClampKeyPoints()])(sample)
