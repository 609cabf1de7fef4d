"""Write gallery.md from the steps' docstrings, and draw the pictures of the steps that are named, or else of all."""

import itertools
import re
import sys
from pathlib import Path

import numpy as np
from skimage import data

import pixfeed as pf

HERE, SIDE = Path(__file__).parent, 128
INTRODUCTION = """# Gallery

Each row is four draws of a step. [Steps](steps.md) has the rules that they share.
`python docs/make_gallery.py` makes this page.

The portrait of Eileen Collins is NASA's, and in the public domain. The box, mask and joints on it are model-labelled.
Steps that mix samples are shown with the same photo in other colours.
"""
ARGUMENTS = {
    "Resize": "(64, 128)",
    "CenterCrop": "72",
    "RandomCrop": "96",
    "RandomResizedCrop": "128",
    "NRandomCrop": "96, 4",
    "FiveCrop": "72",
    "TenCrop": "72",
    "Pad": '16, padding_mode="reflect"',
    "RandomRotation": '45, "bilinear"',
    "RandomAffine": '20, (0.1, 0.1), (0.6, 1.1), 20, "bilinear"',
    "RandomPerspective": "p=1",
    "Affine": '(0.6, 1.1), rotate=(-30, 30), shear=(-15, 15), border_mode="reflect", p=1',
    "ShiftScaleRotate": "p=1",
    "Rotate": "30, crop_border=True, p=1",
    "SafeRotate": "p=1",
    "Perspective": "p=1",
    "Transpose": "p=1",
    "ElasticTransform": "150",
    "GridDistortion": "distort_limit=0.6, p=1",
    "OpticalDistortion": "0.6, p=1",
    "RandomZoomOut": "side_range=(1, 1.6), p=1",
    "ScaleJitter": "128, (0.4, 1)",
    "FilterObjects": "min_size=20",
    "Letterbox": "(96, 144)",
    "AspectBuckets": "[(96, 96), (80, 128), (128, 80)]",
    "PersonCrop": "128, jitter=10",
    "TopDownCrop": "(128, 96)",
    "JointHeatmaps": "sigma=3",
    "RandomScale": "(-0.5, 0), p=1",
    "LongestMaxSize": "[64, 96, 128]",
    "SmallestMaxSize": "[64, 96, 128]",
    "PadIfNeeded": '160, 160, position="random", border_mode="reflect"',
    "FixedSizeCrop": "(144, 80)",
    "CropNonEmptyMaskIfExists": "64, 64",
    "ClassBalancedCrop": "48",
    "PoseTargets": "stride=4, sigma=3",
    "ColorJitter": "0.5, 0.5, 0.5, 0.2",
    "RandomGrayscale": "0.5",
    "RandomSolarize": "128",
    "RandomPosterize": "2",
    "RandomAdjustSharpness": "6",
    "GaussianBlur": "9, (0.5, 3)",
    "RandomErasing": 'p=1, value="random"',
    "RandomBrightnessContrast": "0.4, 0.4, p=1",
    "RandomGamma": "(40, 250), p=1",
    "HueSaturationValue": "p=1",
    "RGBShift": "50, 50, 50, p=1",
    "ChannelShuffle": "p=1",
    "Blur": "9, p=1",
    "MedianBlur": "9, p=1",
    "MotionBlur": "(9, 21), p=1",
    "Sharpen": "p=1",
    "ImageCompression": "quality_range=(2, 15), p=1",
    "CoarseDropout": '(3, 8), fill="random_uniform", p=1',
    "RandomApply": "[pf.RandomInvert(1), pf.RandomVerticalFlip(1)]",
    "RandomChoice": "[pf.RandomInvert(1), pf.Grayscale(3), pf.GaussianNoise()]",
    "RandAugment": "magnitude=15",
    "RandomOrder": "[pf.Pad(12, 255), pf.RandomRotation((30, 30))]",
    "AugMix": "severity=10",
    "JPEG": "(2, 15)",
    "RandomResize": "64, 128",
    "RandomShortestSize": "[64, 96, 128]",
    "LinearTransformation": "np.eye(3 * 16 * 16)[::-1] / 255, np.zeros(3 * 16 * 16)",
    "Mosaic": "128",
    "CopyPaste": "share=1",
    "DropSlivers": "min_size=20",
    "LetterboxToStride": "100",
    "YoloWarp": "128, degrees=15",
    "Views": "pf.RandomResizedCrop(128), pf.RandomResizedCrop(64, (0.05, 0.4))",
    "Map": 'lambda sample, rng: sample | {"image": rng.permutation(sample["image"], axis=2)}',
    "Normalize": "0.5, 0.5",
    "ToDtype": '"float16", scale=True',
}
NOTES = dict.fromkeys(("Normalize", "ToDtype"), " The picture undoes it.")


