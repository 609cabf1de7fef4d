"""Read some samples as a loader would, and note everything about them."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.files import cause_of
from pixfeed.errors import BadSample
from pixfeed.fields.mask_fill import IGNORE
from pixfeed.fields.names import TILE
from pixfeed.fields.schema import Schema
from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.program import Program
from pixfeed.runner.reading import Originals, read_originals
from pixfeed.sources.base import Source
from pixfeed.steps.base import Step
from pixfeed.steps.randomness import Rng
from pixfeed.tools.checking.pixels import pixels_in

_SLACK = 1.0  # pixels by which rounding may put a box or a point outside
_VISIBLE = 2
_DIGEST_BYTES = 16


class _OnePixel(Step):
    """The middle one. Every file that is not read by the window is still read to its end."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        side = np.ones_like(images.height)  # for each row, so that it may grow to a pixel of a smaller partner
        return [Window(images.height // 2, images.width // 2, side, side)]


@dataclass
class Findings:
    """Problems are by sample. A loader raises an error for the `unreadable`, and mends or passes the `doubtful`."""

    unreadable: dict[int, str] = field(default_factory=dict)
    doubtful: dict[int, str] = field(default_factory=dict)
    odd_pixels: dict[int, str] = field(default_factory=dict)
    digests: dict[int, bytes] = field(default_factory=dict)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    modes: Counter[str] = field(default_factory=Counter)
    labels: Counter[int] = field(default_factory=Counter)
    beyond_classes: int = 0  # how many samples have a label or a mask value that is no class
    lowest: float = np.inf  # of the values of deep images
    highest: float = -np.inf

    def widen_range(self, lowest: float, highest: float) -> None:
        self.lowest = min(self.lowest, lowest)
        self.highest = max(self.highest, highest)


def examine(source: Source, span: range) -> Findings:
    """Read the samples at these indices. Those that fail are left out, and the rest are tried again."""
    findings = Findings()
    indices = np.arange(span.start, span.stop)
    while len(indices):
        try:
            originals = _loaded(source, indices)
        except BadSample as first:
            errors = [first, *first.others]
            for error in errors:
                findings.unreadable.setdefault(int(indices[error.sample]), str(error))
            indices = np.delete(indices, [error.sample for error in errors])
        else:
            for row, index in enumerate(indices.tolist()):
                _note(findings, source, originals, row, index)
            break
    return findings


def _loaded(source: Source, indices: NDArray[np.int64]) -> Originals:
    """These samples, once their images and targets have been through the runner. Raises BadSample."""
    originals = read_originals(source, indices)
    schema = Schema(inferred=source.field_kinds)
    targets = {name: column for name, column in originals.columns.items() if schema.kind(name).follows_pixels}
    program = Program([_OnePixel()], schema, ("image", *targets), targets)
    if source.hidden_fields:
        originals.columns.update(source.fields(source.hidden_fields, indices, originals.inputs.images))
    hidden = {name: originals.columns[name] for name in source.hidden_fields}
    Job(program, originals.inputs, targets | hidden, Draws(0, 0, indices), JobOptions()).run()
    return originals


def _note(findings: Findings, source: Source, originals: Originals, row: int, index: int) -> None:
    content = originals.stored.content(row)
    try:
        pixels = pixels_in(content, originals.inputs.decoding)
    except Exception as error:  # libraries raise many kinds
        findings.unreadable[index] = cause_of(error)
        return
    findings.modes[pixels.encoding] += 1
    findings.widen_range(pixels.lowest, pixels.highest)
    if pixels.doubt:
        findings.odd_pixels[index] = pixels.doubt
    if not isinstance(content, bytes):
        content = repr(content.shape).encode() + content.tobytes()
    if TILE in originals.columns:  # the tiles of one image are no copies of each other
        content += originals.columns[TILE][row][:2].tobytes()
    findings.digests[index] = hashlib.sha256(content).digest()[:_DIGEST_BYTES]

    height = int(originals.inputs.images.height[row])
    width = int(originals.inputs.images.width[row])
    findings.sizes[height, width] += 1

    names = ["boxes", "box_labels", "keypoints", "label"]
    if source.classes:  # a mask is read again only if there is something to compare it with
        names.append("mask")
    sample = {name: originals.columns[name][row] for name in names if name in originals.columns}
    labels = np.ravel(sample.get("box_labels", sample.get("label", ())))
    if labels.dtype.kind in "iu":
        findings.labels.update(labels.tolist())
    class_doubt = _doubt_about_classes(sample, len(source.classes))
    if class_doubt:
        findings.beyond_classes += 1
    doubt = _doubt_about_places(sample, height, width) or class_doubt
    if doubt:
        findings.doubtful[index] = doubt


def _doubt_about_places(sample: dict[str, Any], height: int, width: int) -> str | None:
    limits = np.array([width, height]) + _SLACK
    image = f"the {height} x {width} image"
    for box in np.reshape(sample.get("boxes", ()), (-1, 4)):
        if (box[:2] < -_SLACK).any() or (box[2:] > limits).any():
            return f"its box {_rounded(box)} reaches outside {image}"
        if (box[2:] <= box[:2]).any():
            return f"its box {_rounded(box)} has no area"
    keypoints = np.reshape(sample.get("keypoints", ()), (-1, 3))
    places = keypoints[keypoints[:, 2] == _VISIBLE, :2]
    is_outside = ((places < -_SLACK) | (places > limits)).any(axis=1)
    if is_outside.any():
        return f"its visible keypoint {_rounded(places[is_outside.argmax()])} is outside {image}"
    return None


def _rounded(coordinates: NDArray[Any]) -> Any:
    return coordinates.astype(float).round(1).tolist()


def _doubt_about_classes(sample: dict[str, Any], class_count: int) -> str | None:
    if not class_count:
        return None
    for name in ("mask", "label"):
        values = np.unique(sample.get(name, ()))
        unknown = values[(values < 0) | (values >= class_count)]
        if name == "mask":
            unknown = unknown[unknown != IGNORE]
        if len(unknown) and values.dtype.kind in "iu":
            return f"its {name} has the value {unknown[0]}, but there are {class_count} classes"
    return None
