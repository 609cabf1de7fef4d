"""Read some samples as a loader would, and note everything about them."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.decoders import pillow
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import BadSample
from pixfeed.fields.rules import Rules
from pixfeed.runner.brief import Brief, placed
from pixfeed.runner.drawing import Chance
from pixfeed.runner.work import Work, chunks_of
from pixfeed.sources.base import Source
from pixfeed.steps.crop import CenterCrop
from pixfeed.support.columns import Column
from pixfeed.support.threads import stop_if_cancelled

_ONE_PIXEL = placed([CenterCrop(1)])  # every file is still read to its end
_SLACK = 1.0  # pixels by which rounding may put a box or a point outside

Indices = NDArray[np.int64]


@dataclass
class Findings:
    """Problems are by sample. A loader raises an error for the `unreadable`, and mends or passes the `doubtful`."""

    unreadable: dict[int, str] = field(default_factory=dict)
    doubtful: dict[int, str] = field(default_factory=dict)
    digests: dict[int, bytes] = field(default_factory=dict)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    modes: Counter[str] = field(default_factory=Counter)
    labels: Counter[int] = field(default_factory=Counter)


def _run(names: list[str], inputs: Inputs, columns: dict[str, Column], indices: Indices) -> list[BadSample]:
    work = Work(Brief(_ONE_PIXEL, Rules(), ("image", *names)), inputs, columns, Chance(0, 0, indices))
    made, errors = work.allocate(0, len(indices), BatchFormat()), []
    for chunk in chunks_of(work.elapsed, 0, len(indices)):
        stop_if_cancelled()
        errors += work.run(*chunk)
    del made
    return errors


def _doubts(source: Source, sample: dict[str, Any], height: int, width: int) -> str | None:
    limits, size = np.array([width, height]) + _SLACK, f"the {height} x {width} image"
    for box in np.reshape(sample.get("boxes", ()), (-1, 4)):
        if (box[:2] < -_SLACK).any() or (box[2:] > limits).any():
            return f"its box {box.astype(float).round(1).tolist()} reaches outside {size}"
        if (box[2:] <= box[:2]).any():
            return f"its box {box.astype(float).round(1).tolist()} has no area"
    points = np.reshape(sample.get("keypoints", ()), (-1, 3))
    if (outside := (points[:, 2] == 2) & ((points[:, :2] < -_SLACK) | (points[:, :2] > limits)).any(axis=1)).any():
        return f"its visible keypoint {points[outside.argmax(), :2].astype(float).round(1).tolist()} is outside {size}"
    for name in ("mask", "label") if source.classes else ():
        values = np.unique(sample.get(name, ()))
        unknown = values[((values < 0) | (values >= len(source.classes))) & ((values != 255) | (name == "label"))]
        if len(unknown) and values.dtype.kind in "iu":
            return f"its {name} has the value {unknown[0]}, but there are {len(source.classes)} classes"
    return None


def _note(source: Source, indices: Indices, found: Findings) -> list[BadSample]:
    """Nothing is noted unless all of these samples can be read."""
    stored = source.locate(indices)
    inputs = Inputs(stored, None)
    images, columns = inputs.images, source.fields(source.field_names, indices, inputs.images)
    targets = {name: column for name, column in columns.items() if Rules().kind(name) != "plain"}
    if errors := _run(list(targets), inputs, targets, indices):
        return errors
    wanted = ["boxes", "box_labels", "keypoints", "label", *["mask"] * bool(source.classes)]
    looked_at = {name: columns[name] for name in wanted if name in columns}
    for row, (index, height, width) in enumerate(
        zip(*np.array([indices, images.height, images.width]).tolist(), strict=True)
    ):
        content, sample = stored.content(row), {name: column[row] for name, column in looked_at.items()}
        if isinstance(content, bytes):
            found.modes[pillow.format_and_mode(content)] += 1
        else:
            found.modes[f"{content.shape[2]} x {content.dtype}"] += 1
            content = repr(content.shape).encode() + content.tobytes()
        found.digests[index] = hashlib.sha256(content).digest()[:16]
        found.sizes[height, width] += 1
        labels = np.ravel(sample.get("box_labels", sample.get("label", ())))
        found.labels.update(labels.tolist() if labels.dtype.kind in "iu" else ())
        if doubt := _doubts(source, sample, height, width):
            found.doubtful[index] = doubt
    return []


def _without_the_bad(attempt: Callable[[Indices], list[BadSample]], indices: Indices) -> dict[int, str]:
    bad: dict[int, str] = {}
    while len(indices):
        try:
            errors = attempt(indices)
        except BadSample as error:
            errors = [error]
        if not errors:
            break
        bad |= {int(indices[error.sample]): str(error) for error in reversed(errors)}
        indices = np.delete(indices, [error.sample for error in errors])
    return bad


def examine(source: Source, span: range) -> Findings:
    found = Findings()
    found.unreadable = _without_the_bad(lambda indices: _note(source, indices, found), np.arange(span.start, span.stop))
    return found
