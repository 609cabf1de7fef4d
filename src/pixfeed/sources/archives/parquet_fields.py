"""How the columns of Parquet files become fields, whether the files are read in any order or streamed."""

import io
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import Stored, in_files
from pixfeed.decoders.pillow import header_of, opened
from pixfeed.errors import BadSample, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.parquet_labels import class_numbers, flattened
from pixfeed.sources.archives.parquet_objects import BOX_FORMATS, ObjectsColumn, corners_of, values_in
from pixfeed.sources.archives.parquet_schema import ColumnRoles
from pixfeed.sources.archives.parquet_shapes import (
    KEYPOINTS_KEY,
    OUTLINE_KEY,
    instance_masks,
    keypoint_count,
    keypoints,
)
from pixfeed.sources.archives.pictures import MaskOptions, PictureField, picture_field
from pixfeed.sources.base import Source
from pixfeed.sources.remote.fetching import download
from pixfeed.sources.remote.mounts import is_remote, object_at
from pixfeed.storage.urls import Range
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Ragged

_SAMPLES_CONSULTED = 100  # to learn the format of boxes


class ParquetRows(Source):
    """Samples that are rows. A subclass sets the columns' roles, reads their values, and gives the label."""

    _roles: ColumnRoles

    @abstractmethod
    def _read_values(self, name: str, indices: NDArray[np.int64]) -> Any:
        """These samples' values in one column: an array of plain numbers, or else a list. Raises BadSample."""

    @abstractmethod
    def _path_beside(self, index: int, path: str) -> str:
        """Where a file is that a sample's row only names."""

    def _learn_fields(self, options: MaskOptions, box_format: str | None, first_file: object) -> None:
        """Look at the first rows, to see which columns hold pictures, and what form objects have."""
        self._pictures = self._picture_fields(options)
        self._box_format = one_of("box_format", box_format, (None, *BOX_FORMATS))
        self._box_classes = self.classes
        self._shape_keys: dict[str, str] = {}  # the objects' keys that give further fields, by those fields
        self._keypoint_count = 0
        if objects := self._roles.objects:
            try:
                self._box_format = self._box_format or self._shown_box_format(objects, first_file)
                if self._box_format != "cxcywhn":  # then their units would be in doubt
                    self._find_shapes(objects)
            except BadSample as error:
                raise ValueError(printable(f"one of the first rows of {first_file} is bad: {error}")) from error

    def _picture_fields(self, options: MaskOptions) -> dict[str, PictureField]:
        """Those of the further columns of files that hold masks or pictures, going by the first row."""
        pictures = {}
        for name in self._roles.files:
            with suppress(BadSample):  # it is reported when its turn comes
                read = partial(self._read_file, self._roles.others[name])
                if picture := picture_field(name, len(self), read, self._read_file(self._roles.image, 0), options):
                    pictures[name] = picture
        return pictures

    def _read_file(self, column: str, index: int) -> bytes:
        return self._read_files(column, np.array([index]))[0]

    def _find_shapes(self, objects: ObjectsColumn) -> None:
        """Note whether objects have outlines, and keypoints in a form that the first samples make plain."""
        if objects.has_outlines and "instance_masks" not in self._roles.others:
            self._shape_keys["instance_masks"] = OUTLINE_KEY
        if KEYPOINTS_KEY in objects.nested_keys and "keypoints" not in self._roles.others:
            cells = self._read_values(objects.name, np.arange(min(len(self), _SAMPLES_CONSULTED)))
            self._keypoint_count = keypoint_count([values_in(cell, KEYPOINTS_KEY) for cell in cells])
            if self._keypoint_count:
                self._shape_keys["keypoints"] = KEYPOINTS_KEY

    def _shown_box_format(self, objects: ObjectsColumn, first_file: object) -> str:
        """The format in which the first samples' boxes fit their images."""
        indices = np.arange(min(len(self), _SAMPLES_CONSULTED))
        first_cells = self._read_values(objects.name, indices)
        first_files = self._read_files(self._roles.image, indices)
        cells = []
        sizes = []
        for cell, file in zip(first_cells, first_files, strict=True):
            with suppress(BadSample, ValueError, OSError), opened(io.BytesIO(file)) as image:
                objects.boxes([cell])  # which raises if they are damaged
                header = header_of(image)
                sizes.append((header.width, header.height))
                cells.append(cell)
        box_format = objects.format_shown_by(cells, np.array(sizes).reshape(-1, 2))
        if box_format is None:
            problem = f"the boxes in {objects.name} do not show what their four numbers are"
            remedy = f"Give the source box_format=, one of {', '.join(BOX_FORMATS)}"
            raise ValueError(printable(f"in {first_file}, {problem}. {remedy}"))
        return box_format

    @property
    def field_names(self) -> tuple[str, ...]:
        names = [*super().field_names, *self._roles.others]
        if objects := self._roles.objects:
            names += ["boxes", "box_labels"] if objects.category_key else ["boxes"]
        return tuple(dict.fromkeys([*names, *self._shape_keys]))

    @property
    def field_kinds(self) -> Mapping[str, str]:
        kinds = {name: picture.kind for name, picture in self._pictures.items()}
        objects = self._roles.objects
        can_follow = objects and objects.nested_keys == {"bbox", *self._shape_keys.values()}
        if objects and can_follow and self._box_format in ("xywh", "xyxy"):
            kinds[objects.name] = f"{self._box_format}_objects"
        return {**super().field_kinds, **kinds}

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return located(self._files_or_paths(self._roles.image, indices))

    def _files_or_paths(self, column: str, indices: NDArray[np.int64]) -> list[Any]:
        """The files in a column: each one's bytes, or its path if it is kept outside on a disk."""
        files: list[Any] = []
        for index, cell in zip(indices.tolist(), self._read_values(column, indices), strict=True):
            if not isinstance(cell, dict):
                files.append(cell or b"")  # a null cell is reported as an empty file
            elif cell["bytes"] or not cell.get("path"):
                files.append(cell["bytes"] or b"")
            else:
                files.append(self._path_beside(index, cell["path"]))
        remote = [row for row, file in enumerate(files) if isinstance(file, str) and is_remote(file)]
        contents = download([Range(object_at(files[row])) for row in remote], missing_ok=True)
        for row, content in zip(remote, contents, strict=True):
            if content is None:
                raise BadSample(row, printable(f"its {column}, {files[row]}, does not exist"))
            files[row] = bytes(content)
        return files

    def _read_files(self, column: str, indices: NDArray[np.int64]) -> list[bytes]:
        """The bytes of the files in a column. Raises BadSample."""
        files = []
        for row, file in enumerate(self._files_or_paths(column, indices)):
            try:
                files.append(in_files([file]).content(0) if isinstance(file, str) else file)
            except (ValueError, OSError) as error:
                raise BadSample(row, f"its {column}, {file}, cannot be read: {error}") from error
        return files

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name in self._columns], indices, images)
        for name in names:
            if name in self._pictures:
                columns[name] = self._pictures[name].column(self._read_files(self._roles.others[name], indices), images)
            elif name in self._roles.others:
                columns[name] = self._read_values(self._roles.others[name], indices)
        objects = self._roles.objects
        if objects and (missing := [name for name in names if name not in columns]):
            object_fields = self._object_fields(objects, missing, indices, images)
            columns |= {name: object_fields[name] for name in missing}
        return columns

    def _object_fields(
        self, objects: ObjectsColumn, names: list[str], indices: NDArray[np.int64], images: Images | None
    ) -> dict[str, Column]:
        cells = self._read_values(objects.name, indices)
        boxes = objects.boxes(cells)
        categories = [objects.categories(cell) for cell in cells]
        for row, count in enumerate(boxes.counts.tolist() if objects.category_key else ()):
            if len(categories[row]) != count or None in categories[row]:
                raise BadSample(row, f"its {objects.name} do not have a {objects.category_key} for each box")
        numbers = class_numbers(flattened(categories), objects.classes, self._box_classes)
        sizes = np.stack([images.width, images.height], axis=1) if images else np.ones((len(indices), 2))
        columns: dict[str, Column] = {
            "boxes": corners_of(boxes, self._box_format, sizes),
            "box_labels": Ragged(numbers, boxes.starts),
        }
        if "keypoints" in names:
            values = objects.values_of_each(KEYPOINTS_KEY, cells, boxes.counts)
            columns["keypoints"] = keypoints(values, boxes.starts, self._keypoint_count)
        if "instance_masks" in names and images:
            outlines = objects.values_of_each(OUTLINE_KEY, cells, boxes.counts)
            columns["instance_masks"] = instance_masks(outlines, boxes.starts, images)
        return columns
