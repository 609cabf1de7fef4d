"""A stand-in for a Hugging Face data set, which decodes its images where no other stand-in can reach."""

import io
import os
import sys
from collections.abc import Callable
from typing import Any

from PIL import ExifTags, Image

from pixfeed.sources.datasets.stand_ins import open_image

_PNG_TAGS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")  # the chunks that may hold an orientation


def is_hugging_faces(dataset: Any) -> bool:
    """Tell whether it is a `datasets.Dataset` itself."""
    return type(dataset) is getattr(sys.modules.get("datasets"), "Dataset", None)


class Rows:
    """Gives a data set's items, with the twin of its transform. If it `opens_files`, their images are still unread."""

    def __init__(self, dataset: Any, transform: Callable[[Any], Any] | None, opens_files: bool) -> None:
        image_feature = sys.modules["datasets"].Image
        self._dataset = dataset
        self._transform = transform
        self._rows = dataset.with_format(None)
        self._features = {}
        for name, feature in dataset.features.items():
            if opens_files and type(feature) is image_feature and feature.decode:
                self._features[name] = feature
                self._rows = self._rows.cast_column(name, image_feature(decode=False))

    @classmethod
    def of(cls, dataset: Any, twin: Callable[[Any], Any], opens_files: bool) -> Any:
        """Return the stand-in for a data set; or the data set, if it has another format than a transform or none."""
        settings = dataset.format
        if settings["type"] not in (None, "custom") or set(settings["columns"]) != set(dataset.column_names):
            return dataset
        return cls(dataset, twin(settings["format_kwargs"].get("transform")), opens_files)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)

    def __getitem__(self, key: Any) -> Any:
        if not hasattr(key, "__index__"):
            return self._dataset[key]
        row = self._rows[key]
        for name, feature in self._features.items():
            if row[name] is not None:
                row[name] = _unread(row[name], feature.mode) or feature.decode_example(row[name])
        if self._transform is None:
            return row
        columns = self._transform({name: [value] for name, value in row.items()})
        return {name: column[0] for name, column in columns.items()}


def _unread(stored: dict[str, Any], mode: str | None) -> Image.Image | None:
    """Open an image, unless the data set would fetch, turn or convert it."""
    content = stored["bytes"]
    if content is None and os.path.isfile(stored["path"] or ""):
        with open(stored["path"], "rb") as file:
            content = file.read()
    if content is None:
        return None
    image = open_image(io.BytesIO(content))
    if image.format == "PNG":  # asking Pillow would decode it
        may_be_turned = any(tag in content for tag in _PNG_TAGS)
    else:
        may_be_turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
    return None if may_be_turned or mode not in (None, image.mode) else image
