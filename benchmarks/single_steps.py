"""Every step alone through `Pipeline`, beside Albumentations and torchvision, on one thread.

    python benchmarks/single_steps.py PHOTO
    python benchmarks/single_steps.py PHOTO --quick --steps Blur Rotate   # those whose names hold these words

Each library gets the image in its own form, always applies the step, and must deliver contiguous pixels.
Albumentations does not antialias, so where it is the peer of a torchvision step that shrinks, it does less.
A name that starts with `A.` is Albumentations' transform itself, which pixfeed translates. Times are the processor's.
"""

import argparse
import os
import statistics
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

SIDES = (32, 224, 1024)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ROUNDS = 6
QUICK_ROUNDS = 2
OUT_OF_THE_RACE = 2  # a peer that takes so many times as long as another is not timed again
WITH_MASKS = ("CropNonEmptyMaskIfExists",)


def _torchvision_steps(side):
    """By name: the arguments of pixfeed's step, which torchvision's takes too, and Albumentations' nearest, if any."""
    import albumentations as A
    import cv2
    import torch

    part = side * 3 // 4
    more = side * 5 // 4
    inverts = [A.InvertImg(p=1)]
    return {
        "Resize": ((part,), A.Resize(part, part)),
        "RandomResize": ((part, more), None),
        "RandomShortestSize": (([part, more],), None),
        "CenterCrop": ((part,), A.CenterCrop(part, part)),
        "RandomCrop": ((part,), A.RandomCrop(part, part)),
        "FixedSizeCrop": (((part, more),), A.RandomCrop(part, more, pad_if_needed=True)),
        "RandomResizedCrop": ((part,), A.RandomResizedCrop((part, part))),
        "Pad": ((4,), A.Pad(4)),
        "RandomHorizontalFlip": ((1,), A.HorizontalFlip(p=1)),
        "RandomVerticalFlip": ((1,), A.VerticalFlip(p=1)),
        "FiveCrop": ((part,), None),
        "TenCrop": ((part,), None),
        "RandomRotation": ((30,), A.Rotate(30, cv2.INTER_NEAREST, p=1)),
        "RandomAffine": (
            (30, (0.1, 0.1), (0.8, 1.2), 10, "bilinear"),
            A.Affine((0.8, 1.2), (-0.1, 0.1), None, (-30, 30), (-10, 10), p=1),
        ),
        "RandomPerspective": ((0.3, 1), A.Perspective(p=1)),
        "ElasticTransform": ((), A.ElasticTransform(25, 5, p=1)),
        "RandomZoomOut": ((0, (1, 2), 1), None),
        "ScaleJitter": (((side, side), (0.5, 1.5)), A.RandomScale(0.5, p=1)),
        "Letterbox": (((part, more),), [A.LongestMaxSize(part), A.PadIfNeeded(part, more)]),
        "AspectBuckets": (([(side, more)],), [A.SmallestMaxSize(more), A.CenterCrop(side, more)]),
        "Normalize": ((MEAN, STD), A.Normalize(MEAN, STD)),
        "ToDtype": ((torch.float32, True), A.ToFloat()),
        "ColorJitter": ((0.4, 0.4, 0.4, 0.1), A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1)),
        "RandomPhotometricDistort": ((), None),
        "RandomChannelPermutation": ((), A.ChannelShuffle(p=1)),
        "Grayscale": ((), A.ToGray(1, p=1)),
        "RandomGrayscale": ((1,), A.ToGray(p=1)),
        "RandomSolarize": ((128, 1), A.Solarize(p=1)),
        "RandomPosterize": ((4, 1), A.Posterize(4, p=1)),
        "RandomInvert": ((1,), A.InvertImg(p=1)),
        "RandomAutocontrast": ((1,), A.AutoContrast(method="pil", p=1)),
        "RandomEqualize": ((1,), A.Equalize(p=1)),
        "RandomAdjustSharpness": ((2, 1), A.Sharpen(p=1)),
        "GaussianBlur": ((9,), A.GaussianBlur((9, 9), (0.1, 2), p=1)),
        "GaussianNoise": ((), A.GaussNoise((0.1, 0.1), p=1)),
        "JPEG": ((75,), A.ImageCompression("jpeg", (75, 75), p=1)),
        "RandomErasing": ((1,), A.Erasing(p=1)),
        "Clahe": ((), A.CLAHE((4, 4), p=1)),
        "RandomApply": (None, A.Sequential(inverts, p=1)),
        "RandomChoice": (None, A.OneOf(inverts, p=1)),
        "RandomOrder": (None, A.RandomOrder(inverts, p=1)),
        "RandAugment": ((), None),
        "TrivialAugmentWide": ((), None),
        "AutoAugment": ((), None),
        "AugMix": ((), None),
    }


