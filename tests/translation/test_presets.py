"""Transforms of an image and its target, in the manner of torchvision's reference scripts."""

import random
from collections import defaultdict

import numpy as np
import pytest
import torch
from helpers import JPEG, assert_same, assert_same_distribution, photo_like, write
from made_coco import write_coco
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

import pixfeed as pf
from pixfeed.steps.barriers.base import barriers_in

IMAGE = Image.fromarray(photo_like(np.random.default_rng(0), 30, 44))
BOXES = torch.tensor([[2.0, 3, 20, 25], [15, 5, 40, 18], [36, 22, 43, 29]])
GREY = (123.0, 117.0, 104.0)


class Preset:
    def __init__(self, *transforms):
        self.transforms = v2.Compose(transforms)

    def __call__(self, img, target):
        return self.transforms(img, target)


class InTurn:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, image, target):
        for transform in self.transforms:
            image, target = transform(image, target)
        return image, target


class FixedSizeCrop(torch.nn.Module):
    def __init__(self, side, fill, along=1):
        super().__init__()
        self.crop_height = self.crop_width = side
        self.fill = fill
        self.padding_mode = "constant"
        self.along = along

    def forward(self, img, target=None):
        side = self.crop_height
        height, width = functional.get_size(img)
        share = torch.rand(1) * self.along
        top, left = (int(max(length - side, 0) * share) for length in (height, width))
        img = functional.pad(img, [0, 0, side, side], [int(value) for value in self.fill])
        corners = (target["boxes"] - torch.tensor([left, top] * 2)).clamp(0, side)
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(side, side))
        return functional.crop(img, top, left, side, side), target | {"boxes": boxes}


class PadIfSmaller(v2.Transform):
    def __init__(self, size, fill):
        super().__init__()
        self.size = size
        self.fill = fill

    def transform(self, inpt, params):
        lacking = [max(self.size - length, 0) for length in functional.get_size(inpt)]
        return functional.pad(inpt, [0, 0, *lacking[::-1]], self.fill.get(type(inpt), self.fill["others"]))


class RandomHorizontalFlip:
    """It draws from Python's generator, where torchvision's draws from torch's."""

    p = 0.5

    def __call__(self, image, target):
        if random.random() >= self.p:
            return image, target
        if not isinstance(target, dict):
            return functional.hflip(image), target and functional.hflip(target)
        target["boxes"][:, [0, 2]] = image.width - target["boxes"][:, [2, 0]]
        return functional.hflip(image), target


class RandomPhotometricDistort(torch.nn.Module):
    """As version 1 of the scripts has it, unless it never `shuffles` the channels."""

    def __init__(self, p=0.5, shuffles=True, **ranges):
        super().__init__()
        usual = {"brightness": (0.875, 1.125), "contrast": (0.5, 1.5), "saturation": (0.5, 1.5), "hue": (-0.05, 0.05)}
        for name, bounds in (usual | ranges).items():
            setattr(self, f"_{name}", v1.ColorJitter(**{name: bounds}))
        self.p = p
        self.shuffles = shuffles

    def forward(self, image, target=None):
        draws = torch.rand(7)
        order = (0, 2, 3, 4) if draws[1] < 0.5 else (0, 3, 4, 5)
        by_draw = {0: self._brightness, 2: self._contrast, 3: self._saturation, 4: self._hue, 5: self._contrast}
        image = v1.Compose([by_draw[number] for number in order if draws[number] < self.p])(image)
        if draws[6] < self.p and self.shuffles:
            image = functional.permute_channels(image, torch.randperm(3).tolist())
        return image, target


AUGMENTATIONS = {
    "hflip": [],
    "lsj": [v2.ScaleJitter((32, 32)), FixedSizeCrop(32, GREY)],
    "multiscale": [v2.RandomShortestSize((20, 24, 28), max_size=40)],
    "ssd": [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(fill=defaultdict(lambda: GREY, {tv_tensors.Mask: 0})),
        v2.RandomIoUCrop(),
    ],
    "ssd of version 1": [RandomPhotometricDistort(0.7, brightness=(0.3, 0.6))],
    "ssdlite": [v2.RandomIoUCrop()],
}


