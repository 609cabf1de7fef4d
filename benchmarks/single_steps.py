"""Every step alone through `Pipeline`, beside Albumentations and torchvision, on one thread.

Each library gets the image in its own form, always applies the step, and must deliver contiguous pixels.
Albumentations does not antialias, so where it is the peer of a step that shrinks, it does less.
"""

import os
import statistics
import time
import warnings

import numpy as np
from PIL import Image, ImageOps

SIDES = (32, 224, 1024)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def cases(side):
    """By name: the arguments of pixfeed's step, which torchvision's takes too, and Albumentations' step, if any."""
    import albumentations as A
    import cv2
    import torch

    part, more, inverts = side * 3 // 4, side * 5 // 4, [A.InvertImg(p=1)]
    return {
        "Resize": ((part,), A.Resize(part, part)),
        "CenterCrop": ((part,), A.CenterCrop(part, part)),
        "RandomCrop": ((part,), A.RandomCrop(part, part)),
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
        "RandomZoomOut": ((0, (1, 2), 1), None),
        "ScaleJitter": (((side, side), (0.5, 1.5)), A.RandomScale(0.5, p=1)),
        "Letterbox": (((part, more),), [A.LongestMaxSize(part), A.PadIfNeeded(part, more)]),
        "Normalize": ((MEAN, STD), A.Normalize(MEAN, STD)),
        "ToDtype": ((torch.float32, True), A.ToFloat()),
        "ColorJitter": ((0.4, 0.4, 0.4, 0.1), A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1)),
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
        "RandomErasing": ((1,), A.Erasing(p=1)),
        "Clahe": ((), A.CLAHE((4, 4), p=1)),
        "RandomApply": (None, A.Sequential(inverts, p=1)),
        "RandomChoice": (None, A.OneOf(inverts, p=1)),
        "RandAugment": ((), None),
        "TrivialAugmentWide": ((), None),
        "AutoAugment": ((), None),
    }


def _contenders(name, arguments, theirs, image):
    import albumentations as A
    import torch
    from torchvision.transforms import v2

    import pixfeed as pf

    def made(library):
        return getattr(library, name)(
            *([[library.RandomInvert(1)], *[1] * (name == "RandomApply")] if arguments is None else arguments)
        )

    def whole(out):
        return (
            torch.stack(out)
            if isinstance(out, tuple)
            else out
            if out.permute(1, 2, 0).is_contiguous()
            else out.contiguous()
        )

    pipeline, calls = pf.Pipeline(made(pf)), {}
    calls["pixfeed"] = lambda: pipeline(image)
    if theirs is not None:
        compose = A.Compose(theirs if isinstance(theirs, list) else [theirs])
        calls["Albumentations"] = lambda: np.ascontiguousarray(compose(image=image)["image"])
    if hasattr(v2, name):
        step = v2.Compose([v2.ToDtype(torch.float32, True), made(v2)]) if name == "Normalize" else made(v2)
        last = torch.from_numpy(image).permute(2, 0, 1)
        for form, tensor in {"planar": last.contiguous(), "channels-last": last}.items():
            calls[f"torchvision, {form}"] = lambda tensor=tensor: whole(step(tensor))
    return calls


def _microseconds(calls, seconds):
    """The median of rounds in which each takes its turn."""
    times = {who: [] for who in calls}
    for _ in range(6):
        for who, call in calls.items():
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds or count < 2:
                call()
                count += 1
            times[who].append(1e6 * elapsed / count)
    return {who: statistics.median(values[1:]) for who, values in times.items()}


def report(photo, names=None):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    warnings.simplefilter("ignore")
    import cv2
    import torch

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    images = {side: np.array(ImageOps.fit(Image.open(photo).convert("RGB"), (side, side))) for side in SIDES}
    print("Microseconds a call: pixfeed, then the faster of Albumentations (A) and torchvision (T).\n")
    print("| Step | " + " | ".join(f"{side} px | Peer" for side in SIDES) + " |\n|" + " --- |" * (1 + 2 * len(SIDES)))
    for name in names or cases(32):
        cells = []
        for side, image in images.items():
            times = _microseconds(_contenders(name, *cases(side)[name], image), 0.01 + side / 10_000)
            ours, peer = times.pop("pixfeed"), min(times, key=times.get)
            cells.append(f"{ours:,.0f} | {times[peer]:,.0f} {peer[0].upper()}{' (faster)' * (times[peer] < ours)}")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
