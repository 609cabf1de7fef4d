"""Steps on one image at a time."""

import os
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.arguments import flag, seed_bits
from pixfeed.columns import Column
from pixfeed.errors import RowError, SampleError
from pixfeed.reading.inputs import Inputs
from pixfeed.reading.pillow import read_mask, to_rgb
from pixfeed.steps.base import Step, checked_steps
from pixfeed.stored import InArrays, InBytes, InFiles, Stored, checked_pixels, encoded_path
from pixfeed.targets.rules import checked_rules
from pixfeed.work.single import FIRST, run_single
from pixfeed.work.work import Brief

Encoded: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
AnyImage: TypeAlias = NDArray[Any] | Image.Image | Encoded


def _locate(image: AnyImage) -> tuple[Stored, str]:
    if isinstance(image, str | os.PathLike):
        return InFiles(encoded_path(image) + b"\0", FIRST), os.fspath(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return InBytes([bytes(image)]), "the given bytes"
    pixels = to_rgb(image) if isinstance(image, Image.Image) else checked_pixels("the image", image, "HWC")
    return InArrays([pixels]), "the given image"


class Pipeline:
    """The steps without a loader. It can be pickled, and called from many threads at once.

    >>> pf.Pipeline([pf.Resize(16), pf.CenterCrop(12)])(np.zeros((48, 64, 3), np.uint8)).shape
    (12, 12, 3)
    """

    def __init__(
        self,
        steps: Step | Iterable[Step] = (),
        *,
        exif: bool = True,
        skeleton: Any = None,
        mask_fill: int = 255,
        field_kinds: Mapping[str, str] | None = None,
    ) -> None:
        self.steps, self.exif = checked_steps(steps), flag("exif", exif)
        self._rules = checked_rules(skeleton, mask_fill, field_kinds)
        self._made = tuple(name for step in self.steps for name in step.makes)
        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, or moved "outside"

    @overload
    def __call__(self, sample: AnyImage, seed: int | None = None) -> NDArray[Any]: ...
    @overload
    def __call__(self, sample: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]: ...
    def __call__(self, sample: AnyImage | Mapping[str, Any], seed: int | None = None) -> NDArray[Any] | dict[str, Any]:
        """Transform an (H, W, C) array, a PIL image, a path, a file's bytes, or a dict with one of those as "image".

        The result is a new (H, W, C) array, or a dict in which masks, boxes and keypoints have followed it, and the
        steps are added to any `transform`. Without a seed, every call draws afresh.
        """
        fields: dict[str, Any] = dict(sample) if isinstance(sample, Mapping) else {"image": sample}
        if "image" not in fields:
            raise ValueError(f"a sample needs an 'image' field, and this one has {list(fields)}")
        stored, name = _locate(fields["image"])
        before = fields.get("transform", ())
        skipped = ("image", "source_size", "image_size", "transform")
        columns: dict[str, Column] = {key: [value] for key, value in fields.items() if key not in skipped}
        names = ("image", *columns, *self._made, *["transform"] * (np.shape(before) == (3, 3)))
        try:
            if isinstance(fields.get("mask"), str | os.PathLike) and self._rules.kind("mask") == "mask":
                columns["mask"] = [read_mask(encoded_path(fields["mask"]))]
            seed = seed_bits(secrets.randbits(64) if seed is None else seed)
            made, dropped = run_single(Brief(self.steps, self._rules, names), Inputs(stored, self.exif), columns, seed)
        except RowError as error:
            raise SampleError(name, None, str(error)) from error.__cause__
        self.dropped.update(dropped)
        if "transform" in made:
            made["transform"] = made["transform"] @ np.asarray(before)
        image: NDArray[Any] = made["image"]
        return fields | made if isinstance(sample, Mapping) else image

    def __repr__(self) -> str:
        return f"Pipeline([{', '.join(map(str, self.steps))}])"


def decode(path_or_bytes: Encoded, *, exif: bool = True) -> NDArray[np.uint8]:
    """An image file as (H, W, 3) uint8 RGB, turned upright. Its format is read from its content, not its name."""
    if not isinstance(path_or_bytes, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"decode takes a path or bytes, not a {type(path_or_bytes).__name__}")
    return Pipeline(exif=exif)(path_or_bytes, seed=0)
