"""`pixfeed demo`"""

import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw
from tqdm import tqdm

import pixfeed as pf
from pixfeed.cli.timing import report_rates
from pixfeed.errors import printable

_CORNERS = {"triangle": 3, "square": 4, "hexagon": 6, "circle": 64}
_PER_CLASS = 64
_WIDTH, _HEIGHT = 500, 375


def _draw(corners: int, rng: np.random.Generator) -> Image.Image:
    """Shapes on a gradient, with enough grain that the JPEG is as large as a photo's."""
    image = Image.fromarray(rng.integers(30, 200, (2, 3, 3), np.uint8)).resize((_WIDTH, _HEIGHT))
    pen = ImageDraw.Draw(image)
    for x, y, radius, turn in rng.uniform((60, 60, 30, 0), (_WIDTH - 60, _HEIGHT - 60, 80, 360), (5, 4)).tolist():
        pen.regular_polygon((x, y, radius), corners, turn, tuple(rng.integers(0, 256, 3).tolist()), "white", 3)
    grain = rng.integers(-12, 13, (_HEIGHT, _WIDTH, 1), np.int16)
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def _make_data_set(root: Path) -> None:
    rng = np.random.default_rng(0)
    for number, name in enumerate(tqdm([*_CORNERS] * _PER_CLASS, "making JPEGs", leave=False, disable=None)):
        (root / name).mkdir(exist_ok=True)
        _draw(_CORNERS[name], rng).save(root / name / f"{number}.jpg", quality=92)


@click.command()
@click.option("--out", type=click.Path(dir_okay=False), default="pixfeed-demo.png", show_default=True)
def demo(out: str) -> None:
    """Make a small JPEG data set, time loading it, and save a picture of a batch."""
    with tempfile.TemporaryDirectory() as root:
        _make_data_set(Path(root))
        source, steps = pf.ImageFolder(root), pf.recipes.imagenet_train()
        click.echo(f"{len(source)} JPEGs of {_HEIGHT} x {_WIDTH}, through {', '.join(type(s).__name__ for s in steps)}")
        report_rates(source, steps, 2.0, batch_size=32).close()
        with pf.Loader(source, steps, batch_size=24, shuffle=True, seed=0, distributed=False) as loader:
            pf.show(loader, out, nrow=6)
    click.echo(f"A batch is in {printable(out)}")
