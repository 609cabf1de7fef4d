"""The files that `jobs.py` reads. Each function lays one set out under `root`, from the real test data."""

import json
import shutil

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SCENES = 48
COCO_IMAGES = 256
SMALL_PHOTOS = 512
PIECE = 480  # the side into which people cut large pairs beforehand


def _place(root, name):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return root / name


def _large_photos(data):
    return sorted((data / "large").glob("*.png"))


def _encode_again(data, root, folder, suffix):
    jpegs = sorted(path for path in (data / "photos").rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    for number in range(SMALL_PHOTOS):
        image = Image.open(jpegs[number % len(jpegs)]).convert("RGB")
        image.save(_place(root, f"{folder}/{number}.{suffix}"), quality=90, progressive=True, method=0)


def progressive(data, root):
    _encode_again(data, root, "progressive", "jpg")


def webp(data, root):
    _encode_again(data, root, "webp", "webp")


def phone(data, root):
    photos = [Image.open(path).convert("RGB") for path in _large_photos(data)]
    for number in range(SCENES):
        image = photos[number % len(photos)].resize((4032 - number, 3024))
        image.save(_place(root, f"phone/{number}.jpg"), quality=93)


def large(data, root):
    """Large PNGs, each with a mask and a copy at a quarter of its size; and pieces of those pairs."""
    originals = _large_photos(data)
    for number, path in enumerate(originals):
        image = Image.open(path).convert("RGB")
        mask = image.convert("L").filter(ImageFilter.GaussianBlur(8)).point(lambda value: value // 14)
        even = image.crop((0, 0, image.width // 4 * 4, image.height // 4 * 4))
        shutil.copy(path, _place(root, f"high/{number}.png"))
        mask.save(_place(root, f"masks/{number}.png"))
        even.reduce(4).save(_place(root, f"low/{number}.png"))
        for column in range(4):
            piece = even.crop((PIECE * column, 240, PIECE * (column + 1), 240 + PIECE))
            piece.save(_place(root, f"cut-high/{number}-{column}.png"), compress_level=3)
            piece.reduce(4).save(_place(root, f"cut-low/{number}-{column}.png"), compress_level=3)
    for number in range(len(originals), SCENES):
        for folder in ("high", "masks", "low"):
            shutil.copy(root / f"{folder}/{number % len(originals)}.png", root / f"{folder}/{number}.png")


def coco(data, root):
    """COCO's images as YOLO data sets of boxes and of polygons, and with masks of class numbers."""
    listing = json.loads((data / "coco/annotations/instances_val2017.json").read_text())
    for number in range(COCO_IMAGES):
        entry = listing["images"][number % len(listing["images"])]
        size = (entry["width"], entry["height"])
        mask = Image.new("L", size)
        rows = {"detect": [], "segment": []}
        for one in listing["annotations"]:
            if one["image_id"] == entry["id"] and not one["iscrowd"]:
                outline = one["segmentation"][0]
                ImageDraw.Draw(mask).polygon(outline, one["category_id"])
                x, y, width, height = np.divide(one["bbox"], size * 2)
                rows["detect"].append([one["category_id"], x + width / 2, y + height / 2, width, height])
                rows["segment"].append([one["category_id"], *(np.reshape(outline, (-1, 2)) / size).clip(0, 1).ravel()])
        mask.save(_place(root, f"coco-masks/{number}.png"))
        for task, lines in rows.items():
            # Exact copies: Ultralytics encodes a JPEG again, much larger, if it has bytes after its end marker.
            shutil.copy(data / "coco/val2017" / entry["file_name"], _place(root, f"{task}/images/train/{number}.jpg"))
            text = "".join(" ".join(f"{value:.6g}" for value in line) + "\n" for line in lines)
            _place(root, f"{task}/labels/train/{number}.txt").write_text(text)
