"""Steps on one image at a time."""

import os
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.arguments import flag, seed_bits
from pixfeed.cpu.backend import Execution
from pixfeed.drawing import draw_plan
from pixfeed.dtypes import numpy_dtype
from pixfeed.errors import RowError, SampleError
from pixfeed.reading.inputs import Inputs
from pixfeed.reading.pillow import to_rgb
from pixfeed.steps.base import Step, checked_steps
from pixfeed.stored import InArrays, InBytes, InFiles, Stored, checked_pixels, encoded_path

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
AnyImage: TypeAlias = NDArray[Any] | Image.Image | Encoded

_FIRST = np.zeros(1, np.int64)


def _locate(image: AnyImage) -> tuple[Stored, str]:
    if isinstance(image, str | os.PathLike):
        return InFiles(encoded_path(image) + b"\0", _FIRST), os.fspath(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return InBytes([bytes(image)]), "the given bytes"
    pixels = to_rgb(image) if isinstance(image, Image.Image) else checked_pixels("the image", image, "HWC")
    return InArrays([pixels]), "the given image"


def transform(
    stored: Stored,
    steps: tuple[Step, ...] = (),
    fields: Mapping[str, Any] | None = None,
    seed: int = 0,
    exif: bool = True,
) -> NDArray[Any]:
    """One stored image after the steps, as (H, W, C), or (n, H, W, C) if they make several. Raises RowError."""
    inputs = Inputs(stored, exif)
    plan = draw_plan(steps, inputs.images, fields or {}, seed, 0, _FIRST)
    out = np.empty((plan.copies, plan.height[0], plan.width[0], plan.channels), numpy_dtype(plan.dtype))
    if plan.copies > 1 and (np.ptp(plan.height) or np.ptp(plan.width)):
        raise RowError(0, "its crops end up with different sizes")
    execution = Execution(plan, inputs)
    execution.aim(0, out)
    for error in execution.run(0, 1):
        raise error
    return out[0] if plan.grouping == "single" else out


class Pipeline:
    """The steps without a loader. It can be pickled, and called from many threads at once.

    >>> pf.Pipeline([pf.Resize(16), pf.CenterCrop(12)])(np.zeros((48, 64, 3), np.uint8)).shape
    (12, 12, 3)
    """

    def __init__(self, steps: Step | Iterable[Step] = (), *, exif: bool = True) -> None:
        self.steps, self.exif = checked_steps(steps), flag("exif", exif)

    @overload
    def __call__(self, sample: AnyImage, seed: int | None = None) -> NDArray[Any]: ...
    @overload
    def __call__(self, sample: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]: ...
    def __call__(self, sample: AnyImage | Mapping[str, Any], seed: int | None = None) -> NDArray[Any] | dict[str, Any]:
        """Transform an (H, W, C) array, a PIL image, a path, a file's bytes, or a dict with one of those as "image".

        The result is a new (H, W, C) array, or a dict that holds one. Without a seed, every call draws afresh.
        """
        fields = dict(sample) if isinstance(sample, Mapping) else {"image": sample}
        if "image" not in fields:
            raise ValueError(f"a sample needs an 'image' field, and this one has {list(fields)}")
        stored, name = _locate(fields["image"])
        others = {key: [value] for key, value in fields.items() if key != "image"}
        try:
            image = transform(
                stored, self.steps, others, seed_bits(secrets.randbits(64) if seed is None else seed), self.exif
            )
        except RowError as error:
            raise SampleError(name, None, str(error)) from error.__cause__
        return fields | {"image": image} if isinstance(sample, Mapping) else image

    def __repr__(self) -> str:
        return f"Pipeline([{', '.join(map(str, self.steps))}])"


def decode(path_or_bytes: Encoded, *, exif: bool = True) -> NDArray[np.uint8]:
    """An image file as (H, W, 3) uint8 RGB, turned upright. Its format is read from its content, not its name."""
    if not isinstance(path_or_bytes, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"decode takes a path or bytes, not a {type(path_or_bytes).__name__}")
    return Pipeline(exif=exif)(path_or_bytes, seed=0)
