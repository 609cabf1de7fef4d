"""LMDB databases of image files, as LSUN's are, or of Caffe's Datum records."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import InBytes, Stored
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.databases import Records
from pixfeed.sources.archives.datum import Datum, is_datum, parse_datum
from pixfeed.sources.archives.patterns import Places
from pixfeed.support.columns import Column


def _image(datum: Datum) -> NDArray[np.generic] | memoryview:
    if datum.planes is None:
        return datum.file
    return (datum.planes[::-1] if len(datum.planes) == 3 else datum.planes).transpose(1, 2, 0)


class Lmdb(Records):
    """The images in an LMDB database, in key order. Nothing is written, not even a lock.

    `path` is a database, a list of them, or a folder of them, among which `split` picks. Where values are image files,
    each database is a class, as in LSUN: bedroom_train_lmdb is the class "bedroom" of the split "train".
    Caffe's Datum records carry their own labels, and their BGR planes are delivered as RGB.
    """

    def __init__(self, path: Places, split: str | None = None) -> None:
        super().__init__(path, split)
        # By the majority of a few, so that one damaged record does not decide.
        self.holds_datums = np.mean([is_datum(value) for value in self._values(np.arange(min(len(self), 5)))]) > 0.5
        if not self.holds_datums:
            self.classes = list(dict.fromkeys(database.category for database in self._databases))
            numbers = [self.classes.index(database.category) for database in self._databases]
            self._columns["label"] = np.repeat(numbers, np.diff(self._starts))

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("label",)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if self.holds_datums and names:
            return {"label": np.array(self._parsed(lambda value: parse_datum(value).label, indices), np.int64)}
        return super().fields(names, indices, images)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        if not self.holds_datums:
            return InBytes(self._values(indices))
        return located([_image(datum) for datum in self._parsed(parse_datum, indices)], True)
