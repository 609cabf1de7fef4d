"""`pixfeed demo`: show pixfeed at work on a data set that it makes up, so that a new install can be tried at once."""

import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw
from tqdm import tqdm

import pixfeed as pf
from pixfeed.cli.timing import report_rates
from pixfeed.errors import printable

_CORNERS_BY_CLASS = {"triangle": 3, "square": 4, "hexagon": 6, "circle": 64}
_IMAGES_PER_CLASS = 64
_SHAPES_PER_IMAGE = 5

# In pixels. The size is the commonest in ImageNet.
_WIDTH = 500
_HEIGHT = 375
_MARGIN = 60  # between a shape's centre and the image's edge


def _draw_image(corners: int, rng: np.random.Generator) -> Image.Image:
    """Draw shapes with so many corners on a gradient, with enough grain that the JPEG is as large as a photo's."""
    gradient_colours = rng.integers(30, 200, (2, 3, 3), np.uint8)
    image = Image.fromarray(gradient_colours).resize((_WIDTH, _HEIGHT))

    # The bounds of a shape's x, y, radius and degrees of turn.
    lowest = (_MARGIN, _MARGIN, 30, 0)
    highest = (_WIDTH - _MARGIN, _HEIGHT - _MARGIN, 80, 360)
    pen = ImageDraw.Draw(image)
    for x, y, radius, degrees in rng.uniform(lowest, highest, (_SHAPES_PER_IMAGE, 4)).tolist():
        colour = tuple(rng.integers(0, 256, 3).tolist())
        pen.regular_polygon((x, y, radius), corners, degrees, fill=colour, outline="white", width=3)

    grain = rng.integers(-12, 13, (_HEIGHT, _WIDTH, 1), np.int16)
    pixels = (np.asarray(image) + grain).clip(0, 255)
    return Image.fromarray(pixels.astype(np.uint8))


def _make_data_set(root: Path) -> None:
    """Write the JPEGs, in a folder for each class."""
    rng = np.random.default_rng(0)
    class_of_each_image = list(_CORNERS_BY_CLASS) * _IMAGES_PER_CLASS
    for number, name in enumerate(tqdm(class_of_each_image, "making JPEGs", leave=False, disable=None)):
        (root / name).mkdir(exist_ok=True)
        image = _draw_image(_CORNERS_BY_CLASS[name], rng)
        image.save(root / name / f"{number}.jpg", quality=92)


@click.command()
@click.option("--out", type=click.Path(dir_okay=False), default="pixfeed-demo.png", show_default=True)
def demo(out: str) -> None:
    """Make a small JPEG data set, time loading it, and save a picture of a batch."""
    with tempfile.TemporaryDirectory() as root:
        _make_data_set(Path(root))
        source = pf.ImageFolder(root)
        steps = pf.recipes.imagenet_train()
        step_names = ", ".join(type(step).__name__ for step in steps)
        click.echo(f"{len(source)} JPEGs of {_HEIGHT} x {_WIDTH}, through {step_names}")
        timed_loader = report_rates(source, steps, seconds=2.0, batch_size=32)
        timed_loader.close()
        with pf.Loader(source, steps, batch_size=24, shuffle=True, seed=0, distributed=False) as loader:
            pf.show(loader, out, nrow=6)
    click.echo(f"A batch is in {printable(out)}")
