"""Draw one image's targets over its picture."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pixfeed.errors import printable
from pixfeed.fields.skeleton import BY_COUNT, Skeleton

DRAWN = ("mask", "instance_masks", "pafs", "heatmaps", "boxes", "box_labels", "keypoints")
_IGNORED = 255


def class_name(number: float, classes: Sequence[str]) -> str:
    return printable(classes[int(number)] if number == int(number) and 0 <= number < len(classes) else number)


def _colour(number: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.85, 1))


def _tint(picture: Image.Image, colours: Any, opacity: NDArray[Any], smooth: bool = False) -> None:
    layer = np.dstack([np.broadcast_to(colours, (*opacity.shape, 3)), 255 * opacity.clip(0, 1)]).astype(np.uint8)
    resized = Image.fromarray(layer).resize(
        picture.size, Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    )
    picture.paste(resized, mask=resized)


def _draw_mask(picture: Image.Image, mask: NDArray[Any], marks_loss: bool) -> None:
    if marks_loss:
        _tint(picture, 0, 0.7 * (1 - mask / 255))
        return
    values, numbers = np.unique(mask, return_inverse=True)
    colours = np.array([(255,) * 3 if value == _IGNORED else _colour(int(value)) for value in np.nan_to_num(values)])
    _tint(picture, colours[numbers.reshape(mask.shape)], 0.5 * (mask != 0))


def _draw_limb_fields(picture: Image.Image, pafs: NDArray[Any]) -> None:
    """The strongest limb's direction, as a hue."""
    vectors = pafs[0::2] + 1j * pafs[1::2]
    strongest = np.take_along_axis(vectors, abs(vectors).argmax(axis=0)[None], axis=0)[0]
    colours = 127.5 * (1 + np.cos(np.angle(strongest)[..., None] - np.arange(3) * 2 * np.pi / 3))
    _tint(picture, colours, 0.45 * abs(strongest))


def _draw_skeleton(
    pen: ImageDraw.ImageDraw, points: NDArray[Any], skeleton: Skeleton | None, colour: tuple[int, ...]
) -> None:
    skeleton = skeleton if skeleton and skeleton.limbs else BY_COUNT.get(len(points), Skeleton())
    for limb in map(list, skeleton.limbs):
        if max(limb) < len(points) and (points[limb, 2] > 0).all():
            pen.line(points[limb, :2].ravel().tolist(), colour)
    for x, y, _ in points[points[:, 2] > 0].tolist():
        pen.ellipse((x - 1.5, y - 1.5, x + 1.5, y + 1.5), colour)


def draw_targets(
    picture: Image.Image,
    size: tuple[int, int],
    targets: Mapping[str, NDArray[Any]],
    classes: Sequence[str],
    skeleton: Skeleton | None,
    marks_loss: bool,
) -> None:
    """`size` is the image's own width and height. With `marks_loss`, the mask is 0 where the loss is ignored."""
    if "mask" in targets and targets["mask"].ndim == 2:
        _draw_mask(picture, targets["mask"], marks_loss)
    for number, mask in enumerate(targets.get("instance_masks", ())):
        _tint(picture, _colour(number), 0.45 * (mask != 0))
    if len(targets.get("pafs", ())):
        _draw_limb_fields(picture, targets["pafs"])
    if "heatmaps" in targets:
        _tint(picture, 255, 0.9 * targets["heatmaps"][:-1].max(axis=0), smooth=True)
    pen, font, zoom = ImageDraw.Draw(picture), ImageFont.load_default(10), np.divide(picture.size, size)
    for number, box in enumerate(targets.get("boxes", ())):
        corners = np.sort(box.reshape(2, 2) * zoom, axis=0).ravel().tolist()
        pen.rectangle(corners, outline=_colour(number))
        if "box_labels" in targets and targets["box_labels"].dtype.kind in "iuf":
            name = class_name(targets["box_labels"][number].item(), classes)[:40]
            pen.rectangle(pen.textbbox(corners[:2], f" {name} ", font), _colour(number))
            pen.text(corners[:2], f" {name} ", "black", font)
    for number, points in enumerate(targets.get("keypoints", ())):
        _draw_skeleton(pen, points * (*zoom, 1), skeleton, _colour(number))
