"""Draw speed.svg from the table in benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parent


def _contender_cells(page, first_cell):
    """Return the six contenders' cells from the first row of a table that begins with this cell."""
    row = re.search(rf"(?m)^\| {first_cell} \|.*", page)[0]
    return [cell.strip() for cell in row.split("|")[3:9]]


def chart():
    """Return the text of speed.svg: a bar for each contender's rate on the training workload, fastest first."""
    page = (DOCS / "benchmarks.md").read_text()
    names = _contender_cells(page, "Workload")
    rates = [int(cell.replace(",", "")) for cell in _contender_cells(page, "`train`")]
    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 220" width="640"',
        ' font-family="sans-serif" font-size="14">',
        '<rect width="640" height="220" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">ImageNet training, from JPEGs: images a second on two cores</text>',
    ]
    for row, (rate, name) in enumerate(sorted(zip(rates, names, strict=True), reverse=True)):
        top = 42 + 28 * row
        length = 440 * rate // max(rates)
        colour = "#1a66cc" if name == "pixfeed" else "#aaa"
        lines += [
            f'<text x="122" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="130" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{136 + length}" y="{top + 15}">{rate:,}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart())
