"""The shape in which batches are handed over."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.backends.cuda.device import Device
from pixfeed.errors import extra
from pixfeed.fields.box_formats import CORNERS
from pixfeed.fields.names import PLAN_FIELDS, Fields
from pixfeed.fields.outlines.column import FROM_POLYGONS
from pixfeed.fields.schema import Schema
from pixfeed.loader.appearance import Appearance, remember
from pixfeed.loader.targets import TargetForms, as_dicts, checked_forms
from pixfeed.sources.base import Source
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.steps.base import Step
from pixfeed.support.arguments import one_of, whole
from pixfeed.support.columns import Column
from pixfeed.support.dtypes import dtype_name
from pixfeed.system.pool import Pool

_TORCH_KINDS = "biufc"
_LABEL_TYPES = ("int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64", "float32", "float64")


def _tensor(array: NDArray[Any], is_image: bool) -> Any:
    import torch

    tensor = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    return tensor.view(torch.bfloat16) if is_image and array.dtype == np.int16 else tensor  # NumPy has no bfloat16


def _jax_array(array: NDArray[Any]) -> Any:
    """On the CPU, JAX takes aligned memory as it is."""
    jax = extra("jax", "jax", 'to="jax"')
    kept = array.astype(jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")), copy=False)
    if array.dtype.kind in "iu" and kept is not array and (kept != array).any():
        raise ValueError(f"the value {array[kept != array][0]} does not fit JAX's {kept.dtype}; turn on jax_enable_x64")
    return jax.device_put(kept, jax.local_devices(backend="cpu")[0], may_alias=True)


@dataclass(frozen=True)
class Output:
    """Which fields a batch has, and in what types."""

    names: tuple[str, ...]
    wanted: tuple[str, ...]  # the fields that those are made of
    are_named: bool  # whether the user has named the fields, which then come as a tuple or under `new_names`
    new_names: tuple[str, ...] | None  # under which a dict has the named fields, if they are renamed
    own_names: Mapping[str, str]  # under which a dict has some fields otherwise
    is_open: bool  # whether the user's code may add and remove fields
    to: str
    layout: str
    ragged: str
    pad_to: int
    label_dtype: np.dtype[Any]
    forms: TargetForms

    def batch_format(self, memory: Pool) -> BatchFormat:
        return BatchFormat(
            empty=memory.empty,
            channels_first=self.layout == "NCHW",
            ragged=self.ragged,
            pad_to=self.pad_to,
            for_torch=self.to == "torch",
            maps_last=self.layout == "NHWC",
        )

    def labels(self, column: Column) -> Column:
        """Class numbers in `label_dtype`. Real-valued labels keep their type."""
        if not isinstance(column, np.ndarray) or column.dtype.kind == "f" or column.dtype == self.label_dtype:
            return column
        labels = column.astype(self.label_dtype)
        if (labels != column).any():
            raise ValueError(
                f"the label {column[labels != column][0]} does not fit label_dtype={self.label_dtype.name!r}"
            )
        return labels

    def batch(self, fields: Fields, appearances: list[Appearance], device: Device | None) -> Any:
        """The dict or tuple that the user gets."""
        with device.finishing() if device and self.forms.masks else nullcontext():  # masks may be cast there
            converted = self.forms.converted(fields, wants_area="area" in self.names)
        names = self._names_among(converted) if self.is_open else self.names
        values = {name: self._handed_over(converted[name], name == "image" and bool(appearances)) for name in names}
        if device:
            values = device.moved(values)
        if self.forms.makes_target(fields):
            columns = device.moved(values["target"]) if device else values["target"]
            values["target"] = as_dicts(columns, has_views=bool(appearances) and appearances[0].is_view)
        if "image" in values:
            objects = self.forms.to_show(fields)
            for number, appearance in enumerate(appearances):
                appearance = appearance._replace(objects=objects) if objects else appearance
                remember(values["image"][number] if appearance.is_view else values["image"], appearance)
        if self.new_names:
            return {new_name: values[name] for new_name, name in zip(self.new_names, names, strict=True)}
        return tuple(values[name] for name in names) if self.are_named else self._renamed(values)

    def _renamed(self, values: dict[str, Any]) -> dict[str, Any]:
        return {self.own_names.get(name, name): value for name, value in values.items()} if self.own_names else values

    def _names_among(self, fields: Fields) -> tuple[str, ...]:
        """The names to hand over, of the fields that users' code has left."""
        if not self.are_named:
            unasked = set(self.wanted).difference(self.names)
            return tuple(name for name in dict.fromkeys((*self.names, *fields)) if name in fields.keys() - unasked)
        for name in self.names:
            if name not in fields:
                raise ValueError(f"fields names {name!r}, but after the steps the samples have only {list(fields)}")
        return self.names

    def _handed_over(self, value: Any, is_image: bool) -> Any:
        if self.to == "numpy":
            return value
        if isinstance(value, list):  # texts are passed at once, since a call for each would show beside small images
            return [one if type(one) is str else self._handed_over(one, is_image) for one in value]
        if isinstance(value, dict):
            return {key: self._handed_over(one, is_image) for key, one in value.items()}
        if isinstance(value, np.ndarray) and (is_image or value.dtype.kind in _TORCH_KINDS):
            return _tensor(value, is_image) if self.to == "torch" else _jax_array(value)
        return value


