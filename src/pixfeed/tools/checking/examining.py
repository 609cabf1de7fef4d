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
from pixfeed.tools.checking.pixels import pixels_in_array, pixels_in_file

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
                if _note_image(findings, originals, row, index):
                    _note_annotations(findings, source, originals, row, index)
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


def _note_image(findings: Findings, originals: Originals, row: int, index: int) -> bool:
    """Note an image's type, values, digest and size. Returns False if it proves unreadable."""
    inputs = originals.inputs
    try:
        content = originals.stored.content(row)
        if isinstance(content, bytes):
            pixels = pixels_in_file(content, inputs.header_in(row), inputs.decoding)
        else:
            pixels = pixels_in_array(content)
            content = repr(content.shape).encode() + content.tobytes()
    except Exception as error:  # libraries raise many kinds
        findings.unreadable[index] = cause_of(error)
        return False
    findings.modes[pixels.encoding] += 1
    findings.widen_range(pixels.lowest, pixels.highest)
    if pixels.doubt:
        findings.odd_pixels[index] = pixels.doubt
    if TILE in originals.columns:  # the tiles of one image are no copies of each other
        content += originals.columns[TILE][row][:2].tobytes()
    findings.digests[index] = hashlib.sha256(content).digest()[:_DIGEST_BYTES]
    findings.sizes[_size_of(originals, row)] += 1
    return True


def _size_of(originals: Originals, row: int) -> tuple[int, int]:
    images = originals.inputs.images
    return images.height.item(row), images.width.item(row)


def _note_annotations(findings: Findings, source: Source, originals: Originals, row: int, index: int) -> None:
    """Count a sample's labels, and note the first way in which its annotations disagree with its image or classes."""
    names = ["boxes", "box_labels", "keypoints", "label"]
    if source.classes:  # a mask is read again only if there is something to compare it with
        names.append("mask")
    sample = {name: np.asarray(originals.columns[name][row]) for name in names if name in originals.columns}
    labels = sample.get("box_labels", sample.get("label"))
    if labels is not None and labels.dtype.kind in "iu":
        findings.labels.update(labels.ravel().tolist())
    class_doubt = _doubt_about_classes(sample, len(source.classes)) if source.classes else None
    if class_doubt:
        findings.beyond_classes += 1
    doubt = class_doubt
    if "boxes" in sample or "keypoints" in sample:
        doubt = _doubt_about_places(sample, *_size_of(originals, row)) or class_doubt
    if doubt:
        findings.doubtful[index] = doubt


def _doubt_about_places(sample: dict[str, NDArray[Any]], height: int, width: int) -> str | None:
    limits = np.array([width, height]) + _SLACK
    image = f"the {height} x {width} image"

    boxes = np.reshape(sample.get("boxes", ()), (-1, 4))
    reaches_outside = ((boxes[:, :2] < -_SLACK) | (boxes[:, 2:] > limits)).any(axis=1)
    if reaches_outside.any():
        return f"its box {_first(boxes, reaches_outside)} reaches outside {image}"
    is_empty = (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    if is_empty.any():
        return f"its box {_first(boxes, is_empty)} has no area"

    keypoints = np.reshape(sample.get("keypoints", ()), (-1, 3))
    places = keypoints[keypoints[:, 2] == _VISIBLE, :2]
    is_outside = ((places < -_SLACK) | (places > limits)).any(axis=1)
    if is_outside.any():
        return f"its visible keypoint {_first(places, is_outside)} is outside {image}"
    return None


def _first(coordinates: NDArray[Any], is_marked: Any) -> Any:
    """The first marked row, rounded for a message."""
    return coordinates[is_marked.argmax()].astype(float).round(1).tolist()


def _doubt_about_classes(sample: dict[str, NDArray[Any]], class_count: int) -> str | None:
    for name in ("mask", "label"):
        values = sample.get(name)
        if values is None or values.dtype.kind not in "iu":
            continue
        unknown = values[(values < 0) | (values >= class_count)]
        if name == "mask":
            unknown = unknown[unknown != IGNORE]
        if len(unknown):
            return f"its {name} has the value {unknown.min()}, but there are {class_count} classes"
    return None
