"""Parquet files of images, as Hugging Face keeps them.

    data/train-00000-of-00002.parquet
    data/train-00001-of-00002.parquet
    data/test-00000-of-00001.parquet

A file is a table with a row for each sample. Its rows are cut into "row groups", and each column of a group is
compressed as a whole, so reading one image means reading all those of its group. A footer says where the groups are.
`parquet_schema` describes the columns.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample, printable, with_urls
from pixfeed.sources.archives.column_cache import ColumnCache
from pixfeed.sources.archives.parquet_fields import ParquetRows
from pixfeed.sources.archives.parquet_files import (
    SUFFIXES,
    classes_in,
    classes_of_boxes,
    classes_of_files,
    count_classes,
    list_files,
)
from pixfeed.sources.archives.parquet_labels import are_tags, class_numbers, multi_hot
from pixfeed.sources.archives.parquet_schema import import_arrow
from pixfeed.sources.archives.patterns import Paths
from pixfeed.sources.archives.pictures import MaskOptions
from pixfeed.sources.archives.shard_splits import classes_of_all_splits, shards_of_split
from pixfeed.sources.labels import label_column
from pixfeed.sources.remote.mounts import StorageOptions, is_remote
from pixfeed.sources.remote.opening import many_at_once, takes_urls
from pixfeed.support.arguments import whole
from pixfeed.support.columns import Column, group_by_part, merge_parts, part_numbers, starts_of
from pixfeed.support.parallel import map_tasks

_READER_THREADS = 4


class Parquet(ParquetRows):
    """The images in Parquet files, such as Hugging Face's data sets. It needs the `arrow` extra.

    Class names come from the files' metadata, and other columns become fields. One of masks, such as `annotation`,
    follows the image. A column such as `objects` gives `boxes` and `box_labels`, and `instance_masks` (with the
    `coco` extra) and `keypoints` if it has those. Lists of classes give a `label` with 1 for each.

    A row group is read whole, so a data set that is larger than `cache_bytes` is slow to shuffle until it is packed.

    Args:
        path: a file, a folder, a glob, a pattern such as "train-{0..3}.parquet", or a list of those.
        split: which files to take, by their names or their folders', where there are several splits; "all" joins them.
        image: the name of the column of images, where there is a choice.
        label: the name of the column of labels, where there is a choice.
        cache_bytes: how many bytes of the row groups that were read last are kept in memory, from 0 up.
        classes: the class names, in the order of their numbers. By default they are the training split's.
        values: how the pixels of masks become class numbers, as for `MaskFolder`.
        box_format: what the four numbers of the files' boxes are, if they do not show it: "xyxy", "xywh", "cxcywh" or
            "cxcywhn".
        masks_drawn: "upright" or "stored": how masks lie on photos that an EXIF tag turns, as for `MaskFolder`.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.Parquet("food101/data", split="train")  # doctest: +SKIP
    >>> source.classes[:2]  # doctest: +SKIP
    ['apple_pie', 'baby_back_ribs']
    """

    @takes_urls
    def __init__(
        self,
        path: Paths,
        split: str | None = None,
        image: str | None = None,
        label: str | None = None,
        cache_bytes: int = 1 << 30,
        *,
        classes: Iterable[str] | None = None,
        values: str | Mapping[Any, int] | None = None,
        box_format: str | None = None,
        masks_drawn: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self._cache = ColumnCache(whole("cache_bytes", cache_bytes, 0, 2**62))
        paths = shards_of_split(path, SUFFIXES, split)
        files, labels = list_files(paths, image, label)
        self._roles = files[0].roles
        self.is_remote = any(map(is_remote, paths))
        # The row groups of all files, in order: each one's file, and its number in that file.
        self._groups = [(file, number) for file in files for number in range(len(file.group_sizes))]
        group_sizes = [size for file in files for size in file.group_sizes]
        sample_count = sum(group_sizes)
        if sample_count == 0:
            raise ValueError(f"{printable(paths[0])} has no rows")
        self._group_starts = starts_of(group_sizes)

        self._has_tags = are_tags(labels, self._roles.classes)
        own_classes = classes_of_files(files, labels)
        if classes is None and own_classes:
            classes = classes_of_all_splits(paths, own_classes, SUFFIXES, partial(classes_in, image, label))
        class_names = list(classes or ())
        try:
            columns = {"label": self._label_column(labels, class_names, paths, image)} if labels else {}
        except (ValueError, TypeError) as error:
            others = " or the files after it" if len(paths) > 1 else ""
            raise ValueError(printable(f"in {paths[0]}{others}, {error}")) from error
        super().__init__(sample_count, columns, class_names)
        self._learn_fields(MaskOptions.checked(values, masks_drawn), box_format, paths[0])
        if self._roles.objects and labels:  # then the classes are the label's
            self._box_classes = classes_of_boxes(files)

    def _label_column(self, labels: list[Any], classes: list[str], paths: list[Path], image: str | None) -> Column:
        declared = self._roles.classes
        if self._has_tags:
            class_count = len(classes) or count_classes(paths, labels, image, self._roles.label)
            return multi_hot(labels, declared, classes, class_count)
        if declared or isinstance(labels[0], str):
            return class_numbers(labels, declared, classes)
        columns, _ = label_column(labels)
        return columns["label"]

    def labels(self) -> NDArray[Any] | None:
        return super().labels() if "label" in self._columns else None

    def listing(self) -> Iterator[bytes]:
        if not self._has_tags:  # states of version 1 took lists of classes for a plain field
            yield from super().listing()

    def _path_beside(self, index: int, path: str) -> str:
        file, _ = self._groups[part_numbers(self._group_starts, index)]
        return os.path.join(file.path.parent, path)

    def _read_values(self, name: str, indices: NDArray[np.int64]) -> Any:
        """These samples' values in one column: an array of plain numbers, or else a list. Raises BadSample."""
        parts = group_by_part(self._group_starts, indices)
        uncached_count = sum((group, name) not in self._cache for group, _, _ in parts)
        if uncached_count >= 2 and self.is_remote:
            return merge_parts(list(many_at_once(partial(self._read_part, name), parts)))
        if uncached_count >= 2:  # Arrow reads without the GIL
            return merge_parts(list(map_tasks("threads", _READER_THREADS, self._read_part, name, parts)))
        return merge_parts([self._read_part(name, part) for part in parts])

    def _read_part(
        self, name: str, part: tuple[int, NDArray[np.int64], NDArray[np.int64]]
    ) -> tuple[NDArray[np.int64], Any]:
        """The values that one row group has for a part that `group_by_part` gave, after the rows that they are for."""
        arrow = import_arrow()
        group, rows, rows_in_group = part
        try:
            column = self._cache.get((group, name))
            if column is None:
                file, number = self._groups[group]
                column = file.read_column(number, name)
                self._cache.put((group, name), column)
            if arrow.types.is_primitive(column.type) and column.null_count == 0:
                return rows, column.to_numpy()[rows_in_group]
            return rows, [column[row].as_py() for row in rows_in_group.tolist()]
        except (arrow.ArrowException, OSError, IndexError) as error:
            raise BadSample(int(rows[0]), f"its row group cannot be read: {error}") from error

    def name(self, index: int) -> str:
        group = int(part_numbers(self._group_starts, index))
        file, number = self._groups[group]
        file_start = self._group_starts[group - number]
        return f"{with_urls(str(file.path))}, row {index - file_start}"
