"""A small data set in COCO's form, with people, a crowd, both kinds of run lengths and an empty image."""

import json

import numpy as np
from helpers import photo_like, save_jpeg
from pycocotools import mask as rle

from pixfeed.fields.skeleton import COCO


def runs_of(mask):
    flat = np.concatenate([[0], mask.ravel("F"), [2]])
    return np.diff(np.flatnonzero(np.diff(flat)), prepend=0).tolist()


def made_coco():
    rng, images, annotations = np.random.default_rng(2), [], []
    for number, (height, width) in enumerate([(120, 160), (150, 60), (90, 90), (140, 130)]):
        images.append({"id": 70 - number, "file_name": f"{number}.jpg", "height": height, "width": width})
        for kind in ["polygons", "packed", "unlabelled", "polygons", "crowd"] * (number != 2):
            (x, y), w, h = rng.integers(0, (width - 40, height - 50)).tolist(), 40, 50
            mask = np.zeros((height, width), np.uint8, order="F")
            mask[y : y + h, x : x + w] = rng.random((h, w)) < 0.9
            points = np.column_stack([rng.integers((x, y), (x + w, y + h), (17, 2)), rng.integers(0, 3, 17)])
            points *= (points[:, 2:] > 0) & (kind in ("polygons", "packed"))
            segmentation = {
                "packed": {"size": [height, width], "counts": rle.encode(mask)["counts"].decode()},
                "crowd": {"size": [height, width], "counts": runs_of(mask)},
            }.get(kind, [[x, y, x + w, y + 0.5, x + 9.1, y + 20], [x, y + h, x + w, y + h, x + w, y + 30]])
            entry = {"id": len(annotations), "image_id": 70 - number, "category_id": 5, "iscrowd": int(kind == "crowd")}
            entry |= {"bbox": [x, y, w, h], "area": w * h, "segmentation": segmentation}
            annotations.append(
                entry | {"keypoints": points.ravel().tolist(), "num_keypoints": int((points[:, 2] > 0).sum())}
            )
    person = {"id": 5, "name": "person", "keypoints": list(COCO.names), "skeleton": np.add(COCO.limbs, 1).tolist()}
    return {"images": images, "annotations": annotations, "categories": [person, {"id": 2, "name": "dog"}]}


def write_coco(root, content=None):
    """The images' folder and the annotation file."""
    images, file = root / "val", root / "annotations/instances_val.json"
    for folder in (images, file.parent):
        folder.mkdir(parents=True, exist_ok=True)
    for entry in made_coco()["images"]:
        pixels = photo_like(np.random.default_rng(entry["id"]), entry["height"], entry["width"])
        (images / entry["file_name"]).write_bytes(save_jpeg(pixels))
    file.write_text(json.dumps(made_coco() if content is None else content))
    return images, file
