"""MixUp and CutMix, in place on a finished batch."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.blend import RUN, blend
from pixfeed.backends.cuda import mixing
from pixfeed.backends.cuda.device import Device
from pixfeed.errors import BadSample
from pixfeed.fields.rules import GEOMETRY, LAYERS, Rules
from pixfeed.fields.undeclared import refuse_geometry
from pixfeed.runner.brief import Placed
from pixfeed.runner.canvas import Arrays
from pixfeed.runner.phases import Phases, Task, pieces_of, together
from pixfeed.steps.barriers import MixUp
from pixfeed.steps.randomness import Rng
from pixfeed.support.tensors import is_tensor

_BYTES_PER_TASK, _BYTES_AT_ONCE = 16 << 20, 1 << 18
_OTHER_LABEL_NAMES = ("labels", "target", "targets", "class", "cls", "fine_label", "y")


def soft_labels(column: Any, class_count: int) -> NDArray[Any]:
    """Class numbers as rows of probabilities. Labels that are real numbers, or rows already, stay what they are."""
    labels = np.asarray(column)
    if labels.dtype.kind == "f" or labels.ndim > 1:
        return labels if labels.dtype.kind == "f" else labels.astype(np.float32)
    if (wrong := (labels < 0) | (labels >= class_count)).any():
        raise BadSample(int(wrong.argmax()), f"its label is {labels[wrong][0]}, but mixing has {class_count} classes")
    rows = np.zeros((len(labels), class_count), np.float32)
    rows[np.arange(len(labels)), labels.astype(np.int64)] = 1
    return rows


def _mix(images: NDArray[Any], share: float, first: int, end: int) -> list[BadSample]:
    blend(images, len(images), images[0].size, first, end, np.array(share), np.empty(2 * RUN, np.float32))
    return []


def _paste(images: NDArray[Any], window: tuple[slice, ...]) -> list[BadSample]:
    part = images[window]
    last = part[-1].copy()
    step = max(_BYTES_AT_ONCE // max(last.nbytes, 1), 1)  # NumPy copies aside whatever overlaps
    for end in range(len(part), 1, -step):
        part[max(end - step, 1) : end] = part[max(end - step, 1) - 1 : end - 1]
    part[0] = last
    return []


def _refuse_unmixable(item: Placed, name: str, fields: Arrays, rules: Rules, sides: tuple[int, ...]) -> None:
    if rules.kind(name) != "plain" or name == "heatmaps":
        raise BadSample(0, f"{item}: the field {name!r} cannot be mixed. Leave it out of fields, or use Mosaic")
    if name in rules.declared or name in GEOMETRY:
        return
    if "label" not in fields and name.lower() in _OTHER_LABEL_NAMES:
        remedy = f"Call it 'label', or give field_kinds={{{name!r}: 'plain'}}"
        raise BadSample(0, f"{item} mixes the field 'label', and {name!r} would stay unmixed. {remedy}")
    heights, widths = (np.full(len(fields["image"]), side) for side in sides)
    refuse_geometry(name, fields[name], heights, widths)


def blended(
    item: Placed, rng: Rng, fields: Arrays, rules: Rules, class_count: int, channels_first: bool, device: Device | None
) -> Phases[Arrays]:
    images, is_mix_up = fields["image"], isinstance(item.step, MixUp)
    layers = [name for name in fields if rules.kind(name) in LAYERS and not is_mix_up]
    sides = images.shape[2:] if channels_first else images.shape[1:3]
    for name in fields.keys() - {"image", *layers}:
        _refuse_unmixable(item, name, fields, rules, sides)
    share = float(rng.beta(item.step.alpha)[0])  # type: ignore[attr-defined]
    if is_mix_up and device and is_tensor(images):
        yield from together([partial(mixing.mix, device, images, share)])
    elif is_mix_up:
        pieces = pieces_of(images[0].size, images.nbytes // _BYTES_PER_TASK + 1)
        yield from together([partial(_mix, images, share, *piece) for piece in pieces])
    else:
        spans = []
        for side in sides:
            middle, half = int(rng.up_to(side - 1)[0]), int(0.5 * math.sqrt(1 - share) * side)
            spans.append(slice(max(middle - half, 0), min(middle + half, side)))
        share = 1 - math.prod(span.stop - span.start for span in spans) / math.prod(sides)
        tasks: list[Task] = []
        for array in (fields[name] for name in ("image", *layers)):
            window = (*[slice(None)] * (2 if channels_first and array.ndim == 4 else 1), *spans)
            tasks.append(
                partial(mixing.paste, device, array, window)
                if device and is_tensor(array)
                else partial(_paste, array, window)
            )
        yield from together(tasks)
    if "label" not in fields or "label" in layers:
        return fields
    labels = soft_labels(fields["label"], class_count)
    return fields | {"label": labels * share + np.roll(labels, 1, axis=0) * (1 - share)}
