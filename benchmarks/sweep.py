"""Inputs and interfaces that nothing was tuned to, each beside its peers. Each runs in a process of its own.

No contender keeps pixels between passes.
"""

import subprocess
import sys
import tempfile
import time

import contenders
import numpy as np
from contenders import MEAN, STD
from PIL import Image
from scale import side_by_side

MEASURES = ("digit_arrays", "digit_files", "float_channels", "one_image", "item_source", "map_step", "commands")


def compared(contestants):
    rates = side_by_side(contestants, rounds=3)
    ours = rates.pop("pixfeed")
    return f"pixfeed {ours:,.0f}; " + "; ".join(f"{name} {own:,.0f} ({ours / own:.2f}x)" for name, own in rates.items())


def _loader(source, steps, batch, threads):
    import pixfeed as pf

    loader = pf.Loader(source, steps, batch_size=batch, shuffle=True, threads=threads, cache="index")
    return lambda: sum(len(batch["index"]) for batch in loader)


def _albumentations():
    import albumentations
    import cv2

    cv2.setNumThreads(0)
    return albumentations, cv2


def _digits(count):
    strokes = np.random.default_rng(0).integers(0, 2, (count, 7, 7), np.uint8)
    return np.stack([Image.fromarray(255 * one).resize((28, 28)) for one in strokes])


def digit_arrays(threads):
    from torchvision import transforms as v1

    import pixfeed as pf

    digits, (A, _), turn = _digits(8192), _albumentations(), {"translate": (0.1, 0.1), "scale": (0.9, 1.1)}
    old = v1.Compose([Image.fromarray, v1.RandomAffine(15, **turn), v1.ToTensor(), v1.Normalize(0.1, 0.3)])
    theirs = A.Compose(
        [A.Affine((0.9, 1.1), (-0.1, 0.1), rotate=(-15, 15), interpolation=0, p=1), A.Normalize(0.1, 0.3)]
    )
    ours = [pf.RandomAffine(15, **turn), pf.Normalize((0.1,), (0.3,))]
    return compared({
        "torchvision": contenders.data_loader(old, digits, 128, threads),
        "albumentations": contenders.data_loader(lambda x: theirs(image=x)["image"], digits, 128, threads),
        "pixfeed": _loader(pf.Arrays(digits), ours, 128, threads),
    })  # fmt: skip


def digit_files(threads):
    from torchvision import io

    import pixfeed as pf

    with tempfile.TemporaryDirectory() as root:
        paths, (_, cv2) = [f"{root}/{number}.png" for number in range(8192)], _albumentations()
        for digit, path in zip(_digits(len(paths)), paths, strict=True):
            Image.fromarray(digit).save(path)
        return compared({
            "torchvision": contenders.data_loader(lambda path: io.decode_image(path, "RGB") / 255, paths, 128, threads),
            "opencv": contenders.data_loader(lambda path: cv2.imread(path) * np.float32(1 / 255), paths, 128, threads),
            "pixfeed": _loader(pf.Files(paths), pf.ToDtype("float32", scale=True), 128, threads),
        })  # fmt: skip


def float_channels(threads):
    import torch
    from torchvision.transforms import v2

    import pixfeed as pf

    tiles, (A, _), half = np.random.default_rng(0).random((256, 256, 256, 6), np.float32), _albumentations(), (0.5,) * 6
    steps = [v2.RandomResizedCrop(192), v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(), v2.Normalize(half, half)]
    tensors, flips = v2.Compose(steps), [A.HorizontalFlip(), A.VerticalFlip()]
    theirs = A.Compose([A.RandomResizedCrop((192, 192)), *flips, A.Normalize(half, half, 1), A.ToTensorV2()])
    return compared({
        "torchvision": contenders.data_loader(tensors, torch.from_numpy(tiles).permute(0, 3, 1, 2), 16, threads),
        "albumentations": contenders.data_loader(lambda x: theirs(image=x)["image"], tiles, 16, threads),
        "pixfeed": _loader(pf.Arrays(tiles), tensors, 16, threads),
    })  # fmt: skip


