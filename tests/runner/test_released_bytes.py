"""An explicit seed gives the bytes that version 0.1.0 gave. The digests are from that version: never rewrite them."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import photo_like
from made_coco import write_coco
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import pixfeed as pf

DIGESTS = Path(__file__).parent.with_name("released_digests.json")


def noisy(sample, rng):
    return sample | {"image": sample["image"] ^ rng.integers(0, 8, sample["image"].shape, np.uint8)}


def annotated(folder, scratch):
    rng = np.random.default_rng(2)
    corners = [rng.uniform(0, 20, (count, 2)) for count in rng.integers(0, 5, 12)]
    boxes = [np.hstack([own, own + rng.uniform(8, 20, own.shape)]) for own in corners]
    return pf.Arrays(
        [photo_like(rng, 44, 52) for _ in boxes],
        np.arange(12) % 3,
        mask=rng.integers(0, 6, (12, 44, 52), np.uint8),
        boxes=boxes,
        box_labels=[np.arange(len(own)) for own in boxes],
        instance_masks=[rng.integers(0, 2, (len(own), 44, 52), np.uint8) for own in boxes],
    )


def photos(folder, scratch):
    return pf.open(folder)


def with_bad_files(folder, scratch):
    paths = [photos(folder, scratch).name(index) for index in range(30)]
    paths[4] = paths[17] = paths[18] = scratch / "gone.jpg"
    return pf.Files(paths, np.arange(30))


def people(folder, scratch):
    return pf.CocoPose(*write_coco(scratch))


CROP = pf.RandomResizedCrop(24)
WARPS = [pf.RandomAffine(20, (0.1, 0.1), (0.6, 1.2), 8, "bilinear"), pf.RandomPerspective(), pf.RandomRotation(30)]
COLOURS = [pf.ColorJitter(0.4, 0.4, 0.4, 0.1), pf.RandomGrayscale(0.3), pf.GaussianBlur(5), pf.RandomErasing()]
DETECTION = [pf.RandomZoomOut(), pf.RandomIoUCrop(), pf.RandomHorizontalFlip(), pf.Letterbox(40)]
FILLS = {tv_tensors.Image: 9, tv_tensors.Mask: 200}
CASES = {
    "train": (photos, pf.recipes.imagenet_train(24), {}),
    "repeat": (photos, CROP, {"repeat": 3}),
    "weights": (photos, CROP, {"weights": "balanced"}),
    "sharded": (photos, CROP, {"rank": 1, "world_size": 3}),
    "replaced": (with_bad_files, CROP, {"on_error": "replace"}),
    "replaced after a map": (with_bad_files, [CROP, pf.Map(noisy)], {"on_error": "replace"}),
    "colours": (photos, [CROP, *COLOURS, pf.GaussianNoise(), pf.Clahe(p=0.5)], {}),
    "policies": (photos, [CROP, pf.RandomChoice([pf.RandAugment(), pf.AutoAugment(), pf.TrivialAugmentWide()])], {}),
    "views": (photos, pf.recipes.dino(24, 16, 2), {}),
    "crops": (photos, [pf.NRandomCrop(16, 3, 2), pf.RandomHorizontalFlip()], {"layout": "NHWC"}),
    "map": (photos, [CROP, pf.Map(noisy), pf.RandomCrop(20)], {}),
    "mixing": (photos, [CROP, pf.Normalize(0.5, 0.5), pf.RandomChoice([pf.MixUp(), pf.CutMix()])], {}),
    "warped targets": (annotated, [*WARPS, CROP], {}),
    "detection": (annotated, DETECTION, {}),
    "padded": (annotated, pf.ScaleJitter(40), {"ragged": "pad"}),
    "pose": (people, pf.recipes.openpose(64), {}),
    "v1": (photos, v1.Compose([v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor()]), {}),
    "v2": (
        annotated,
        v2.Compose(
            [
                v2.ToImage(),
                v2.RandomZoomOut(FILLS),
                v2.RandomApply([v2.SanitizeBoundingBoxes(), v2.ColorJitter(0.5)]),
                v2.SanitizeBoundingBoxes(),
                v2.RandomCrop(40),
                v2.ToDtype(torch.float32, scale=True),
            ]
        ),
        {"fields": ("image", "mask")},
    ),
}


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    else:
        for part in [value[name] for name in sorted(value)] if isinstance(value, dict) else value:
            yield from arrays_in(part)


def digest_of(name, folder, scratch):
    make, steps, options = CASES[name]
    loader = pf.Loader(make(folder, scratch), steps, batch_size=5, shuffle=True, seed=11, **options)
    digest = hashlib.sha256()
    for array in arrays_in([list(loader), list(loader)]):
        rounded = array.round(3) + 0.0 if array.dtype == np.float64 else array  # processors differ in the last bits
        digest.update(f"{array.dtype} {array.shape}".encode() + rounded.tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_the_released_bytes(name, folder, tmp_path):
    assert digest_of(name, folder, tmp_path) == json.loads(DIGESTS.read_text())[name]
