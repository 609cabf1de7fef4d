"""Batches of text lines, resized to one height and padded, beside a data set in OpenCV under DataLoader.

    python benchmarks/text_lines.py [JOB ...]

The lines are drawn here, in grey on grainy paper. "words" are short JPEG crops, as in scene text; "lines" are JPEG
lines of up to 60 letters; and "scans" are taller PNG lines, as of handwriting. Both sides deliver normalised tensors
of one channel with each line's width and text, in the same batches of like width. The peer is tuned: it knows the
batches beforehand, decodes straight to grey, keeps bytes until it collates, and normalises each line into its place.
Each side runs in a process of its own, with two threads or workers. "cold" is pixfeed keeping no pixels between
passes, as when the data is far larger than memory.
"""

import argparse
import json
import os
import string
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from pairs import THREADS, measured
from PIL import Image, ImageDraw, ImageFont

BATCH = 64
HEIGHT = 32
# For each job: the number of lines, the range of their heights, the most letters, and the files' suffix.
JOBS = {
    "words": (4096, (28, 48), 12, "jpg"),
    "lines": (2048, (40, 72), 60, "jpg"),
    "scans": (1024, (64, 128), 40, "png"),
}
DRAWN = 256  # the other files repeat these


def drawn_line(rng, heights, most_letters):
    height = int(rng.integers(*heights))
    letters = rng.choice(list(string.ascii_lowercase + " " * 4), rng.integers(2, most_letters))
    text = "".join(letters).strip() or "a"
    font = ImageFont.load_default(0.75 * height)
    paper = rng.normal(rng.uniform(190, 240), 3, (height, int(font.getlength(text)) + 8))
    line = Image.fromarray(paper.clip(0, 255).astype(np.uint8))
    ImageDraw.Draw(line).text((4, 0), text, int(rng.integers(80)), font)
    return line, text


def make_files(job, folder):
    count, heights, most_letters, suffix = JOBS[job]
    rng = np.random.default_rng(0)
    lines = [drawn_line(rng, heights, most_letters) for _ in range(DRAWN)]
    paths = [folder / f"{number}.{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        if number < DRAWN:
            lines[number][0].save(path, quality=90)
        else:  # with more bytes at the end, so that no two files are the same
            path.write_bytes(paths[number % DRAWN].read_bytes() + b"%d" % number)
    listing = {"paths": list(map(str, paths)), "texts": [lines[number % DRAWN][1] for number in range(count)]}
    (folder / "lines.json").write_text(json.dumps(listing))
    with pixfeed_loader(folder) as loader:
        batches = [batch["index"].tolist() for batch in loader]
    (folder / "batches.json").write_text(json.dumps(batches))


def pixfeed_loader(folder, **options):
    import pixfeed as pf

    listing = json.loads((folder / "lines.json").read_text())
    return pf.Loader(
        pf.Files(listing["paths"], text=listing["texts"]),
        [pf.Resize((HEIGHT, None)), pf.ToDtype("float32", scale=True), pf.Normalize([0.5], [0.5])],
        batch_size=BATCH,
        shuffle=True,
        group_by="aspect",
        ragged="pad",
        mode="L",
        threads=THREADS,
        to="torch",
        **options,
    )


def peer_loader(folder):
    import cv2
    import torch

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    listing = json.loads((folder / "lines.json").read_text())

    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return len(listing["paths"])

        def __getitem__(self, index):
            line = cv2.imread(listing["paths"][index], cv2.IMREAD_GRAYSCALE)
            width = HEIGHT * line.shape[1] // line.shape[0]
            return cv2.resize(line, (width, HEIGHT), interpolation=cv2.INTER_AREA), listing["texts"][index]

    def collate(items):
        lines, texts = zip(*items, strict=True)
        widths = [line.shape[1] for line in lines]
        images = np.zeros((len(lines), 1, HEIGHT, max(widths)), np.float32)
        for image, line, width in zip(images, lines, widths, strict=True):
            np.subtract(line * np.float32(2 / 255), 1, out=image[0, :, :width])
        return {"image": torch.from_numpy(images), "width": widths, "text": texts}

    batches = json.loads((folder / "batches.json").read_text())
    return torch.utils.data.DataLoader(
        Items(), batch_sampler=batches, collate_fn=collate, num_workers=THREADS, persistent_workers=True
    )


SIDES = {"pixfeed": pixfeed_loader, "cold": partial(pixfeed_loader, cache="index"), "peer": peer_loader}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--side", choices=SIDES, help="time only this side, on the files in --folder")
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(measured(SIDES[arguments.side](arguments.folder))))
        return
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            make_files(job, Path(folder))
            os.sync()
            command = [sys.executable, __file__, "--folder", folder, "--side"]
            results = {side: json.loads(subprocess.check_output([*command, side])) for side in SIDES}
        peer_rate, peer_cost = results["peer"]
        for side, (rate, cost) in results.items():
            speed = f"{rate:7,.0f} lines/s  {rate / peer_rate:5.2f}x"
            print(f"{job:6}{side:8}{speed}   {1000 * cost:4.0f} µs of processor  {peer_cost / cost:5.2f}x")


if __name__ == "__main__":
    main()