def one_image(_):
    """Calls on one thread."""
    import torch
    from torchvision import io
    from torchvision.transforms import v2

    import pixfeed as pf

    torch.set_num_threads(1)
    paths, (A, cv2) = contenders.files()[:256], _albumentations()
    arrays, boxes = list(map(pf.decode, paths)), np.array([[10, 10, 90, 90], [40, 20, 160, 150]], np.float32)
    trimmed = [x[number // 16 :, number % 16 :].copy() for number, x in enumerate(arrays)]
    tensors = v2.Compose(
        [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
    )
    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Normalize(MEAN, STD)]
    theirs, ours = A.Compose(steps), pf.Pipeline(pf.recipes.imagenet_train())
    with_boxes = A.Compose(steps, A.BboxParams("pascal_voc", ["labels"]))
    jobs = {
        "decode": (paths, pf.decode, {"opencv": cv2.imread, "torchvision": io.decode_image}),
        "Pipeline(path)": (
            paths,
            ours,
            {
                "albumentations": lambda path: theirs(image=cv2.imread(path)),
                "torchvision": lambda path: tensors(io.decode_image(path, "RGB")),
            },
        ),
        "Pipeline(array)": (
            arrays,
            ours,
            {
                "albumentations": lambda x: theirs(image=x),
                "torchvision": lambda x: tensors(torch.from_numpy(x).permute(2, 0, 1)),
            },
        ),
        "Pipeline(array), sizes all differ": (trimmed, ours, {"albumentations": lambda x: theirs(image=x)}),
        "Pipeline(array, seed)": (arrays, lambda x: ours(x, id(x)), {"albumentations": lambda x: theirs(image=x)}),
        "Pipeline(mask, boxes)": (
            [{"image": x, "mask": x[..., 0].copy()} for x in arrays],
            lambda sample: ours(sample | {"boxes": boxes, "box_labels": [1, 2]}),
            {"albumentations": lambda sample: with_boxes(**sample, bboxes=boxes, labels=[1, 2])},
        ),
    }
    for name, (items, own, peers) in jobs.items():
        calls = {"pixfeed": own} | peers
        yield f"{name}: " + compared(
            {who: lambda f=f, items=items: sum(f(one) is not None for one in items) for who, f in calls.items()}
        )


def item_source(threads):
    """A torch data set that decodes its own files."""
    import torch
    from torchvision.transforms import v2

    def read(path):
        return Image.open(path).convert("RGB")

    ending = [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]
    steps = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *ending])
    return compared({
        "torchvision": contenders.data_loader(lambda path: steps(read(path)), contenders.files(), 64, threads),
        "pixfeed": _loader(contenders.Mapped(read, contenders.files()), steps, 64, threads),
    })  # fmt: skip


def map_step(threads):
    import pixfeed as pf

    (A, cv2), (*crop, normalize) = _albumentations(), pf.recipes.imagenet_train()
    own = A.Lambda(image=lambda image, **_: image // 2)
    theirs = A.Compose([A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), own, A.Normalize(MEAN, STD)])
    steps = [*crop, pf.Map(lambda sample, _: sample | {"image": sample["image"] // 2}), normalize]

    def sample(path):
        return theirs(image=cv2.imread(path))["image"]

    return compared({
        "albumentations": contenders.data_loader(sample, contenders.files(), 64, threads),
        "pixfeed": _loader("images", steps, 64, threads),
    })  # fmt: skip


def commands(threads):
    """Seconds from the shell, beside a script that only decodes the same files with Pillow on as many threads."""
    script = f"""
import glob, concurrent.futures as f, PIL.Image as i
list(f.ThreadPoolExecutor({threads}).map(lambda path: i.open(path).load() and 0, glob.glob("images/*/*")))"""
    with tempfile.TemporaryDirectory() as root:
        for name in ("Pillow", "check", "stats", "pack", "preview"):
            seconds = []
            for out in (f"{root}/{name}{number}" for number in range(3)):
                more = {"pack": [out], "preview": ["--out", f"{out}.png"]}.get(name, [])
                command, start = (
                    ["-c", script] if name == "Pillow" else ["-m", "pixfeed", name, "images", *more],
                    time.perf_counter(),
                )
                subprocess.run([sys.executable, *command], check=True, capture_output=True)
                seconds.append(time.perf_counter() - start)
            yield f"{name} {min(seconds):.2f} s"