def detection_preset(name, backend="pil"):
    first = {"pil": [], "tensor": [v2.PILToTensor()], "tv_tensor": [v2.ToImage()]}[backend]
    ending = [v2.ToDtype(torch.float, scale=True), v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYXY)]
    middle = [*AUGMENTATIONS[name], v2.RandomHorizontalFlip(), *([] if first else [v2.ToImage()])]
    return Preset(*first, *middle, *ending, v2.SanitizeBoundingBoxes(), v2.ToPureTensor())


def target():
    return {"boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(30, 44)), "labels": torch.arange(3)}


@pytest.mark.parametrize("backend", ["pil", "tensor", "tv_tensor"])
@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_detection_presets_load_natively(name, backend, tmp_path):
    options = {"batch_size": 4, "fields": ("image", "target"), "to": "torch", "ragged": "list"}
    loader = pf.Loader(pf.Coco(*write_coco(tmp_path)), detection_preset(name, backend), **options)
    assert not barriers_in(loader.steps)
    for image, one in zip(*loader.peek(), strict=True):
        assert image.dtype == torch.float32
        assert one["masks"].shape == (len(one["boxes"]), *image.shape[1:])


@pytest.mark.parametrize("name", ["lsj", "ssd", "ssd of version 1"])
def test_detection_presets_draw_as_they_do_there(name):
    def facts(image, result):
        boxes = np.asarray(result["boxes"])
        return np.round([*image.shape[:2], image[-1].mean(), sum(result["labels"]), *boxes.sum(axis=0)], 2)

    preset = detection_preset(name)
    pipeline = pf.Pipeline(preset)
    ours = [facts(*pipeline((IMAGE, target()))) for _ in range(200)]
    pairs = (preset(IMAGE, target()) for _ in range(200))
    theirs = [facts(image.permute(1, 2, 0).numpy(), result) for image, result in pairs]
    for first, second in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert_same_distribution(first, second)


def test_a_segmentation_preset_gives_its_own_results():
    types = {torch.Tensor: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    padding = PadIfSmaller(40, {tv_tensors.Mask: 255, "others": 0})
    ending = [v2.PILToTensor(), v2.ToDtype(types, scale=True), v2.Normalize([0.5] * 3, [0.2] * 3), v2.ToPureTensor()]
    preset = Preset(v2.RandomResize(24, 25), padding, v2.RandomCrop(40), *ending)
    mask = tv_tensors.Mask(np.asarray(IMAGE)[..., 0] // 128)
    pipeline = pf.Pipeline(preset)
    assert not barriers_in(pipeline.steps)
    image, moved = pipeline((IMAGE, mask))
    expected_image, expected_mask = preset(IMAGE, mask)
    np.testing.assert_allclose(image, expected_image.permute(1, 2, 0), atol=1.01 / 255 / 0.2)
    assert_same(moved, expected_mask.numpy())


def test_a_name_alone_is_not_believed():
    at_the_corner = pf.Pipeline(FixedSizeCrop(24, GREY, along=0))
    assert barriers_in(at_the_corner.steps)
    image, result = at_the_corner((IMAGE, target()))
    assert_same(image, np.asarray(IMAGE)[:24, :24])
    assert result["boxes"].tolist() == [[2, 3, 20, 24], [15, 5, 24, 18]]
    assert result["labels"].tolist() == [0, 1]


def test_the_scripts_photometric_distortion_is_translated_only_if_it_is_the_same():
    [step] = pf.Pipeline(RandomPhotometricDistort(0.8, contrast=0.25, hue=(0, 0.2))).steps
    assert step == pf.RandomPhotometricDistort(contrast=(0.75, 1.25), hue=(0, 0.2), p=0.8)
    for edited in (RandomPhotometricDistort(shuffles=False), RandomPhotometricDistort(hue=0)):
        assert barriers_in(pf.Pipeline(edited).steps)


def test_only_a_holder_that_does_nothing_else_is_seen_through():
    class Sometimes(Preset):
        def __call__(self, img, target):
            return self.transforms(img, target) if random.random() < 0.99 else (img, target)

    class OnlyTheImage(Preset):
        def __call__(self, img, target):
            return self.transforms(img, target)[0], target

    flip = v2.RandomHorizontalFlip(1)
    assert pf.Pipeline(InTurn(Preset(flip), InTurn(flip))).steps == (pf.RandomHorizontalFlip(1),) * 2
    assert all(barriers_in(pf.Pipeline(holder(flip)).steps) for holder in (Sometimes, OnlyTheImage))


@pytest.mark.parametrize("workers", [0, 1])
def test_others_run_as_they_are_with_their_targets(workers):
    pixels = np.asarray(IMAGE)
    options = {"steps": InTurn(RandomHorizontalFlip()), "batch_size": 12, "layout": "NHWC", "workers": workers}
    boxed = pf.Loader([(IMAGE, {"boxes": BOXES, "labels": [4, 5, 6]})] * 12, **options).peek()
    is_flipped = (boxed["image"] != pixels).any(axis=(1, 2, 3))
    assert 0 < is_flipped.sum() < 12
    assert [boxes[0, 0] for boxes in boxed["boxes"]] == np.where(is_flipped, 24, 2).tolist()

    masked = pf.Loader([{"image": IMAGE, "mask": pixels[..., 0] // 64}] * 12, **options).peek()
    assert_same(masked["mask"], masked["image"][..., 0] // 64)
    assert pf.Pipeline(RandomHorizontalFlip())(IMAGE).shape == pixels.shape


class Turn(v2.Transform):
    def transform(self, inpt, params):
        return functional.rotate(inpt, 90, expand=True)


@pytest.mark.parametrize("image", [IMAGE, np.asarray(IMAGE)])
def test_a_v2_transform_with_no_translation_moves_its_targets(image):
    masks = np.moveaxis(np.asarray(IMAGE) // 200, 2, 0)
    result = pf.Pipeline(Turn())({"image": image, "boxes": BOXES, "instance_masks": masks, "box_labels": [1, 2, 3]})
    assert_same(result["image"], np.rot90(IMAGE))
    assert_same(result["instance_masks"], np.rot90(masks, axes=(1, 2)))
    np.testing.assert_allclose(result["boxes"][0], [3, 24, 25, 42], atol=1e-4)


def test_masks_that_are_drawn_from_outlines_follow_it_too(tmp_path):
    write(tmp_path, {"images/a.jpg": JPEG, "labels/a.txt": "0 0.1 0.1 0.6 0.2 0.3 0.9\n"})
    for source in (pf.Yolo(tmp_path), pf.Coco(*write_coco(tmp_path / "coco"))):
        [[plain]] = pf.Loader(source, fields=("instance_masks",)).peek()
        [[turned]] = pf.Loader(source, Turn(), fields=("instance_masks",), workers=0).peek()
        assert_same(turned, np.rot90(plain, axes=(1, 2)))


@pytest.mark.parametrize("field", [{"keypoints": np.ones((3, 1, 3))}, {"depth": np.zeros((30, 44))}])
def test_what_it_leaves_behind_is_refused(field):
    pipeline = pf.Pipeline(Turn(), field_kinds={"depth": "depth"})
    with pytest.raises(pf.SampleError, match=f"moves the pixels but not '{next(iter(field))}'"):
        pipeline({"image": IMAGE, "boxes": BOXES} | field)


def test_points_can_be_clamped():
    sample = {"image": IMAGE, "points": tv_tensors.KeyPoints([[3.0, 4], [40, 20]], canvas_size=(30, 44))}
    transform = v2.Compose([v2.CenterCrop(20), v2.ClampKeyPoints()])
    assert_same(pf.Pipeline(transform)(sample)["points"], transform(sample)["points"].numpy())


@pytest.mark.parametrize("box_format", ["XYWH", tv_tensors.BoundingBoxFormat.CXCYWH])
def test_boxes_come_out_in_the_format_that_a_transform_names(box_format):
    transform = v2.Compose([v2.ConvertBoundingBoxFormat(box_format), v2.SetClampingMode("hard"), v2.Pad(3)])
    expected = transform(IMAGE, target())[1]["boxes"].numpy()
    assert_same(pf.Pipeline(transform)((IMAGE, target()))[1]["boxes"], expected)
    assert_same(pf.Loader([(IMAGE, target())], transform).peek()["boxes"][0], expected)
    with pytest.raises(ValueError, match="leave out box_format"):
        pf.Loader([(IMAGE, target())], transform, box_format="cxcywhn")
