"""Top-down pose batches from COCO's files, beside a data set in OpenCV and NumPy under DataLoader.

    python benchmarks/topdown_pose.py DATA

DATA is the folder of real test data, which docs/contributing.md describes; its COCO images are copied to make 1,000
people or so. Both sides follow HRNet's recipe, and deliver normalised crops, heatmaps and weights as tensors. The peer
is tuned: it flips in its one warp, normalises the crop in place, and draws each Gaussian only in its window. Each side
runs in a process of its own, with two threads or workers, and keeps no pixels between passes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pairs import MEAN, STD, THREADS, measured

COPIES = 40
BATCH = 32
HEIGHT = 256
WIDTH = 192
STRIDE = 4
SIGMA = 2  # in cells
REACH = 3 * SIGMA
MIRRORED = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
FIRST_LOWER_JOINT = 11


def make_files(data, folder):
    coco = json.loads((data / "coco/annotations/person_keypoints_val2017.json").read_text())
    (folder / "images").mkdir()
    images = []
    people = []
    for image in coco["images"] * COPIES:
        number = len(images)
        content = (data / "coco/val2017" / image["file_name"]).read_bytes()
        (folder / f"images/{number}.jpg").write_bytes(content + b"%d" % number)  # so that no two files are the same
        images.append(image | {"id": number, "file_name": f"{number}.jpg"})
        for person in coco["annotations"]:
            if person["image_id"] == image["id"]:
                people.append(person | {"id": len(people), "image_id": number})
    (folder / "people.json").write_text(json.dumps(coco | {"images": images, "annotations": people}))


def pixfeed_loader(folder):
    import pixfeed as pf

    source = pf.CocoPose(folder / "images", folder / "people.json")
    steps = pf.recipes.topdown_pose((HEIGHT, WIDTH))
    return pf.Loader(source, steps, batch_size=BATCH, shuffle=True, threads=THREADS, to="torch", cache="index")


def drawn_crop(rng, box, joints):
    """The centre of a crop, the factor by which it enlarges, and its turn in degrees."""
    centre = box[:2] + box[2:] / 2
    sides = box[2:] * 1.25
    if np.count_nonzero(joints[:, 2]) > 8 and rng.random() < 0.3:
        upper, lower = (half[half[:, 2] > 0, :2] for half in np.split(joints, [FIRST_LOWER_JOINT]))
        half = upper if (rng.random() < 0.7 and len(upper) > 2) or len(lower) <= 2 else lower
        centre = half.mean(axis=0)
        sides = np.maximum(np.ptp(half, axis=0), 1) * 1.5
    zoom = min(WIDTH / sides[0], HEIGHT / sides[1]) / min(max(rng.normal(1, 0.35), 0.65), 1.35)
    degrees = min(max(rng.normal(0, 45), -90), 90) if rng.random() < 0.6 else 0
    return centre, zoom, degrees


def drawn_heatmaps(places, weights):
    heatmaps = np.zeros((len(places), HEIGHT // STRIDE, WIDTH // STRIDE), np.float32)
    cells = (places + 0.5) / STRIDE - 0.5
    across = np.exp(-((np.arange(WIDTH // STRIDE) - cells[:, :1]) ** 2) / (2 * SIGMA**2))
    down = np.exp(-((np.arange(HEIGHT // STRIDE) - cells[:, 1:]) ** 2) / (2 * SIGMA**2))
    for joint in np.flatnonzero(weights).tolist():
        columns, rows = (slice(max(round(at) - REACH, 0), round(at) + REACH + 1) for at in cells[joint].tolist())
        heatmaps[joint, rows, columns] = down[joint, rows, None] * across[joint, columns]
    return heatmaps


def peer_loader(folder):
    import cv2
    import torch

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    people = [one for one in json.loads((folder / "people.json").read_text())["annotations"] if any(one["keypoints"])]
    paths = [str(folder / f"images/{one['image_id']}.jpg") for one in people]
    boxes = np.array([one["bbox"] for one in people])
    all_joints = np.array([one["keypoints"] for one in people], np.float64).reshape(-1, 17, 3)
    gain = np.float32(1 / (255 * np.array(STD)))[:, None, None]
    bias = np.float32(-np.divide(MEAN, STD))[:, None, None]

    class Items(torch.utils.data.Dataset):
        rng = None

        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            self.rng = self.rng or np.random.default_rng()  # in the worker, so that each has its own
            joints = all_joints[index]
            centre, zoom, degrees = drawn_crop(self.rng, boxes[index], joints)
            matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
            matrix[:, 2] += (WIDTH / 2 - centre[0], HEIGHT / 2 - centre[1])
            if self.rng.random() < 0.5:
                matrix[0] = (0, 0, WIDTH - 1) - matrix[0]
                joints = joints[MIRRORED]

            crop = cv2.warpAffine(cv2.imread(paths[index], cv2.IMREAD_COLOR_RGB), matrix, (WIDTH, HEIGHT))
            image = np.array(cv2.split(crop), np.float32)
            image *= gain
            image += bias

            places = joints[:, :2] @ matrix[:, :2].T + matrix[:, 2]
            is_inside = ((places >= 0) & (places < (WIDTH, HEIGHT))).all(axis=1)
            weights = np.float32(is_inside & (joints[:, 2] > 0))
            heatmaps = drawn_heatmaps(places, weights)
            return {"image": image, "heatmaps": heatmaps, "weights": weights, "transform": matrix}

    return torch.utils.data.DataLoader(Items(), BATCH, shuffle=True, num_workers=THREADS, persistent_workers=True)


SIDES = {"pixfeed": pixfeed_loader, "peer": peer_loader}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--side", choices=SIDES, help="time only this side, on files that are made already")
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(measured(SIDES[arguments.side](arguments.data))))
        return
    with tempfile.TemporaryDirectory() as folder:
        make_files(arguments.data, Path(folder))
        os.sync()
        command = [sys.executable, __file__, folder, "--side"]
        ours, peer = (json.loads(subprocess.check_output([*command, side])) for side in SIDES)
    print(f"pixfeed {ours[0]:6,.0f}  peer {peer[0]:6,.0f} samples/s  {ours[0] / peer[0]:.2f}x")
    print(f"{ours[1]:.2f} and {peer[1]:.2f} ms of processor  {peer[1] / ours[1]:.2f}x")


if __name__ == "__main__":
    main()
