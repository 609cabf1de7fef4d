"""Deep and multiband files, beside OpenCV or tifffile with Albumentations under DataLoader.

    python benchmarks/deep.py PHOTOS [JOB ...]

The files are made from the large PNGs in PHOTOS. Each side runs in a process of its own, with two threads or workers,
and keeps no pixels between passes. A rate is the median of the third to fifth passes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

THREADS = 2
MEAN = 2000.0
STD = 1000.0

# For each job: the number of files, their side, their bands, the crop's side, and how a TIFF is written.
JOBS = {
    "png-grey": (128, 1024, 1, 512, None),  # as X-rays come
    "png-colour": (128, 512, 3, 256, None),
    "chips-small": (2048, 64, 13, 56, {"planarconfig": "contig", "rowsperstrip": 4}),  # as EuroSAT comes
    "chips-large": (64, 512, 13, 256, {"planarconfig": "separate", "compression": "zlib", "tile": (512, 512)}),
}


def make(job, photos, folder):
    """Pieces of photos in 12 bits, with noise in the lowest."""
    import cv2
    import tifffile

    count, side, bands, _, tiff_options = JOBS[job]
    rng = np.random.default_rng(0)
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(photos.glob("*.png"))]
    for number in range(count):
        picture = pictures[number % len(pictures)]
        top, left = rng.integers(np.subtract(picture.shape[:2], side - 1))
        piece = picture[top : top + side, left : left + side, np.arange(bands) % 3]
        values = piece * np.uint16(16) + rng.integers(16, size=piece.shape, dtype=np.uint16)
        if tiff_options is None:
            cv2.imwrite(str(folder / f"{number}.png"), values)
        else:
            stored = np.moveaxis(values, -1, 0) if tiff_options["planarconfig"] == "separate" else values
            tifffile.imwrite(folder / f"{number}.tif", stored, photometric="minisblack", **tiff_options)


def pixfeed_loader(job, folder):
    import pixfeed as pf

    steps = [pf.RandomCrop(JOBS[job][3]), pf.RandomHorizontalFlip(), pf.RandomVerticalFlip(), pf.Normalize(MEAN, STD)]
    options = {"mode": "unchanged", "to": "torch", "cache": "index"}
    return pf.Loader(folder, steps, batch_size=32, shuffle=True, threads=THREADS, **options)


def peer_loader(job, folder):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2
    import tifffile
    import torch

    cv2.setNumThreads(0)
    _, _, bands, crop, tiff_options = JOBS[job]
    paths = sorted(folder.iterdir())
    steps = albumentations.Compose(
        [
            albumentations.RandomCrop(crop, crop),
            albumentations.HorizontalFlip(),
            albumentations.VerticalFlip(),
            albumentations.Normalize([MEAN] * bands, [STD] * bands, max_pixel_value=1),
            albumentations.ToTensorV2(),
        ]
    )

    def read(path):
        if tiff_options is None:
            return np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
        values = tifffile.imread(path, maxworkers=1)
        return np.moveaxis(values, 0, -1) if tiff_options["planarconfig"] == "separate" else values

    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            return steps(image=read(paths[index]))

    return torch.utils.data.DataLoader(Items(), 32, shuffle=True, num_workers=THREADS, persistent_workers=True)


def images_per_second(loader):
    rates = []
    for _ in range(5):
        start = time.perf_counter()
        count = sum(len(batch["image"]) for batch in loader)
        rates.append(count / (time.perf_counter() - start))
    return statistics.median(rates[2:])


SIDES = {"pixfeed": pixfeed_loader, "peer": peer_loader}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--side", choices=SIDES, help="time only this side, on files that are made already")
    arguments = parser.parse_args()
    if arguments.side:
        print(images_per_second(SIDES[arguments.side](arguments.jobs[0], arguments.photos)))
        return
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            make(job, arguments.photos, Path(folder))
            os.sync()
            command = [sys.executable, __file__, folder, job, "--side"]
            ours, peer = (float(subprocess.check_output([*command, side])) for side in SIDES)
        print(f"{job:12} pixfeed {ours:8,.0f}   peer {peer:8,.0f} images/s   {ours / peer:.2f}x", flush=True)


if __name__ == "__main__":
    main()
