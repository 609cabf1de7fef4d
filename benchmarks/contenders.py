"""Each contender, set up as its own docs advise. A function returns another that runs a pass and counts the images.

They run inside the data set's folder, and all deliver shuffled, normalised float32 batches. With `keeps_pixels`,
those that have a way to keep decoded pixels use it; torchvision, Albumentations and DALI on a CPU have none.
"""

import json
import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MEAN_255, STD_255 = [255 * m for m in MEAN], [255 * s for s in STD]
DINO = [
    (224, (0.4, 1), 1, 0),
    (224, (0.4, 1), 0.1, 0.2),
    *[(96, (0.05, 0.4), 0.5, 0)] * 8,
]  # size, area, blur, solarize
SCENES = ("segmentation", "detection", "segmentation-affine")


def files():
    return sorted(map(str, Path("images").glob("*/*")))


class Mapped:
    def __init__(self, function, items):
        self.function, self.items = function, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.function(self.items[index]), 0


def data_loader(function, items, batch, threads, collate=None):
    import torch

    torch.set_num_threads(1)
    options = {"num_workers": threads, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(Mapped(function, items), batch, shuffle=True, collate_fn=collate, **options)
    return lambda: sum(len(labels) for _, labels in loader)


def pixfeed(recipe, batch, threads, keeps_pixels):
    import pixfeed as pf

    source = pf.Arrays(np.load("images.npy")) if recipe in ("cifar", "ncrop") else pf.open("images")
    if recipe in SCENES:
        source = pf.Coco("images", "boxes.json") if recipe == "detection" else pf.MaskFolder("images", "masks")
    ending = [pf.RandomCrop(512, pad_if_needed=True), pf.RandomHorizontalFlip(), pf.Normalize(MEAN, STD)]
    crop = pf.recipes.imagenet_train()[:2]
    scene = [pf.ScaleJitter(640, (0.5, 2)), pf.RandomRotation(10, "bilinear"), *ending]
    if recipe == "stats":  # it keeps nothing between calls
        return lambda: pf.stats(source, threads=threads).count
    steps = {
        "train": pf.recipes.imagenet_train(),
        "eval": pf.recipes.imagenet_eval(),
        "gan": pf.recipes.gan(64),
        "ncrop": [pf.NRandomCrop(32, 5, padding=4, flatten=False), pf.Normalize(MEAN, STD)],
        "cifar": pf.recipes.cifar(),
        "randaugment": [*crop, pf.RandAugment(), pf.Normalize(MEAN, STD), pf.RandomErasing(0.25), pf.MixUp(0.2, 1000)],
        "dino": pf.recipes.dino(),
        "segmentation": scene,
        "detection": scene,
        "segmentation-affine": [pf.RandomAffine(10, scale=(0.5, 2), interpolation="bilinear"), *ending],
    }[recipe]
    with pf.Loader(source, steps, threads=threads) as warm_up:  # loads the kernels, and shares no cache
        warm_up.peek()
    cache = "auto" if keeps_pixels else "index"
    loader = pf.Loader(source, steps, batch_size=batch, shuffle=True, threads=threads, cache=cache)
    return lambda: sum(len(batch["index"]) for batch in loader)


def torchvision(recipe, batch, threads, keeps_pixels):
    import torch
    from PIL import Image
    from torchvision import io, transforms
    from torchvision.transforms import v2

    def read(path):
        return io.decode_image(path, mode="RGB")

    if recipe == "stats":
        return data_loader(
            lambda path: [(x := read(path).float()).sum((1, 2)), (x * x).sum((1, 2))], files(), batch, threads
        )
    if recipe in ("cifar", "ncrop"):  # the older transforms are the faster ones on small images
        crops, flip = (1, [transforms.RandomHorizontalFlip()]) if recipe == "cifar" else (5, [])
        one = transforms.Compose(
            [transforms.RandomCrop(32, 4), *flip, transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        )
        images = np.load("images.npy")[: 8192 // crops]
        return data_loader(
            lambda x: [one(image) for image in [Image.fromarray(x)] * crops], images, batch // 4, threads
        )
    ending = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    if recipe == "dino":
        views = [
            v2.Compose([
                v2.RandomResizedCrop(size, area, interpolation=v2.InterpolationMode.BICUBIC), v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(9, (0.1, 2))], blur), v2.RandomSolarize(128, solarize), *ending,
            ])
            for size, area, blur, solarize in DINO
        ]  # fmt: skip
        return data_loader(
            lambda path: [view(x) for x in [read(path)] for view in views], files()[:128], batch, threads
        )
    if recipe == "randaugment":  # MixUp runs in the workers, as torchvision's reference has it
        steps = v2.Compose(
            [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.RandAugment(), *ending, v2.RandomErasing(0.25)]
        )
        mix, stack = v2.MixUp(alpha=0.2, num_classes=1000), torch.utils.data.default_collate
        return data_loader(
            lambda path: steps(read(path)), files(), batch, threads, lambda samples: mix(*stack(samples))
        )
    geometry = {
        "train": [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()],
        "eval": [v2.Resize(256), v2.CenterCrop(224)],
        "gan": [v2.Resize(64), v2.CenterCrop(64)],
    }[recipe]
    steps = v2.Compose([*geometry, *ending])
    return data_loader(lambda path: steps(read(path)), files(), batch, threads)


def _albumentations_scenes(recipe, batch, threads):
    import albumentations as A
    import cv2
    import torch
    from PIL import Image

    moves = [A.RandomScale((-0.5, 1), p=1), A.Rotate((-10, 10), fill_mask=255, p=1)]
    moves = [A.Affine((0.5, 2), rotate=(-10, 10), keep_ratio=True, fill_mask=255, p=1)] if "affine" in recipe else moves
    moves += [A.RandomCrop(512, 512, pad_if_needed=True, fill_mask=255), A.HorizontalFlip()]
    boxes = A.BboxParams("coco", ["labels"], clip=True) if recipe == "detection" else None
    steps, objects = A.Compose([*moves, A.Normalize(MEAN, STD), A.ToTensorV2()], boxes), defaultdict(list)
    for entry in json.loads(Path("boxes.json").read_text())["annotations"]:
        objects[str(entry["image_id"])].append([*entry["bbox"], entry["category_id"]])
    objects = {name: np.array(rows, np.float32) for name, rows in objects.items()}

    def sample(path):
        image, name = cv2.imread(path, cv2.IMREAD_COLOR_RGB), Path(path).stem
        if boxes:
            return steps(image=image, bboxes=objects[name][:, :4], labels=objects[name][:, 4])
        return steps(image=image, mask=np.asarray(Image.open(f"masks/0/{name}.png")))

    def with_boxes(samples):
        images = torch.utils.data.default_collate([out["image"] for out, _ in samples])
        return images, [(out["bboxes"], out["labels"]) for out, _ in samples]

    return data_loader(sample, files(), batch, threads, with_boxes if boxes else None)


def albumentations(recipe, batch, threads, keeps_pixels):
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)
    if recipe in SCENES:
        return _albumentations_scenes(recipe, batch, threads)
    ending, reading = [A.Normalize(MEAN, STD), A.ToTensorV2()], cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    if recipe == "dino":
        views = [
            A.Compose([
                A.RandomResizedCrop((size, size), area, interpolation=cv2.INTER_CUBIC), A.HorizontalFlip(),
                A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8), A.ToGray(p=0.2),
                A.GaussianBlur((9, 9), (0.1, 2), p=blur), A.Solarize(p=solarize), *ending,
            ])
            for size, area, blur, solarize in DINO
        ]  # fmt: skip
        return data_loader(
            lambda path: [view(image=x)["image"] for x in [cv2.imread(path, reading)] for view in views],
            files()[:384],
            batch,
            threads,
        )
    geometry = {
        "train": [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()],
        "eval": [A.SmallestMaxSize(256), A.CenterCrop(224, 224)],
        "gan": [A.SmallestMaxSize(64), A.CenterCrop(64, 64)],
    }[recipe]
    steps = A.Compose([*geometry, *ending])
    return data_loader(lambda path: steps(image=cv2.imread(path, reading))["image"], files(), batch, threads)


