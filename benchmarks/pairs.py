"""Samples of several files, beside OpenCV with Albumentations under DataLoader.

    python benchmarks/pairs.py DATA [JOB ...]

DATA is the folder of real test data, which docs/contributing.md describes. Each side runs in a process of its own, with
two threads or workers, and keeps no pixels between passes. Figures are the medians of the third to fifth passes.
Processor time counts the workers too, and suffers less than the rate does from a busy machine.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

THREADS = 2
BATCH = 16
FRAMES = 8
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
COUNTS = {"change": 512, "rgbd": 256, "clips": 128}  # of samples


def make_change(data, folder):
    """Two aerial photos and a mask, as LEVIR-CD's 256-pixel PNGs."""
    for name, original in [("image", "A"), ("after", "B"), ("mask", "label")]:
        files = sorted((data / "formats/change" / original).iterdir())
        (folder / name).mkdir()
        for number in range(COUNTS["change"]):
            shutil.copy(files[number % len(files)], folder / f"{name}/{number}.png")


def make_rgbd(data, folder):
    """A 640 x 480 Kinect frame as a JPEG, with its depth as a 16-bit PNG, as NYU Depth usually comes."""
    [colour] = (data / "deep/kinect").glob("*.color.png")
    [depth] = (data / "deep/kinect").glob("*.depth.png")
    (folder / "image").mkdir()
    (folder / "depth").mkdir()
    for number in range(COUNTS["rgbd"]):
        Image.open(colour).save(folder / f"image/{number}.jpg", quality=95)
        shutil.copy(depth, folder / f"depth/{number}.png")


def make_clips(data, folder):
    """Pans across photos, as JPEG frames of 340 x 256."""
    rng = np.random.default_rng(0)
    photos = [Image.open(path).convert("RGB").reduce(2) for path in sorted((data / "large").glob("*.png"))]
    for number in range(COUNTS["clips"]):
        photo = photos[number % len(photos)]
        left, top = rng.integers([photo.width - 400, photo.height - 256]).tolist()
        (folder / str(number)).mkdir()
        for frame in range(FRAMES):
            box = (left + 4 * frame, top, left + 4 * frame + 340, top + 256)
            photo.crop(box).save(folder / f"{number}/{frame}.jpg", quality=90)


def pixfeed_loader(job, folder):
    import pixfeed as pf

    if job == "change":
        source = pf.Paired(folder / "image", after=folder / "after", mask=folder / "mask")
        steps = [pf.RandomCrop(224), pf.RandomHorizontalFlip(), pf.RandomVerticalFlip()]
    elif job == "rgbd":
        source = pf.Paired(folder / "image", depth=folder / "depth")
        steps = [pf.RandomResizedCrop(256, (0.3, 1)), pf.RandomHorizontalFlip()]
    else:
        source = pf.Clips(folder, FRAMES)
        steps = [pf.RandomResizedCrop(224, (0.3, 1)), pf.RandomHorizontalFlip()]
    steps.append(pf.Normalize(MEAN, STD))
    return pf.Loader(source, steps, batch_size=BATCH, shuffle=True, threads=THREADS, to="torch", cache="index")


def peer_loader(job, folder):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2
    import torch

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    if job == "change":
        moves = [albumentations.RandomCrop(224, 224), albumentations.HorizontalFlip(), albumentations.VerticalFlip()]
    else:
        side = 256 if job == "rgbd" else 224
        moves = [albumentations.RandomResizedCrop((side, side), (0.3, 1)), albumentations.HorizontalFlip()]
    steps = albumentations.Compose(
        [*moves, albumentations.Normalize(MEAN, STD), albumentations.ToTensorV2()],
        additional_targets={"after": "image", "depth": "mask"},
    )

    def read(name, flags=cv2.IMREAD_COLOR_RGB):
        return cv2.imread(str(folder / name), flags)

    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return COUNTS[job]

        def __getitem__(self, index):
            if job == "change":
                mask = read(f"mask/{index}.png", cv2.IMREAD_UNCHANGED)
                return steps(image=read(f"image/{index}.png"), after=read(f"after/{index}.png"), mask=mask)
            if job == "rgbd":
                return steps(image=read(f"image/{index}.jpg"), depth=read(f"depth/{index}.png", cv2.IMREAD_UNCHANGED))
            frames = np.stack([read(f"{index}/{frame}.jpg") for frame in range(FRAMES)])
            return {"image": steps(images=frames)["images"]}

    return torch.utils.data.DataLoader(Items(), BATCH, shuffle=True, num_workers=THREADS, persistent_workers=True)


def processor_seconds():
    """Of this process and its workers, so far."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def measured(loader):
    """Samples a second, and milliseconds of processor time for each."""
    rates = []
    costs = []
    for _ in range(5):
        start = time.perf_counter()
        used = processor_seconds()
        count = sum(len(batch["image"]) for batch in loader)
        rates.append(count / (time.perf_counter() - start))
        costs.append(1000 * (processor_seconds() - used) / count)
    return statistics.median(rates[2:]), statistics.median(costs[2:])


MAKERS = {"change": make_change, "rgbd": make_rgbd, "clips": make_clips}
SIDES = {"pixfeed": pixfeed_loader, "peer": peer_loader}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(MAKERS))
    parser.add_argument("--side", choices=SIDES, help="time only this side, on files that are made already")
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(measured(SIDES[arguments.side](arguments.jobs[0], arguments.data))))
        return
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            MAKERS[job](arguments.data, Path(folder))
            os.sync()
            command = [sys.executable, __file__, folder, job, "--side"]
            ours, peer = (json.loads(subprocess.check_output([*command, side])) for side in SIDES)
        rates = f"pixfeed {ours[0]:6,.0f}  peer {peer[0]:6,.0f} samples/s  {ours[0] / peer[0]:.2f}x"
        costs = f"{ours[1]:.2f} and {peer[1]:.2f} ms of processor  {peer[1] / ours[1]:.2f}x"
        print(f"{job:8}{rates};   {costs}", flush=True)


if __name__ == "__main__":
    main()
