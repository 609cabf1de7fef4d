"""How the members of tar files become fields, whether the files are read in place or streamed."""

import io
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.array_files import NPY_ERRORS
from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives.pictures import MaskOptions, PictureField, picture_field
from pixfeed.sources.archives.tar_members import is_image_ending
from pixfeed.sources.base import Source
from pixfeed.sources.split_names import words_of
from pixfeed.support.columns import Column

_RESERVED_NAMES = ("label", "index", "name", "target", "transform", "boxes", "keypoints", "mask")

_NUMBER = re.compile(r"-?0*\d{1,18}")


def are_numbers(texts: Iterable[str]) -> bool:
    """Whether all of these are whole numbers that are sure to fit 64 bits."""
    return all(map(_NUMBER.fullmatch, texts))


def in_field_order(kinds: Collection[str]) -> list[str]:
    """The kinds of a sample's members, in the order of their fields: a caption, the metadata, and then the rest."""
    return [kind for kind in dict.fromkeys(("txt", "json", *kinds)) if kind in kinds]


def _number_or_text(content: bytes) -> int | str:
    text = content.decode("utf-8-sig").strip()
    return int(text) if text.removeprefix("-").isdecimal() else text


# How members become fields, by extension. Any other stays bytes, so no pickle is ever loaded.
_FIELD_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("txt", "text", "transcript"), lambda content: content.decode("utf-8-sig")),
    **dict.fromkeys(("json", "jsn"), json.loads),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), _number_or_text),
    "npy": lambda content: np.load(io.BytesIO(content), allow_pickle=False),
}


class TarSamples(Source):
    """Samples that are groups of members. A subclass says where those are, by their kind: "image", or an ending."""

    @abstractmethod
    def _locate_members(self, kind: str, indices: NDArray[np.int64]) -> Stored:
        """Where these samples' members of one kind are."""

    @abstractmethod
    def _have_members(self, kind: str, indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each of these samples has a member of one kind."""

    def _learn_fields(self, kinds: Iterable[str], options: MaskOptions) -> None:
        """Make a field of each kind of member but the image and the label."""
        endings = [kind for kind in kinds if kind not in ("image", "cls")]
        self._field_endings = {f".{ending}" if ending in _RESERVED_NAMES else ending: ending for ending in endings}
        self._pictures = self._picture_fields(options)

    def _picture_fields(self, options: MaskOptions) -> dict[str, PictureField]:
        """The further images that every sample has, if they are masks or pictures that lie on its own."""
        pictures = {}
        for name, ending in self._field_endings.items():
            if is_image_ending(ending) and self._have_members(ending, np.arange(len(self))).all():
                read = partial(self._parse_member, ending)
                if picture := picture_field(name, len(self), read, self._parse_member("image", 0), options):
                    pictures[name] = picture
        return pictures

    def _parse_member(self, kind: str, index: int) -> Any:
        return self._parse_members(kind, np.array([index]))[0]

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*super().field_names, *self._field_endings)

    @property
    def field_kinds(self) -> Mapping[str, str]:
        masks = {name: "mask" for name in self._field_endings if name.endswith(".npy") and "mask" in words_of(name)}
        return {**super().field_kinds, **masks, **{name: picture.kind for name, picture in self._pictures.items()}}

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self._locate_members("image", indices)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name not in self._field_endings], indices, images)
        for name in filter(self._field_endings.__contains__, names):
            values = self._parse_members(self._field_endings[name], indices)
            columns[name] = self._pictures[name].column(values, images) if name in self._pictures else values
        return columns

    def _parse_members(self, kind: str, indices: NDArray[np.int64]) -> list[Any]:
        """What these samples' members with one ending hold; None for a sample that has none."""
        parse = _FIELD_PARSERS.get(kind.rpartition(".")[2], bytes)
        members = self._locate_members(kind, indices)
        values = []
        for row, has_one in enumerate(self._have_members(kind, indices).tolist()):
            try:
                values.append(parse(members.content(row)) if has_one else None)
            except (*NPY_ERRORS, OSError, RecursionError) as error:
                raise BadSample(row, f"its .{kind} member cannot be read: {error}") from error
        return values
