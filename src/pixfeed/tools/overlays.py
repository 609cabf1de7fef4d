"""Draw one image's targets over its picture, for `show`."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pixfeed.errors import printable
from pixfeed.fields.outlines.paths import corners_of, rings_of
from pixfeed.fields.skeleton import BY_COUNT, Skeleton

Colour: TypeAlias = tuple[int, ...]

DRAWN_FIELDS = (
    "mask",
    "instance_masks",
    "pafs",
    "heatmaps",
    "boxes",
    "box_labels",
    "keypoints",
    "polygons",
    "oriented_boxes",
)

_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)
_HUE_STEP = 0.618034  # of a turn; the golden ratio keeps any run of hues well apart
_IGNORED_CLASS = 255  # in a mask
_KEYPOINT_RADIUS = 1.5
_LABEL_FONT_SIZE = 10
_LONGEST_LABEL = 40  # characters


def class_name(label: Any, classes: Sequence[str]) -> str:
    """Return the name of the class that a label is the number of, or else the label itself, as text safe to print."""
    return printable(classes[int(label)] if label in range(len(classes)) else label)


def _colour(number: int) -> Colour:
    """Return the bright colour that stands for an object or a class with this number."""
    shares = colorsys.hsv_to_rgb((number * _HUE_STEP) % 1, 0.85, 1)
    return tuple(round(255 * share) for share in shares)


def _tint(picture: Image.Image, colours: Any, opacity: NDArray[Any], smooth: bool = False) -> None:
    """Lay one colour, or one for each cell, over the picture. The (H, W) `opacity` is stretched to cover it."""
    rgb = np.broadcast_to(colours, (*opacity.shape, 3))
    alpha = 255 * opacity.clip(0, 1)
    layer = Image.fromarray(np.dstack([rgb, alpha]).astype(np.uint8))
    layer = layer.resize(picture.size, Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST)
    picture.paste(layer, mask=layer)


def class_colours(mask: NDArray[Any]) -> NDArray[Any]:
    """Return the colour of each of a mask's pixels. Each class has its own, and the ignored pixels are white."""
    classes, places = np.unique(mask, return_inverse=True)
    palette = [_WHITE if number == _IGNORED_CLASS else _colour(int(number)) for number in np.nan_to_num(classes)]
    colours: NDArray[Any] = np.array(palette)[places.reshape(mask.shape)]
    return colours


def _draw_class_mask(picture: Image.Image, mask: NDArray[Any]) -> None:
    """Tint each class but 0."""
    _tint(picture, class_colours(mask), opacity=0.5 * (mask != 0))


def _draw_loss_mask(picture: Image.Image, mask: NDArray[Any]) -> None:
    """Darken the picture where the loss is ignored."""
    _tint(picture, _BLACK, opacity=0.7 * (1 - mask / 255))


def _draw_limb_fields(picture: Image.Image, pafs: NDArray[Any]) -> None:
    """Tint each cell by the direction of its strongest limb, as a hue."""
    vectors = pafs[0::2] + 1j * pafs[1::2]
    strongest_limb = abs(vectors).argmax(axis=0)
    strongest = np.take_along_axis(vectors, strongest_limb[None], axis=0)[0]
    primaries = np.arange(3) * 2 * np.pi / 3  # the directions that are red, green and blue
    colours = 127.5 * (1 + np.cos(np.angle(strongest)[..., None] - primaries))
    _tint(picture, colours, opacity=0.45 * abs(strongest))


def _draw_heatmaps(picture: Image.Image, heatmaps: NDArray[Any]) -> None:
    """Lighten the picture round every joint."""
    has_background = np.median(heatmaps[-1]) > 0.5  # OpenPose's last map is that, and is 1 nearly everywhere
    joints = heatmaps[:-1] if has_background else heatmaps
    _tint(picture, _WHITE, opacity=0.9 * joints.max(axis=0), smooth=True)


def _draw_boxes(
    pen: ImageDraw.ImageDraw, targets: Mapping[str, NDArray[Any]], zoom: NDArray[Any], classes: Sequence[str]
) -> None:
    """Outline each oriented box, or else each upright one. Write its class's name there if its label is a number."""
    labels = targets.get("box_labels")
    font = ImageFont.load_default(_LABEL_FONT_SIZE)
    is_oriented = "oriented_boxes" in targets
    for number, box in enumerate(targets.get("oriented_boxes" if is_oriented else "boxes", ())):
        if is_oriented:
            points = corners_of(box[None])[0] * zoom
            corners = points[points[:, 1].argsort()].ravel().tolist()  # the highest first
            pen.polygon(points.ravel().tolist(), outline=_colour(number))
        else:
            corners = np.sort(box.reshape(2, 2) * zoom, axis=0).ravel().tolist()
            pen.rectangle(corners, outline=_colour(number))
        if labels is not None and labels.dtype.kind in "iuf":
            name = class_name(labels[number].item(), classes)
            text = f" {name[:_LONGEST_LABEL]} "
            top_left = corners[:2]
            pen.rectangle(pen.textbbox(top_left, text, font), _colour(number))
            pen.text(top_left, text, "black", font)


def _draw_skeleton(pen: ImageDraw.ImageDraw, points: NDArray[Any], skeleton: Skeleton | None, colour: Colour) -> None:
    """Draw one object's labelled keypoints, and the limbs between them."""
    if not skeleton or not skeleton.limbs:
        skeleton = BY_COUNT.get(len(points), Skeleton())
    is_labelled = points[:, 2] > 0
    for start, end in skeleton.limbs:
        if max(start, end) < len(points) and is_labelled[start] and is_labelled[end]:
            pen.line(points[[start, end], :2].ravel().tolist(), colour)
    for x, y, _ in points[is_labelled].tolist():
        pen.ellipse((x - _KEYPOINT_RADIUS, y - _KEYPOINT_RADIUS, x + _KEYPOINT_RADIUS, y + _KEYPOINT_RADIUS), colour)


def draw_targets(
    picture: Image.Image,
    size: tuple[int, int],
    targets: Mapping[str, NDArray[Any]],
    classes: Sequence[str],
    skeleton: Skeleton | None,
    is_loss_mask: bool,
) -> None:
    """Draw on the picture those of DRAWN_FIELDS that are among the `targets`.

    `size` is the width and height of the image that the targets belong to; the picture may be a zoomed copy of it. With
    `is_loss_mask`, the mask holds no classes, but is 0 where the loss is ignored.
    """
    if "mask" in targets and targets["mask"].ndim == 2:
        draw_mask = _draw_loss_mask if is_loss_mask else _draw_class_mask
        draw_mask(picture, targets["mask"])
    for number, mask in enumerate(targets.get("instance_masks", ())):
        _tint(picture, _colour(number), opacity=0.45 * (mask != 0))
    if "pafs" in targets and len(targets["pafs"]):
        _draw_limb_fields(picture, targets["pafs"])
    if "heatmaps" in targets:
        _draw_heatmaps(picture, targets["heatmaps"])

    pen = ImageDraw.Draw(picture)
    zoom = np.divide(picture.size, size)
    for number, path in enumerate(targets.get("polygons", ())):
        for ring in rings_of(path):
            pen.polygon((ring * zoom).ravel().tolist(), outline=_colour(number))
    _draw_boxes(pen, targets, zoom, classes)
    for number, points in enumerate(targets.get("keypoints", ())):
        _draw_skeleton(pen, points * (*zoom, 1), skeleton, _colour(number))
