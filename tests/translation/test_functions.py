"""Plain functions: those that are translated must do what they do, and the others must be left as they are."""

import numpy as np
import pytest
import torch
from comparing import as_array, is_fused, picture, piped
from PIL import Image
from torchvision import transforms as v1

import pixfeed as pf

GAIN = 2
GAINS = [2]


def to_rgb(image, mode="RGB"):
    """As scripts have it."""
    if image.mode != mode:
        image = image.convert(mode)
    return image


def centre_in_place(x):
    x = x.float()
    x /= 255
    x.sub_(0.5)
    return x


def changes_an_alias(x):
    x.float().mul_(2)  # which is x itself only if that is float32
    return x


def hides_errors(x):
    try:
        return x.flip(2)
    except AttributeError:
        return x


def closure(gain):
    return lambda x: x * gain


FOR_PIL_IMAGES = [
    lambda x: x,
    lambda x: x.convert("RGB"),
    lambda x: x.copy().convert(mode="L"),
    lambda x: x.convert("L").convert("RGB"),
    lambda x: x if x.mode in ("L", "RGB") else x.convert("RGB"),
    to_rgb,
]
FOR_TENSORS = [
    lambda x: x,
    lambda x: x * 2 - 1,
    lambda x: (x - 0.5) / 0.25,
    lambda x: 255 - x,
    lambda x: -x + 300,
    lambda x: x.mul(255),
    lambda x: x.float().div(255).contiguous(),
    lambda x: x.repeat(3, 1, 1) if x.shape[0] == 1 else x,
    lambda x: 2.0 * (x.expand(3, -1, -1) if x.size(0) < 2 else x[:3]),
    lambda x: x[:3, :, :],
    lambda x: x[:1].repeat((3, 1, 1)),
    centre_in_place,
]
UNPROVABLE = [
    lambda x: x * GAIN,
    closure(2),
    lambda x, gains=GAINS: x * gains[0],
    lambda x: x + torch.rand(1),
    lambda x: x * x,
    lambda x: x / x.max(),
    lambda x: x if x.sum() > 0 else 1 - x,
    lambda x: x * 2 if x == 0 else x,
    lambda x: x * 2 if x else x,
    lambda x: x * 2 if x.shape[1] == 8 else x,
    lambda x: x * 2 if x.shape[0] == 1 else x,
    lambda x: x * 2 if x.shape[0] == 1 else x * 2.0,
    lambda x: x * 2 if "tensor" in f"{x}" else x,
    lambda x: x * 2 if x.__class__.__name__ == "Tensor" else x,
    lambda x: x.add(1, alpha=2),
    lambda x: x.repeat(1, 2, 1),
    lambda x: x[1:],
    lambda x: x[:, 2:],
    lambda x: x[0],
    lambda x: x / 0,
    lambda x: (x, x),
    lambda x: [view * 2 for view in x],
    changes_an_alias,
    hides_errors,
]


@pytest.mark.parametrize("function", FOR_PIL_IMAGES)
def test_a_function_of_a_pil_image_is_exact(function):
    assert is_fused(v1.Lambda(function))
    deep = Image.fromarray(np.arange(0, 600, 10, np.uint16).reshape(6, 10))
    floats = Image.fromarray(np.linspace(-9, 300, 60, dtype=np.float32).reshape(6, 10))
    for image in (*(picture(9, 21, mode) for mode in ("L", "LA", "RGB", "RGBA")), deep, floats):
        ours = piped(function, image)
        np.testing.assert_array_equal(ours.numpy(), as_array(function(image)), strict=True)


@pytest.mark.parametrize("function", FOR_TENSORS)
def test_a_function_of_a_tensor_gives_its_values_and_type(function):
    assert is_fused(function, form="tensor")
    for channels in (1, 3, 4):
        for tensor in (torch.rand(channels, 9, 21), torch.randint(256, (channels, 9, 21), dtype=torch.uint8)):
            torch.testing.assert_close(piped(function, tensor), function(tensor.clone()))


def test_channels_are_reversed_or_repeated_only_where_they_can_be():
    tensor = torch.rand(4, 9, 21)
    assert is_fused(lambda x: x[[2, 1, 0]], form="tensor")
    assert torch.equal(piped(lambda x: x[[2, 1, 0]], tensor), tensor[[2, 1, 0]])
    with pytest.raises(pf.SampleError, match="does not suit the image's 4"):
        pf.Pipeline(lambda x: x.repeat(3, 1, 1))(tensor)


@pytest.mark.parametrize("function", UNPROVABLE)
def test_what_cannot_be_proved_is_not_translated(function):
    assert not is_fused(function, form="tensor")


def test_a_translation_depends_on_the_form():
    assert not is_fused(lambda x: x * 2, form="pil")
    assert not is_fused(lambda x: x.convert("RGB"), form="tensor")
    assert not is_fused(lambda x: x.convert("HSV"), form="pil")
    assert not is_fused([v1.ToTensor(), lambda x: x.numpy(), lambda x: x * 2], form="pil")


def test_arithmetic_joins_the_conversion_of_its_neighbours():
    transform = v1.Compose([to_rgb, v1.ToTensor(), v1.Lambda(lambda x: x * 255), v1.Normalize([120] * 3, [60] * 3)])
    image = picture(9, 21)
    loader = pf.Loader(pf.Arrays([np.asarray(image)]), transform, to="torch", layout="NCHW")
    assert loader.explain().count("convert: ") == 1
    torch.testing.assert_close(loader.peek()["image"][0], transform(image))


def test_colour_steps_may_follow_arithmetic_that_stays_from_0_to_1():
    transform = v1.Compose([v1.ToTensor(), lambda x: 1 - x * 0.8, v1.ColorJitter(brightness=(1.5, 1.5))])
    torch.testing.assert_close(piped(transform, picture(9, 21)), transform(picture(9, 21)))


@pytest.mark.parametrize("choose", [v1.RandomApply, pf.RandomApply])
def test_arithmetic_may_apply_to_only_some_images(choose):
    pipeline = pf.Pipeline([v1.ToTensor(), choose([lambda x: x * 0 + 2], 0.5)], seed=0)
    assert {float(pipeline(Image.new("L", (2, 2)))[0, 0, 0]) for _ in range(30)} == {0, 2}
