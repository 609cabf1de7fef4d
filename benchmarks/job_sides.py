"""The two sides of each job in `jobs.py`. Each function returns a loader whose batches are dicts."""

import os
import random
from pathlib import Path

import job_data
import numpy as np
from contenders import MEAN, STD, Mapped

THREADS = 2
PATCH = 48
PATCHES_PER_SCENE = 8


def compose_for(job):
    import albumentations as A

    if job == "kaggle":
        steps = [
            *(A.Resize(512, 512), A.HorizontalFlip(), A.RandomRotate90(), A.ShiftScaleRotate()),
            A.OneOf([A.ElasticTransform(alpha=120, sigma=6), A.GridDistortion()], p=0.3),
            *(A.RandomBrightnessContrast(), A.HueSaturationValue(), A.RandomGamma()),
            *(A.MotionBlur(p=0.2), A.ImageCompression(p=0.3), A.CoarseDropout(p=0.3)),
        ]
    elif job == "street":
        steps = [A.RandomScale((-0.5, 1), p=1), A.PadIfNeeded(512, 1024), A.RandomCrop(512, 1024)]
        steps += [A.HorizontalFlip(), A.RandomBrightnessContrast(p=1)]
    else:
        steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]
    return A.Compose([*steps, A.Normalize(MEAN, STD), A.ToTensorV2()])


def pixfeed(job, batch, cache):
    import pixfeed as pf

    options = {"batch_size": batch, "shuffle": True, "threads": THREADS, "cache": cache}
    match job:
        case "kaggle":
            return pf.Loader(pf.MaskFolder("detect/images/train", "coco-masks"), compose_for(job), **options)
        case "yolo":
            return pf.Loader(pf.Yolo("detect"), pf.recipes.yolo(640), **options)
        case "yolo-masks":
            fields = {name: name for name in ("image", "boxes", "box_labels", "instance_masks")}
            return pf.Loader(pf.Yolo("segment"), pf.recipes.yolo(640), fields=fields, **options)
        case "street":
            return pf.Loader(pf.MaskFolder("high", "masks"), compose_for(job), **options)
        case "patches":
            steps = [pf.RandomCrop(PATCH), pf.RandomHorizontalFlip(), pf.ToDtype("float32", scale=True)]
            return pf.Loader(pf.Paired(image="low", high="high"), steps, repeat=PATCHES_PER_SCENE, **options)
        case "phone":
            steps = [pf.Resize(256), pf.RandomCrop(224), pf.RandomHorizontalFlip(), pf.Normalize(MEAN, STD)]
            return pf.Loader("phone", steps, **options)
    return pf.Loader(job, pf.recipes.imagenet_train(), **options)


def _read(path):
    import cv2

    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def _with_masks(job, images, masks, count):
    import cv2

    compose = compose_for(job)
    return Mapped(lambda i: compose(image=_read(images.format(i)), mask=cv2.imread(masks.format(i), 0)), range(count))


def _ultralytics(task, batch):
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset

    options = {"imgsz": 640, "batch_size": batch, "augment": True, "hyp": get_cfg(), "task": task}
    names = {"names": {number: str(number) for number in range(91)}, "channels": 3}
    data = YOLODataset(img_path=f"{task}/images/train", data=names, **options)
    data.transforms.transforms = [one for one in data.transforms.transforms if "Albu" not in type(one).__name__]
    data.max_buffer_length = 32  # or half of so small a set would stay decoded
    return data


def _patch_pair(name):
    top, left = (random.randrange(job_data.PIECE // 4 - PATCH + 1) for _ in range(2))
    direction = random.choice((1, -1))
    pair = {}
    for field, folder, scale in (("image", "cut-low", 1), ("high", "cut-high", 4)):
        patch = _read(f"{folder}/{name}")[scale * top : scale * (top + PATCH), scale * left : scale * (left + PATCH)]
        pair[field] = patch[:, ::direction].astype(np.float32) / 255
    return pair


def _reduced_photos():
    from PIL import Image
    from torchvision import transforms as T

    steps = [T.Resize(256), T.RandomCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    transform = T.Compose(steps)

    def reduced(path):
        image = Image.open(path)
        image.draft("RGB", (256, 256))
        return {"image": transform(image)}

    return Mapped(reduced, sorted(Path("phone").iterdir()))


def _peer_data(job, batch):
    match job:
        case "kaggle":
            return _with_masks(job, "detect/images/train/{}.jpg", "coco-masks/{}.png", job_data.COCO_IMAGES)
        case "yolo" | "yolo-masks":
            return _ultralytics("detect" if job == "yolo" else "segment", batch)
        case "street":
            return _with_masks(job, "high/{}.png", "masks/{}.png", job_data.SCENES)
        case "patches":
            return Mapped(_patch_pair, np.resize(os.listdir("cut-low"), job_data.SCENES * PATCHES_PER_SCENE))
        case "phone":
            return _reduced_photos()
    compose = compose_for(job)
    return Mapped(lambda path: compose(image=_read(path)), sorted(Path(job).iterdir()))


def peer(job, batch):
    import cv2
    import torch

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    data = _peer_data(job, batch)
    collate = getattr(data, "collate_fn", lambda items: torch.utils.data.default_collate([item for item, _ in items]))
    options = {"num_workers": THREADS, "persistent_workers": True, "multiprocessing_context": "fork"}
    return torch.utils.data.DataLoader(data, batch, shuffle=True, collate_fn=collate, **options)
