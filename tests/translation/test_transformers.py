"""Hugging Face's image processors, on both their back ends, against their own `pixel_values`."""

import pickle

import numpy as np
import pytest
import torch
from helpers import encode, photo_like
from PIL import Image
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.steps.barriers.base import barriers_in

transformers = pytest.importorskip("transformers", minversion="5.4")

both_back_ends = pytest.mark.parametrize("suffix", ["", "Pil"], ids=["torchvision", "pil"])

FAMILIES = "Beit Bit Blip CLIP Chameleon ChineseCLIP ConvNext DeiT DINOv3ViT EfficientNet Levit Llava MobileNetV1"
FAMILIES += " MobileNetV2 MobileViT OwlViT PoolFormer Pvt Segformer Siglip ViT"
SIZES = [(61, 90), (203, 50), (35, 35), (24, 77)]
CROP = {"do_center_crop": True, "crop_size": {"height": 31, "width": 42}}
OPTIONS = [
    ("ViT", {"size": {"shortest_edge": 30, "longest_edge": 52}}),
    ("ViT", {"size": {"shortest_edge": 24, "longest_edge": 77}}),
    ("ViT", {"size": {"max_height": 40, "max_width": 57}}),
    ("ViT", {"do_resize": False, **CROP}),
    ("ViT", {"size": 20, "resample": Image.Resampling.NEAREST, "do_rescale": False}),
    ("ViT", {"size": 20, "resample": 1, "do_normalize": False}),
    ("ViT", {"size": 20, "do_normalize": False, "do_rescale": False}),
    ("CLIP", {"size": 27, "image_mean": 120.0, "image_std": 60.0, "rescale_factor": 1.0, **CROP}),
    ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
    ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 1.1}),
    ("PoolFormer", {"size": {"height": 40, "width": 40}, **CROP}),
    ("PoolFormer", {"size": {"height": 30, "width": 45}, **CROP}),
    ("EfficientNet", {"size": 50, "rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": False, **CROP}),
    ("Llava", {"size": 42, "do_pad": True, **CROP}),
    ("Segformer", {"size": 40, **CROP}),
    ("MobileViT", {"size": 45, "do_flip_channel_order": False, **CROP}),
]


def make(family, suffix="", **options):
    name = f"{family}ImageProcessor{suffix}"
    if name == "DINOv3ViTImageProcessorPil":
        pytest.skip("it has only one back end")
    return getattr(transformers, name)(**options)


def assert_gives_its_pixel_values(processor, image, given=None):
    expected = processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    out = pf.Pipeline(processor)(image if given is None else given)
    np.testing.assert_allclose(out, expected, atol=2e-4, rtol=1e-5, strict=True)  # a level is 4e-3 or more


def is_fused(steps):
    return not barriers_in(pf.Pipeline(steps).steps)


@both_back_ends
@pytest.mark.parametrize(("family", "options"), [(family, {}) for family in FAMILIES.split()] + OPTIONS, ids=str)
@pytest.mark.reference("PIL", "13.1")
def test_a_processor_is_fused_and_gives_its_own_pixels(family, options, suffix, rng):
    processor = make(family, suffix, **options)
    assert is_fused(processor)
    for size in SIZES if options else SIZES[:1]:
        pixels = photo_like(rng, *size)
        assert_gives_its_pixel_values(processor, Image.fromarray(pixels), encode(pixels, "PNG"))


@both_back_ends
@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "LA", "RGBA"])
def test_other_modes_are_converted_as_the_processor_does(mode, suffix, rng):
    image = Image.fromarray(photo_like(rng, 40, 50, 4)).convert(mode)
    assert_gives_its_pixel_values(make("CLIP", suffix, size=20, crop_size=20), image)


@both_back_ends
def test_a_processor_after_other_transforms(suffix, rng):
    image = Image.fromarray(photo_like(rng, 40, 50))
    before = v2.Compose([v2.RandomHorizontalFlip(1), v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)])
    processor = make("ViT", suffix, size=32, do_rescale=False)
    expected = processor(before(image), return_tensors="pt")["pixel_values"][0].permute(1, 2, 0)
    np.testing.assert_allclose(pf.Pipeline([before, processor])(image), expected, atol=1e-2)


def test_options_that_are_set_later_count(rng):
    processor = make("ViT")
    processor.size = {"height": 12, "width": 19}
    processor.image_std = [1, 2, 3]
    assert_gives_its_pixel_values(processor, Image.fromarray(photo_like(rng, 40, 50)))


def test_what_has_no_translation_still_gives_pixel_values(rng):
    class Squeezing(transformers.ConvNextImageProcessor):
        def resize(self, image, *arguments, **options):
            return image[..., ::2]

    class Smaller(transformers.ViTImageProcessor):
        size = 9

    image = Image.fromarray(photo_like(rng, 40, 50))
    padding = make("ViT", size=20, do_pad=True, pad_size={"height": 24, "width": 30})
    for processor in (Squeezing(), padding, make("GLPN"), make("Detr", "Pil", size={"height": 9, "width": 8})):
        assert not is_fused(processor)
        assert_gives_its_pixel_values(processor, image)
    assert is_fused(Smaller())
    assert_gives_its_pixel_values(Smaller(), image)
    assert "do_pad" in pickle.loads(pickle.dumps(pf.Pipeline(padding).steps))[0].reasons[0]


def test_floats_are_refused_where_the_processor_would_guess_their_scale():
    with pytest.raises(pf.SampleError, match="resizes only uint8"):
        pf.Pipeline(make("ViT", "Pil"))(np.zeros((4, 4, 3), np.float32))
