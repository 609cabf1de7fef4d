"""One call of `pf.Pipeline(compose)`, beside one of the Albumentations Compose itself. It takes under a minute.

    python benchmarks/compose_calls.py                  # the whole grid
    python benchmarks/compose_calls.py light 32 boxes   # only these Composes, sides and kinds of call

Each cell has Albumentations' microseconds, pixfeed's, and their ratio. They are processor times on one thread.
"""

import sys
import time
from itertools import count, cycle, islice

import albumentations as A
import cv2
import numpy as np
import torch
from PIL import Image

import pixfeed as pf

SIDES = (32, 224, 512, 1024)
KINDS = ("image", "mask", "boxes", "keypoints", "seeded", "sizes")
SECONDS = 0.04  # in a round
ROUNDS = 3
WARMING_CALLS = 80
OBJECTS = 6


def flip(side):
    return [A.HorizontalFlip()]


def light(side):
    return [A.HorizontalFlip(), A.Normalize(), A.ToTensorV2()]


def medium(side):
    crop = A.RandomResizedCrop((side * 7 // 8,) * 2, scale=(0.5, 1))
    return [crop, A.HorizontalFlip(), A.RandomBrightnessContrast(), A.Normalize(), A.ToTensorV2()]


def heavy(side):
    return [
        A.Resize(side, side),
        A.HorizontalFlip(),
        A.VerticalFlip(),
        A.RandomRotate90(p=0.5),
        A.Affine(scale=(0.9, 1.1), translate_percent=0.05, rotate=(-20, 20), p=0.7),
        A.OneOf([A.GridDistortion(), A.ElasticTransform()], p=0.3),
        A.OneOf([A.MotionBlur(), A.GaussianBlur(), A.GaussNoise()], p=0.4),
        A.HueSaturationValue(),
        A.RandomBrightnessContrast(),
        A.CoarseDropout(p=0.3),
        A.Normalize(),
        A.ToTensorV2(),
    ]


COMPOSES = {transforms.__name__: transforms for transforms in (flip, light, medium, heavy)}


def picture(side):
    coarse = np.random.default_rng(0).integers(0, 256, (side // 8, side // 8, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def samples(kind, side):
    """Keywords for calls, without end."""
    rng = np.random.default_rng(0)
    image = picture(side)
    if kind == "sizes":  # views of one block of memory, whose sizes do not come again for 256 calls
        block = picture(side + 8).ravel()
        sizes = [(side - 8 + number // 16, side - 8 + number % 16) for number in rng.permutation(256).tolist()]
        return cycle([{"image": block[: height * width * 3].reshape(height, width, 3)} for height, width in sizes])
    places = rng.uniform(0, side / 2, (OBJECTS, 2))
    targets = {
        "mask": {"mask": image[..., 0] // 64},
        "boxes": {"bboxes": np.hstack([places, places + side / 3]).tolist(), "labels": list(range(OBJECTS))},
        "keypoints": {"keypoints": (2 * places).tolist()},
    }
    return cycle([{"image": image, **targets.get(kind, {})}])


def microseconds(call, keywords):
    """The mean time of the calls in the quickest of a few rounds."""
    means = []
    for _ in range(ROUNDS):
        calls = 0
        start = time.thread_time()
        while (seconds := time.thread_time() - start) < SECONDS:
            for sample in islice(keywords, 16):
                call(**sample)
            calls += 16
        means.append(seconds / calls)
    return 1e6 * min(means)


def cell(name, side, kind):
    box_params = A.BboxParams("pascal_voc", ["labels"]) if kind == "boxes" else None
    point_params = A.KeypointParams("xy") if kind == "keypoints" else None
    compose = A.Compose(COMPOSES[name](side), box_params, point_params)
    pipeline = pf.Pipeline(compose)
    keywords = samples(kind, side)
    theirs = microseconds(compose, keywords)
    if kind == "seeded":
        keywords = (sample | {"seed": seed} for sample, seed in zip(keywords, count()))
    for sample in islice(keywords, WARMING_CALLS):
        pipeline(**sample)
    ours = microseconds(pipeline, keywords)
    return f"{theirs:6.0f} {ours:5.0f} {theirs / ours:4.1f}x"


def main(words):
    def chosen(choices):
        return [choice for choice in choices if str(choice) in words] or choices

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    print(" " * 11 + "".join(f"{kind:>20}" for kind in chosen(KINDS)))
    for name in chosen(list(COMPOSES)):
        for side in chosen(SIDES):
            cells = "".join(f"{cell(name, side, kind):>20}" for kind in chosen(KINDS))
            print(f"{name:6} {side:4}{cells}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