def source_for(name):
    photo = pf.Pipeline(pf.Resize(16 if name == "LinearTransformation" else SIDE))(data.astronaut())
    photo = photo // 2 + 60 if name == "RandomAutocontrast" else photo
    images, fields = [photo] * 4, {}
    if name in ("MixUp", "CutMix", "Mosaic", "MixUpObjects", "CopyPaste"):
        images = [np.rot90(np.roll(photo, turn, axis=2), turn) for turn in range(4)]
    if name in ("RandomIoUCrop", "PersonCrop", "TopDownCrop"):
        fields = {"boxes": [[[38, 4, 76, 48]] if name == "RandomIoUCrop" else [[6, 4, 92, 128]]] * 4}
    if name == "CopyPaste":
        triangles = np.float32([[4, 4], [60, 4], [4, 60]]) + np.reshape([0, 0, 64, 0, 0, 64, 64, 64], (4, 1, 2))
        fields = {"polygons": [[triangle] for triangle in triangles]}
    if name in ("FilterObjects", "DropSlivers"):
        fields = {"boxes": [[[38, 4, 76, 48], [56 - half, 31 - half, 56 + half, 31 + half]] for half in (4, 8, 12, 16)]}
    if name in ("CropNonEmptyMaskIfExists", "ClassBalancedCrop"):
        fields = {"mask": [np.pad(np.ones((44, 38), np.uint8), ((4, 80), (38, 52)))] * 4}
    if name in ("PoseTargets", "JointHeatmaps"):
        points = np.zeros((1, 17, 3))
        points[0, [0, 1, 2, 5, 6, 8]] = (56, 31, 2), (62, 25, 2), (51, 25, 2), (82, 68, 2), (24, 66, 2), (12, 104, 2)
        fields = {"keypoints": [points] * 4}
    return pf.Arrays(images, **fields)


def families():
    """Return the steps' names under their headings in api.md."""
    page = (HERE / "api.md").read_text()
    sections = page[page.index("## Steps") : page.index("## Recipes")].split("### ")[1:]
    return {section.splitlines()[0]: re.findall(r"(?m)^   (?!Step$)(\w+)$", section) for section in sections}


def call_of(name):
    return f"{name}({ARGUMENTS.get(name, '')})"


def row_of(name):
    summary = getattr(pf, name).__doc__.splitlines()[0]
    text = f"`{call_of(name)}`<br>{summary}{NOTES.get(name, '')}".replace("|", "\\|")
    return f"| {text} | ![{name}](gallery/{name}.jpg) |\n"


def page():
    """Return the text of gallery.md."""
    text = INTRODUCTION
    for heading, names in families().items():
        text += f"\n## {heading}\n\n| Step | Pictures |\n| --- | --- |\n" + "".join(map(row_of, names))
    return text


def draw(name):
    loader = pf.Loader(source_for(name), eval(f"pf.{call_of(name)}"), batch_size=4, ragged="list", seed=3)
    count = {"FiveCrop": 5, "TenCrop": 10}.get(name, 4)
    pf.show(loader, count=count, nrow=5).save(HERE / f"gallery/{name}.jpg", quality=80)


if __name__ == "__main__":
    (HERE / "gallery.md").write_text(page())
    for name in sys.argv[1:] or itertools.chain(*families().values()):
        draw(name)