@dataclass(frozen=True)
class OutputOptions:
    """The Loader's arguments that decide the shape in which batches are handed over, as they were given."""

    pad_last: bool = False
    to: str | None = None
    layout: str = "NCHW"
    ragged: str = "error"
    pad_to: int = 1
    label_dtype: Any = "int64"
    mask_dtype: Any = None
    box_format: str = CORNERS
    fields: Sequence[str] | Mapping[str, str] | None = None
    target_keys: Sequence[str] | None = None

    def output(self, source: Source, steps: Sequence[Step], schema: Schema) -> Output:
        one_of("layout", self.layout, ("NCHW", "NHWC"))
        one_of("ragged", self.ragged, ("error", "pad", "list"))
        pad_to = whole("pad_to", self.pad_to)
        if pad_to > 1 and self.ragged != "pad":
            raise ValueError(f'pad_to={pad_to} rounds up the size of padded batches, so give ragged="pad" too')
        to = one_of("to", self.to or "numpy", ("numpy", "torch", "jax"))
        extra(to, to, f"to={to!r}")
        label_dtype = np.dtype(one_of("label_dtype", dtype_name(self.label_dtype), _LABEL_TYPES))

        is_open = source.fetch_step is not None or any(barrier.runs_user_code for barrier in barriers_in(steps))
        names = self._default_names(source, steps)
        known = dict.fromkeys([*names, *source.optional_fields, "image_id", "name", "is_padding", *PLAN_FIELDS])
        if any(schema.kind(name).name == "polygons" for name in source.field_names):
            known |= dict.fromkeys(FROM_POLYGONS)
        if self.fields is not None:
            names = _named(self.fields, source)
        for name in () if is_open else names:
            one_of(f"a field of {source}", name, known | dict.fromkeys(("area", "target")))
        forms = checked_forms(source, schema, names, known, is_open, self.box_format, self.mask_dtype, self.target_keys)
        return Output(
            names=names,
            wanted=forms.wanted_for(names, known, is_open),
            are_named=self.fields is not None,
            new_names=tuple(self.fields) if isinstance(self.fields, Mapping) else None,
            own_names=dict(source.own_names),
            is_open=is_open,
            to=to,
            layout=self.layout,
            ragged=self.ragged,
            pad_to=pad_to,
            label_dtype=label_dtype,
            forms=forms,
        )

    def _default_names(self, source: Source, steps: Sequence[Step]) -> tuple[str, ...]:
        made = [*source.made_by_default, *(name for step in steps for name in step.makes)]
        if self.ragged == "pad":
            if "image_size" in source.field_names:
                cause = f'ragged="pad" adds the field "image_size", and {source} has its own'
                raise ValueError(f"{cause}; give that another name")
            made.append("image_size")
        if self.pad_last:
            made.append("is_padding")
        return tuple(dict.fromkeys(("image", *source.field_names, "index", *made)))


def _named(fields: Sequence[str] | Mapping[str, str], source: Source) -> tuple[str, ...]:
    """The fields that the argument `fields` asks for, by the names that they have inside."""
    if isinstance(fields, str) or not fields:
        raise TypeError(f'fields must be a tuple of names, such as ("image", "label"), not {fields!r}')
    by_own_name = {own: name for name, own in source.own_names.items() if own != "image"}
    return tuple(by_own_name.get(name, name) for name in (fields.values() if isinstance(fields, Mapping) else fields))