def dali(recipe, batch, threads, keeps_pixels):
    from nvidia.dali import fn, pipeline_def, types

    images = np.load("images.npy") if recipe == "cifar" else files()
    rng = np.random.default_rng(0)

    @pipeline_def(batch_size=batch, num_threads=threads, device_id=None)
    def graph():
        size, mirror = 224, fn.random.coin_flip()
        if recipe == "cifar":
            x, size = fn.external_source(lambda: images[rng.integers(len(images), size=batch)], layout="HWC"), 32
            corner = fn.cast(fn.random.uniform(values=list(range(-4, 5)), shape=[2]), dtype=types.INT32)
            x = fn.slice(x, start=corner, shape=[32, 32], axes=[0, 1], out_of_bounds_policy="pad")
        elif recipe == "train":
            x = fn.readers.file(file_root="images", random_shuffle=True, initial_fill=batch)[0]
            x = fn.decoders.image_random_crop(x, random_area=[0.08, 1.0], adjust_orientation=False)
            x = fn.resize(x, size=[224, 224])
        else:
            x = fn.readers.file(file_root="images", random_shuffle=True, initial_fill=batch)[0]
            short_side, size, mirror = (256, 224, 0) if recipe == "eval" else (64, 64, 0)
            x = fn.resize(fn.decoders.image(x, adjust_orientation=False), resize_shorter=short_side)
        return fn.crop_mirror_normalize(x, crop=[size, size], mirror=mirror, mean=MEAN_255, std=STD_255)

    pipeline = graph()
    return lambda: sum(len(pipeline.run()[0]) for _ in range(len(images) // batch))


def turboloader(recipe, batch, threads, keeps_pixels):
    """Its fastest setting, which does not antialias, on the tar that it needs. It keeps pixels at 256 x 256."""
    import turboloader as tl
    from PIL import Image

    with tarfile.open("images.tar", "w") as tar:
        for path in files():
            if path.endswith(".jpg"):
                tar.add(path, Path(path).name)
            else:  # it reads only JPEGs, which costs nothing once it has kept their pixels
                Image.open(path).convert("RGB").save("copy.jpg", quality=95)
                tar.add("copy.jpg", f"{Path(path).stem}.jpg")
    options = {"output_format": "pytorch", "image_size": 224, "train_aug": True, "transform": tl.ImageNetNormalize()}
    if keeps_pixels:
        tl.preprocess_to_tbl("images.tar", "images.tbl", image_size=256)
        loader = tl.DataLoader("images.tbl", batch, shuffle=True, **options)
    else:
        loader = tl.DataLoader("images.tar", batch, shuffle=True, num_workers=threads, **options)
    return lambda: sum(len(batch[0]) for batch in loader)


def ffcv(recipe, batch, threads, keeps_pixels):
    """On a file of its own, in which photos are cut to 500 pixels and encoded again at quality 90, or else left raw."""
    from ffcv import fields, loader, transforms, writer
    from ffcv.fields import decoders
    from PIL import Image

    if recipe == "cifar":
        dataset, field = Mapped(np.asarray, np.load("images.npy")), fields.RGBImageField()
        steps = [decoders.SimpleRGBImageDecoder(), transforms.RandomTranslate(4)]
    else:
        dataset = Mapped(lambda path: Image.open(path).convert("RGB"), files() * 4)  # short passes cost it a fifth
        field = fields.RGBImageField("raw" if keeps_pixels else "jpg", max_resolution=500, jpeg_quality=90)
        steps = [decoders.RandomResizedCropRGBImageDecoder((224, 224))]
    if recipe == "eval":
        steps = [decoders.CenterCropRGBImageDecoder((224, 224), ratio=224 / 256)]
    else:
        steps.append(transforms.RandomHorizontalFlip())
    columns = {"image": field, "label": fields.IntField()}
    writer.DatasetWriter("data.beton", columns, num_workers=threads).from_indexed_dataset(dataset)
    normalize = transforms.NormalizeImage(np.array(MEAN_255), np.array(STD_255), np.float32)
    steps += [normalize, transforms.ToTensor()]
    batches = loader.Loader("data.beton", batch, threads, order=loader.OrderOption.RANDOM, pipelines={"image": steps})
    return lambda: sum(len(batch[0]) for batch in batches)
