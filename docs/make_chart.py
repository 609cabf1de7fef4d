"""Draw speed.svg from the tables in benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parent
TITLE = "Times the fastest peer's rate, on two Zen 5 cores, keeping no pixels"
JOBS = {  # each one's label, by the name of its row
    "train": "ImageNet training",
    "eval": "ImageNet evaluation",
    "dino": "DINO's ten views",
    "cifar": "CIFAR",
    "kaggle": "A heavy Albumentations recipe",
    "yolo": "YOLO",
    "yolo-masks": "YOLO with instance masks",
    "street": "Street scenes, from large PNGs",
    "patches": "Super-resolution patches",
    "progressive": "Progressive JPEGs",
}
ROW_HEIGHT = 24
BARS_START = 250
LONGEST_BAR = 230


def _ratios(page, name):
    """Return a row's ratio with no pixels kept, and that with the default cache, or None."""
    cells = re.search(rf"(?m)^\| `{name}` \|.*", page)[0]
    ratios = [float(ratio) for ratio in re.findall(r"([\d.]+)x\)? \|", cells)]
    return (ratios[-2], ratios[-1]) if len(ratios) > 1 else (ratios[0], None)


def chart():
    """Return the text of speed.svg: a bar for each job's ratio to its fastest peer."""
    page = (DOCS / "benchmarks.md").read_text()
    ratios = {label: _ratios(page, name) for name, label in JOBS.items()}
    highest = max(ratio for ratio, _ in ratios.values())
    height = 52 + ROW_HEIGHT * len(ratios)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 {height}" width="680"',
        ' font-family="sans-serif" font-size="14">',
        f'<rect width="680" height="{height}" fill="white"/>',
        f'<text x="12" y="24" font-weight="bold">{TITLE}</text>',
    ]
    for row, (label, (ratio, cached)) in enumerate(ratios.items()):
        top = 42 + ROW_HEIGHT * row
        length = round(LONGEST_BAR * ratio / highest)
        gains_by_cache = cached and cached > 1.5 * ratio
        note = f'<tspan fill="#666"> ({cached:.0f}x with the cache)</tspan>' if gains_by_cache else ""
        lines += [
            f'<text x="{BARS_START - 8}" y="{top + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{BARS_START}" y="{top}" width="{length}" height="18" fill="#1a66cc"/>',
            f'<text x="{BARS_START + length + 6}" y="{top + 14}">{ratio:.1f}x{note}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart())