def _albumentations_steps(side):
    """By name, and perhaps a remark after a comma: the arguments that both libraries get."""
    part = side * 3 // 4
    more = side * 5 // 4
    skew = {"scale": (0.8, 1.2), "translate_percent": (-0.1, 0.1), "rotate": (-30, 30), "shear": (-10, 10)}
    return {
        "RandomScale": {"scale_limit": 0.3},
        "LongestMaxSize": {"max_size": part},
        "LongestMaxSize, area": {"max_size": part, "interpolation": 3},
        "SmallestMaxSize": {"max_size": more},
        "SmallestMaxSize, bicubic": {"max_size": more, "interpolation": 2},
        "PadIfNeeded": {"min_height": more, "min_width": more},
        "PadIfNeeded, reflected": {"min_height": more, "min_width": more, "border_mode": 4},
        "CropNonEmptyMaskIfExists": {"height": part, "width": part},
        "RandomRotate90": {},
        "Transpose": {},
        "D4": {},
        "Affine": skew,
        "Affine, reflected": skew | {"border_mode": 4},
        "ShiftScaleRotate": {},
        "Rotate": {},
        "SafeRotate": {},
        "Perspective": {},
        "GridDistortion": {},
        "OpticalDistortion": {},
        "RandomBrightnessContrast": {},
        "RandomGamma": {},
        "HueSaturationValue": {},
        "RGBShift": {},
        "ChannelShuffle": {},
        "Blur": {},
        "MedianBlur, 3": {"blur_limit": (3, 3)},
        "MedianBlur, 5": {"blur_limit": (5, 5)},
        "MedianBlur, 7": {"blur_limit": (7, 7)},
        "MotionBlur": {},
        "Sharpen": {},
        "ImageCompression": {"quality_range": (60, 100)},
        "CoarseDropout": {},
        "A.Resize": {"height": part, "width": part},
        "A.Resize, halving": {"height": side // 2, "width": side // 2},
        "A.Resize, to a fifth": {"height": side // 5, "width": side // 5},
        "A.Resize, nearest": {"height": part, "width": part, "interpolation": 0},
        "A.RandomResizedCrop": {"size": (part, part)},
        "A.ElasticTransform": {},
        "A.ColorJitter": {},
        "A.GaussianBlur": {},
        "A.GaussNoise": {},
        "A.ISONoise": {},
        "A.Emboss": {},
        "A.UnsharpMask": {},
        "A.Downscale": {},
        "A.RandomToneCurve": {},
        "A.ToSepia": {},
        "A.GridDropout": {},
        "A.PixelDropout": {},
    }


def _contiguous(out):
    import torch

    if isinstance(out, tuple):
        return torch.stack(out)
    return out if out.permute(1, 2, 0).is_contiguous() else out.contiguous()


def _by_albumentations(transforms, **sample):
    import albumentations as A

    compose = A.Compose(transforms if isinstance(transforms, list) else [transforms])
    return lambda: [np.ascontiguousarray(array) for array in compose(**sample).values()]


def _beside_torchvision(name, arguments, nearest, image):
    import torch
    from torchvision.transforms import v2

    import pixfeed as pf

    def made(library):
        if arguments is not None:
            return getattr(library, name)(*arguments)
        options = {"p": 1} if name == "RandomApply" else {}
        return getattr(library, name)([library.RandomInvert(1)], **options)

    calls = {"pixfeed": partial(pf.Pipeline(made(pf)), image)}
    if nearest is not None:
        calls["Albumentations"] = _by_albumentations(nearest, image=image)
    if hasattr(v2, name):
        step = v2.Compose([v2.ToDtype(torch.float32, True), made(v2)]) if name == "Normalize" else made(v2)
        last = torch.from_numpy(image).permute(2, 0, 1)
        for form, tensor in {"planar": last.contiguous(), "channels-last": last}.items():
            calls[f"torchvision, {form}"] = lambda tensor=tensor: _contiguous(step(tensor))
    return calls


def _beside_albumentations(label, arguments, image):
    import albumentations as A

    import pixfeed as pf

    name = label.removeprefix("A.").partition(",")[0]
    theirs = getattr(A, name)(**arguments, p=1)
    pipeline = pf.Pipeline(theirs if label.startswith("A.") else getattr(pf, name)(**arguments, p=1))
    if name in WITH_MASKS:
        sample = {"image": image, "mask": image[..., 0] // 128}
        return {"pixfeed": partial(pipeline, sample), "Albumentations": _by_albumentations(theirs, **sample)}
    return {"pixfeed": partial(pipeline, image), "Albumentations": _by_albumentations(theirs, image=image)}


def cases(image):
    """By name, a function that makes each library's call for a square image."""
    side = len(image)
    found = {name: partial(_beside_torchvision, name, *case, image) for name, case in _torchvision_steps(side).items()}
    for label, arguments in _albumentations_steps(side).items():
        found[label] = partial(_beside_albumentations, label, arguments, image)
    return found


def _one_round(call, seconds):
    """Microseconds a call."""
    count = 0
    start = time.process_time()
    end = time.perf_counter() + seconds
    while count == 0 or time.perf_counter() < end:
        call()
        count += 1
    return 1e6 * (time.process_time() - start) / count


def _microseconds(calls, rounds, seconds):
    """pixfeed's time, the fastest peer's, and its name. Each takes its turn in a round, and the first only warms up."""
    calls["pixfeed"]()  # which may compile
    first = {who: _one_round(call, seconds) for who, call in calls.items()}
    limit = OUT_OF_THE_RACE * min(taken for who, taken in first.items() if who != "pixfeed")
    times = {who: [] for who in calls if who == "pixfeed" or first[who] < limit}
    for _ in range(rounds):
        for who, values in times.items():
            values.append(_one_round(calls[who], seconds))
    medians = {who: statistics.median(values) for who, values in times.items()}
    ours = medians.pop("pixfeed")
    peer = min(medians, key=medians.get)
    return ours, medians[peer], peer


def report(photo, words=(), sides=SIDES, rounds=ROUNDS):
    """Print a table of the steps whose names hold any of the `words`, or of all."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    warnings.simplefilter("ignore")
    import cv2
    import torch

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    whole = Image.open(photo).convert("RGB")
    by_side = {side: cases(np.array(ImageOps.fit(whole, (side, side)))) for side in sides}
    print("Microseconds a call: pixfeed, then the faster of Albumentations (A) and torchvision (T).\n")
    print("| Step | " + " | ".join(f"{side} px | Peer" for side in sides) + " |\n|" + " --- |" * (1 + 2 * len(sides)))
    for name in by_side[sides[0]]:
        if words and not any(word in name for word in words):
            continue
        cells = []
        for side in sides:
            ours, theirs, peer = _microseconds(by_side[side][name](), rounds, seconds=0.008 + side / 30_000)
            cells.append(f"{ours:,.0f} | {theirs:,.0f} {peer[0].upper()}{' (faster)' * (theirs < ours)}")
        step, comma, remark = name.partition(",")
        print(f"| `{step}`{comma}{remark} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--steps", nargs="+", default=(), metavar="WORD", help="only steps whose names hold one")
    parser.add_argument("--sides", nargs="+", type=int, default=SIDES, help="of the square image, in pixels")
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_ROUNDS} rounds instead of {ROUNDS}")
    arguments = parser.parse_args()
    report(arguments.photo, arguments.steps, arguments.sides, QUICK_ROUNDS if arguments.quick else ROUNDS)


if __name__ == "__main__":
    main()
