"""A plan's row in words."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import BORDERS, DTYPES, FILTERS, INTERPOLATIONS, TONES
from pixfeed.plan.table import CONVERT, COPY, FILTER, OPCODES, PICK, RESAMPLE, TONE, WARP, Plan


def _describe(run: NDArray[np.void]) -> str:
    operation = run[0]
    y, x, opcode, mode = operation["y"], operation["x"], operation["opcode"], operation["mode"]
    parts = [f"{y['length']} x {x['length']}"]
    if opcode == CONVERT:
        parts.append(f"{'scaled to' if operation['constants'] >= 0 else 'as'} {DTYPES[mode]}")
    elif opcode in (WARP, PICK):
        kind = "perspective" if operation["projection"]["matrix"][6:8].any() else "affine"
        merged = " with a resize merged in" * int(operation["projection"]["resizes"])
        parts.append(f"{INTERPOLATIONS[mode]} {kind}{merged} to {y['size']} x {x['size']}")
    elif opcode == RESAMPLE:
        parts.append(f"{INTERPOLATIONS[mode]} to {y['scaled']} x {x['scaled']}")
    elif opcode in (TONE, FILTER):
        parts.append(" + ".join((TONES if opcode == TONE else FILTERS)[kind] for kind in run["mode"]))
    elif opcode == COPY and operation["constants"] >= 0:
        parts.append(f"{BORDERS[mode]} padding")
    if (y["size"], x["size"]) != (y["scaled"], x["scaled"]):
        parts.append(f"window of {y['size']} x {x['size']}")
    parts += [
        f"flipped {way}" for way, axis in (("vertically", y), ("horizontally", x)) if axis["direction"] != axis["step"]
    ]
    return f"{OPCODES[opcode]}: {', '.join(parts)}"


def describe_row(plan: Plan, number: int) -> list[str]:
    """What the row reads, and then one line per pass."""
    row = plan.rows[number]
    top, left, bottom, right = plan.regions[row["source"]].tolist()
    lines, left_to_do = (
        [f"read: rows {top} to {bottom}, columns {left} to {right}"],
        plan.operations[number, : row["count"]],
    )
    while len(left_to_do):
        run, left_to_do = np.split(left_to_do, [left_to_do[0]["run"]])
        lines.append(_describe(run))
    return lines
