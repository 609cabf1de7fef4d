"""Compare the objects that `recipes.yolo` gives with those of Ultralytics' own loader, on the same files.

    python benchmarks/yolo.py DATA [--samples 400]

DATA is the folder of real test data, which docs/contributing.md describes; its COCO images are written out as YOLO data
sets. Each object gets a class of its own, so that it can be recognised afterwards. For each variant of the recipe this
prints both sides' figures, and the Kolmogorov-Smirnov distance between their distributions: the largest gap between
their cumulative shares. By chance alone, the default number of samples leaves means some 5% apart, and distances of up
to 0.1; 3,000 settle them. It also gives the processor's time that each side took on one thread. It needs the
ultralytics package, which is under the AGPL.
"""

import argparse
import json
import os
import random
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

import pixfeed as pf

SIZE = 640
COPIES = 8
BATCH = 16
WARM_UP = {"pixfeed": 300, "peer": 40}  # samples, in which one makes its seek indexes and the other fills its buffer
# The task, and the settings, which have the same names on both sides.
VARIANTS = [
    ("detect", {}),
    ("detect", {"mosaic": 0.0}),
    ("detect", {"degrees": 20, "shear": 5, "perspective": 0.0003}),
    ("detect", {"mixup": 0.5}),
    ("segment", {}),
    ("segment", {"degrees": 20}),
]


def write_data_sets(data, folder):
    """Returns each object's area, by its class, once its image's long side is SIZE."""
    coco = json.loads((data / "coco/annotations/instances_val2017.json").read_text())
    areas = []
    for image in coco["images"]:
        size = (image["width"], image["height"])
        lines = {"detect": [], "segment": []}
        for one in coco["annotations"]:
            if one["image_id"] == image["id"] and not one["iscrowd"]:
                outline = (np.reshape(max(one["segmentation"], key=len), (-1, 2)) / size).clip(0, 1)
                sides = np.ptp(outline, axis=0)
                lines["detect"].append([len(areas), *(outline.min(axis=0) + sides / 2), *sides])
                lines["segment"].append([len(areas), *outline.ravel()])
                areas.append((sides * size * SIZE / max(size)).prod())
        for task, rows in lines.items():
            for kind in ("images", "labels"):
                (folder / task / kind / "train").mkdir(parents=True, exist_ok=True)
            text = "".join(" ".join(f"{value:.6g}" for value in row) + "\n" for row in rows)
            for copy in range(COPIES):
                stem = f"{image['id']}-{copy}"
                shutil.copy(data / "coco/val2017" / image["file_name"], folder / f"{task}/images/train/{stem}.jpg")
                (folder / f"{task}/labels/train/{stem}.txt").write_text(text)
    return np.array(areas)


def pixfeed_samples(folder, task, settings):
    """Yields each sample's classes, the widths and heights of its boxes, its scale, and the cells of its masks."""
    fields = ("box_labels", "boxes", "transform", "source_size", "image", "instance_masks")[: 5 + (task == "segment")]
    steps = pf.recipes.yolo(SIZE, **settings)
    options = {"batch_size": BATCH, "shuffle": True, "threads": 1, "seed": 0, "cache": "index"}
    loader = pf.Loader(pf.Yolo(folder / task), steps, fields=dict(zip(fields, fields, strict=True)), **options)
    while True:
        for batch in loader:
            scales = abs(np.linalg.det(batch["transform"][:, :2, :2])) ** 0.5 * batch["source_size"].max(axis=1) / SIZE
            for row, boxes in enumerate(batch["boxes"]):
                cells = batch["instance_masks"][row].any(axis=0).sum() if task == "segment" else 0
                yield batch["box_labels"][row], boxes[:, 2:] - boxes[:, :2], scales[row], cells


def peer_data_set(folder, task, settings, class_count):
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset

    names = {"names": {number: str(number) for number in range(class_count)}, "channels": 3}
    options = {"imgsz": SIZE, "batch_size": BATCH, "augment": True, "hyp": get_cfg(overrides=settings)}
    data = YOLODataset(img_path=str(folder / task / "images/train"), data=names, task=task, **options)
    data.transforms.transforms = [step for step in data.transforms.transforms if "Albu" not in type(step).__name__]
    data.max_buffer_length = 32  # or most of so small a set would stay decoded
    return data


def peer_samples(data):
    """The same from Ultralytics. Its warp is watched, to learn the scale."""
    warp = data.transforms.transforms[0].transforms[-1]
    scales = []

    def watched(labels, draw=warp.get_params):
        drawn = draw(labels)
        scales.append(drawn["scale"])
        return drawn

    warp.get_params = watched
    while True:
        scales.clear()
        sample = data[random.randrange(len(data))]
        cells = int((sample["masks"] > 0).sum()) if "masks" in sample else 0
        yield sample["cls"].numpy().ravel().astype(int), sample["bboxes"].numpy()[:, 2:] * SIZE, scales[0], cells


def timed(samples, count, warm_up):
    """So many samples, and the processor's milliseconds for each."""
    list(islice(samples, warm_up))
    start = time.process_time()
    taken = list(islice(samples, count))
    milliseconds = 1000 * (time.process_time() - start) / count
    samples.close()
    return taken, milliseconds


def figures(samples, areas, has_one_scale):
    classes, sides, scales, cells = zip(*samples, strict=True)
    counts = np.array(list(map(len, classes)))
    sides = np.concatenate(sides)
    found = {"objects in a sample": counts, "box width": sides[:, 0], "box height": sides[:, 1]}
    if has_one_scale:
        whole_areas = areas[np.concatenate(classes)] * np.repeat(scales, counts) ** 2
        found["visible share"] = (sides.prod(axis=1) / whole_areas).clip(max=0.98)  # past that is only rounding
    if any(cells):
        found["cells under masks"] = np.array(cells)
    return found


def distance(first, second):
    values = np.concatenate([first, second])
    shares = [np.sort(one).searchsorted(values, "right") / len(one) for one in (first, second)]
    return abs(shares[0] - shares[1]).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=int, default=400)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": name, "YOLO_VERBOSE": "0"}
        import cv2

        cv2.setNumThreads(0)
        folder = Path(name)
        areas = write_data_sets(arguments.data, folder)
        for task, settings in VARIANTS:
            own, own_time = timed(pixfeed_samples(folder, task, settings), arguments.samples, WARM_UP["pixfeed"])
            data = peer_data_set(folder, task, settings, len(areas))
            peer, peer_time = timed(peer_samples(data), arguments.samples, WARM_UP["peer"])
            has_one_scale = not settings.keys() & {"mixup", "perspective"}
            ours, theirs = (figures(samples, areas, has_one_scale) for samples in (own, peer))
            print(f"{task} {settings or ''}\n{'':24}{'pixfeed':>10}{'peer':>10}{'distance':>10}")
            for what, values in ours.items():
                print(
                    f"  {what:22}{values.mean():10.3f}{theirs[what].mean():10.3f}{distance(values, theirs[what]):10.3f}"
                )
            print(f"  {'ms a sample':22}{own_time:10.2f}{peer_time:10.2f}{peer_time / own_time:9.1f}x", flush=True)


if __name__ == "__main__":
    main()
