"""What is timed, and on which files."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

FILE_PEERS = ("torchvision", "albumentations", "dali", "turboloader")
PHONE_SIZE = (4032, 3024)
ENCODINGS = {
    "420": {"format": "JPEG", "quality": 85, "subsampling": "4:2:0"},
    "quality-30": {"format": "JPEG", "quality": 30},
    "progressive": {"format": "JPEG", "quality": 85, "progressive": True},
    "png": {"format": "PNG"},
    "webp": {"format": "WEBP", "quality": 85},
}
COUNTS = {"12mp": 96, "many": 4096}


@dataclass(frozen=True)
class Workload:
    recipe: str
    data: str
    batch: int
    peers: tuple[str, ...]
    first_pass: bool = False  # pixfeed gets a new loader for each pass, and the peers do not
    keeps_pixels: bool = False  # pixfeed has its default cache, and each peer any that it has; or else none keeps any


WORKLOADS = {
    "train": Workload("train", "photos", 64, (*FILE_PEERS, "ffcv")),
    "train-first": Workload("train", "photos", 64, FILE_PEERS, first_pass=True),
    "train-420": Workload("train", "420", 64, FILE_PEERS),
    "train-12mp": Workload("train", "12mp", 16, FILE_PEERS),
    **{name: Workload("train", name, 64, FILE_PEERS[:3]) for name in ("png", "webp", "progressive")},
    "quality-30": Workload("train", "quality-30", 64, FILE_PEERS),
    "batch-1": Workload("train", "photos", 1, FILE_PEERS),
    "batch-1024": Workload("train", "many", 1024, FILE_PEERS),
    "eval": Workload("eval", "photos", 64, FILE_PEERS[:3]),
    "eval-kept": Workload("eval", "photos", 64, (*FILE_PEERS[:3], "ffcv"), keeps_pixels=True),
    **{
        f"{name}-kept": Workload("train", name, 64, (*FILE_PEERS, "ffcv"), keeps_pixels=True)
        for name in ("png", "webp", "progressive")
    },
    "gan": Workload("gan", "photos", 64, FILE_PEERS[:3]),
    "stats": Workload("stats", "photos", 64, ("torchvision",)),
    "randaugment": Workload("randaugment", "photos", 64, ("torchvision",)),
    "dino": Workload("dino", "photos", 32, FILE_PEERS[:2]),
    "segmentation": Workload("segmentation", "scenes", 16, ("albumentations",)),
    "detection": Workload("detection", "scenes", 16, ("albumentations",)),
    "segmentation-affine": Workload("segmentation-affine", "scenes", 16, ("albumentations",)),
    "ncrop": Workload("ncrop", "cifar", 512, ("torchvision",)),
    "cifar": Workload("cifar", "cifar", 512, ("torchvision", "dali", "ffcv")),
}


def _phone_photo(photos, rng, path):
    """Sixteen photos in one frame, with sensor grain: about 3 MB. Half are portraits, which phones store sideways."""
    width, height = PHONE_SIZE
    tiles = [
        Image.open(photos[i]).convert("RGB").resize((width // 4, height // 4))
        for i in rng.integers(len(photos), size=16)
    ]
    frame = np.vstack([np.hstack(tiles[row : row + 4]) for row in range(0, 16, 4)])
    frame = (frame + 2.5 * rng.standard_normal((height, width, 1), np.float32)).clip(0, 255).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6 if int(path.stem) % 2 else 1
    Image.fromarray(frame).save(path, quality=92, subsampling="4:2:0", exif=exif)


def _scenes(folder, photos, rng):
    """COCO-sized photos, each with seven boxes and a palette mask of the ellipses in them."""
    images, annotations = [], []
    for name in ("images/0", "masks/0"):
        (folder / name).mkdir(parents=True)
    for number in range(512):
        image = Image.open(photos[number % len(photos)]).convert("RGB")
        image = ImageOps.contain(image, (640, 640))
        image.save(folder / f"images/0/{number}.jpg", quality=90, subsampling="4:4:4")
        mask = Image.new("P", image.size)
        mask.putpalette(rng.integers(0, 256, 768).tolist())
        for label in rng.integers(1, 21, 7).tolist():
            extent = rng.uniform(0.05, 0.6, 2) * image.size
            corner = rng.uniform(0, image.size - extent)
            ImageDraw.Draw(mask).ellipse([*corner, *corner + extent], label, 255, 4)
            annotations.append({"image_id": number, "category_id": label, "bbox": [*corner, *extent]})
        mask.save(folder / f"masks/0/{number}.png")
        images.append({"id": number, "file_name": f"0/{number}.jpg"})
    categories = [{"id": label, "name": str(label)} for label in range(21)]
    (folder / "boxes.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def prepare(data: str, root: Path, photos: list[Path]) -> Path:
    """Lay out a data set under `root`, once: a folder of class folders, or an array for "cifar"."""
    folder, rng = root / data, np.random.default_rng(0)
    if folder.exists():
        return folder
    folder.mkdir()
    if data == "cifar":  # no contender's time depends on the pixel values
        np.save(folder / "images.npy", rng.integers(0, 256, (50_000, 32, 32, 3), np.uint8))
        return folder
    if data == "scenes":
        _scenes(folder, photos, rng)
        return folder
    originals = photos[:1000]
    if data not in ("photos", "many"):
        originals = [root / f"{number}.{data}" for number in range(8 if data == "12mp" else len(originals))]
        for number, path in enumerate(originals):
            made = root / f"{number}.jpg"
            if data == "12mp":
                _phone_photo(photos, rng, made)
            else:
                Image.open(photos[number]).convert("RGB").save(made, **ENCODINGS[data])
            made.rename(path)
    lay_out(folder, originals, COUNTS.get(data, 1024), data if data in ("png", "webp") else "jpg")
    return folder


def lay_out(folder: Path, originals: list[Path], count: int, suffix: str = "jpg") -> None:
    for number in range(count):
        path = folder / f"images/{number % 8}/{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Bytes after the end marker make each copy a different file.
        path.write_bytes(originals[number % len(originals)].read_bytes() + b"%d" % number)


def find_photos(parser, folder: Path) -> list[Path]:
    photos = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"no JPEGs under {str(folder)!r}")
    return photos
