"""Look at a batch."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pixfeed.loader.loader import Loader
from pixfeed.loader.look import Look, recall
from pixfeed.plan.primitives import LARGEST
from pixfeed.support.arguments import whole
from pixfeed.support.tensors import as_array
from pixfeed.tools.grid import make_grid
from pixfeed.tools.overlays import DRAWN, class_name, draw_targets

_SMALLEST_TILE, _LARGEST_TILE, _CAPTION_HEIGHT = 96, 368, 18
_PAPER = 255


def _fields(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, Mapping):
        is_one_sample = getattr(batch.get("image"), "ndim", 0) == 3
        return {name: [value] for name, value in batch.items()} if is_one_sample else batch
    if isinstance(batch, tuple):
        look = next(filter(None, map(recall, batch)), None)
        return dict(zip(look.names if look else ("image", "label"), batch, strict=False))
    return {"image": batch}


def _as_rgb(image: NDArray[Any], look: Look | None) -> Image.Image:
    """One image of a batch, with its conversions undone; or stretched to fit, if nothing is known about them."""
    channels_first = look.layout == "NCHW" if look else image.shape[0] <= 4 or image.shape[-1] > 4
    values: NDArray[Any] = np.nan_to_num((np.moveaxis(image, 0, -1) if channels_first else image).astype(np.float32))
    values = (values - look.bias) / look.gain if look else values / LARGEST.get(image.dtype.name, 1)
    slack = 0.5 if look else 0.001  # bicubic floats overshoot, and fills may be any value
    if values.min() < -slack or values.max() > 1 + slack:
        values = (values - values.min()) / max(np.ptp(values), 1e-5)
    pixels = np.rint(values.clip(0, 1) * 255).astype(np.uint8)[..., :: -1 if look and look.reversed else 1]
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]).convert("RGB")


def _zoomed(images: list[Image.Image]) -> list[Image.Image]:
    """At a size that can be seen and has room for a name."""
    longest = max(max(image.size) for image in images)
    zoom = -(-_SMALLEST_TILE // longest) if longest <= _LARGEST_TILE else _LARGEST_TILE / longest
    resampling = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BILINEAR
    return [i.resize((max(round(i.width * zoom), 1), max(round(i.height * zoom), 1)), resampling) for i in images]


def _tiles(images: list[Image.Image], captions: list[str]) -> NDArray[np.uint8]:
    """Equal (C, H, W) tiles."""
    width, height = max(image.width for image in images), max(image.height for image in images)
    font, tiles = ImageFont.load_default(12), []
    for image, caption in zip(images, captions, strict=True):
        tile = Image.new("RGB", (width, height + _CAPTION_HEIGHT * any(captions)), (_PAPER,) * 3)
        tile.paste(image)
        ImageDraw.Draw(tile).text((2, height + 2), caption[:80], "black", font)
        tiles.append(np.asarray(tile).transpose(2, 0, 1))
    return np.stack(tiles)


def _crops(fields: Mapping[str, Any], look: Look | None) -> Iterator[dict[str, NDArray[Any]]]:
    """Each image with its own label and targets."""
    for number, image in enumerate(map(as_array, fields["image"])):
        if image.ndim not in (3, 4):
            raise ValueError(f"show takes a batch of images with channels, and this one's have shape {image.shape}")
        label = {"label": as_array(fields["label"][number])} if "label" in fields else {}
        own = {name: fields[name][number] for name in DRAWN if name in fields} | {"image": image}
        for crop in range(len(image)) if image.ndim == 4 else [None]:
            arrays = {name: as_array(value if crop is None else value[crop]) for name, value in own.items()}
            for name in arrays.keys() & {"pafs", "heatmaps"} if look and look.layout == "NHWC" else ():
                arrays[name] = np.moveaxis(arrays[name], 2, 0)
            yield label | arrays


def _caption(label: NDArray[Any], classes: Sequence[str]) -> str:
    if label.ndim == 1 and label.dtype.kind == "f" and np.isclose(label.sum(), 1):  # mixed
        return ", ".join(
            f"{label[n]:.0%} {class_name(n, classes)}" for n in label.argsort()[:-3:-1].tolist() if label[n]
        )
    return "" if label.ndim else class_name(label.item(), classes)


def show(
    batch_or_loader: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    count: int = 32,
    nrow: int = 8,
    classes: Sequence[str] | None = None,
) -> Image.Image:
    """A picture of up to `count` images of a batch, with normalising undone and class names written under them.

    Boxes, masks, skeletons, heatmaps and limb fields are drawn over them. It also takes one sample's dict.
    A notebook displays the result, and `path` saves it. A loader's next batch is shown without moving it on.
    Images that did not come straight from a loader are stretched to fit, and need `classes` for names.
    """
    fields = _fields(batch_or_loader.peek() if isinstance(batch_or_loader, Loader) else batch_or_loader)
    if "image" not in fields:
        raise ValueError(f"there is no image to show among the fields {list(fields)}")
    look = recall(fields["image"])
    names = classes if classes is not None else look.classes if look else ()
    views = [fields]
    if look and look.is_view:
        listed = [name for name in ("image", *DRAWN) if name in fields]
        views = [{**fields, **{name: fields[name][view] for name in listed}} for view in range(len(fields["image"]))]
    looks = [recall(view["image"]) for view in views]
    in_turn = zip(*(zip(_crops(view, own), repeat(own)) for view, own in zip(views, looks, strict=True)), strict=False)
    crops, own_looks = zip(*islice(chain.from_iterable(in_turn), whole("count", count)), strict=True)
    images = [_as_rgb(crop["image"], own) for crop, own in zip(crops, own_looks, strict=True)]
    pictures, marks_loss = _zoomed(images), not fields.keys().isdisjoint({"weights", "person_center"})
    for picture, image, crop in zip(pictures, images, crops, strict=True):
        draw_targets(picture, image.size, crop, names, look.skeleton if look else None, marks_loss)
    captions = [_caption(crop["label"], names) if "label" in crop else "" for crop in crops]
    picture = Image.fromarray(make_grid(_tiles(pictures, captions), nrow, 4, pad_value=_PAPER).transpose(1, 2, 0))
    if path is not None:
        picture.save(path, None if os.path.splitext(path)[1] else "PNG")
    return picture
