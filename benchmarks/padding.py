"""How many pixels padded batches have for each real one, with and without `group_by="aspect"`.

    python benchmarks/padding.py ANNOTATIONS.json [--batch-size 8]

Any file in COCO's form will do, such as captions_val2017.json. Only its images' sizes are used, so it needs no images.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import pixfeed as pf

PASSES = 5
RECIPES = {
    "as they are": [],
    "Resize(800, max_size=1333)": [pf.Resize(800, max_size=1333)],
    "multi-scale, 480 to 800": [pf.RandomShortestSize(list(range(480, 801, 32)), max_size=1333)],
}


def blank_files(annotations, folder):
    """A source with an image of each size that the file lists."""
    sizes = [(image["width"], image["height"]) for image in json.loads(annotations.read_text())["images"]]
    paths = {size: folder / "{}x{}.jpg".format(*size) for size in sizes}
    for size, path in paths.items():
        Image.new("L", size).save(path)
    return pf.Files([paths[size] for size in sizes])


def figures(source, steps, **options):
    """The ratio of pixels, the batches in a pass, and the share of batches that an earlier pass had too."""
    with pf.Loader(
        source, steps, shuffle=True, seed=0, repeat=PASSES, fields=("image_size", "index"), **options
    ) as loader:
        batches = list(loader)
    padded = sum(len(sizes) * sizes.max(axis=0).prod() for sizes, _ in batches)
    real = sum(sizes.prod(axis=1).sum() for sizes, _ in batches)
    different = {np.sort(indices).tobytes() for _, indices in batches}
    repeated = 1 - len(different) / len(batches)
    return f"{padded / real:.3f} in {len(batches) // PASSES:,} batches, {repeated:.0%} repeated"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("annotations", type=Path)
    parser.add_argument("--batch-size", type=int, default=8)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = blank_files(arguments.annotations, Path(folder))
        print(f"{len(source):,} images")
        for name, steps in RECIPES.items():
            plain, grouped = (
                figures(source, steps, batch_size=arguments.batch_size, ragged="pad", group_by=group_by)
                for group_by in (None, "aspect")
            )
            print(f"{name:28}  plain {plain};  grouped {grouped}")


if __name__ == "__main__":
    main()
