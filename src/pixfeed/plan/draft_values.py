"""Turn the primitives that change values, channels or types into a draft's requests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixfeed.plan.checks import Rows, check_fill, per_channel
from pixfeed.plan.conversions import compose, keeps_values, rearrange
from pixfeed.plan.draft_state import ALL, DraftState
from pixfeed.plan.operation_table import opcode_of
from pixfeed.plan.operations.values import ValuePrimitive, seen_under
from pixfeed.plan.primitives import DTYPES, LARGEST, UNIT_RANGE, Conventions, Convert, Images
from pixfeed.plan.requests import VALUES, parameter_rows, row_addresses
from pixfeed.plan.table import CHANNELS, COPY, MEASURE, NO_CONSTANTS
from pixfeed.support.arguments import one_of

FOR_ALL_OR_NONE = "must apply to every image or to none"


class ValueDraft(DraftState):
    """The part of a `Draft` for the primitives that leave each pixel in its place."""

    def _add_value_change(
        self, primitive: ValuePrimitive, rows: Rows, conventions: Conventions, are_copies: bool = False
    ) -> None:
        """Unless the rows `are_copies`, an operation that works in place gets one, to spare the source's pixels."""
        images = seen_under(conventions, self.images(rows))
        binding = primitive.bind(images)
        opcode = opcode_of(binding.operation)
        if binding.needs_unit_range and not conventions.unit_floats:
            self._expect(*UNIT_RANGE)
        if binding.fill is not None:
            check_fill(binding.fill, self._images)
        if self._pending or (binding.operation.in_place and not are_copies):
            self._request_conversion()
        self._kernels |= {(COPY, self._stored_dtype), (opcode, self._stored_dtype)}
        parameters = parameter_rows(binding, len(images.samples))
        self._arguments.append(parameters)
        requests = self._request(
            rows,
            VALUES,
            None if binding.mask_fill is None else Conventions(mask_fill=binding.mask_fill),
            opcode=opcode,
            mode=binding.mode,
            constants=NO_CONSTANTS if binding.fill is None else self._add_constants(binding.fill),
            top=binding.margin[0],
            left=binding.margin[1],
            values=row_addresses(parameters),
        )
        self._note_pillow(requests, conventions)
        if binding.where is not True:
            requests["kind"][rows] = VALUES * binding.where  # or NOTHING, which is 0
        if binding.data is not None:
            data = np.ascontiguousarray(binding.data, np.float32)
            self._data.append(data)
            requests["data"][rows] = row_addresses(data)
            requests["data_size"][rows] = data[0].size
        if binding.keeps_one_channel:
            requests["channels"][rows] = 1
            self._set_channels(rows, [0])

    def _add_through_bytes(self, primitive: ValuePrimitive, rows: Rows, conventions: Conventions) -> None:
        """Make these rows uint8 for one change of their values. Other rows, and what steps see, stay as they are."""
        self._flush()
        images = self._images
        dtype = self._stored_dtype
        levels = LARGEST["uint8"] / seen_under(conventions, self.images(rows)).full_brightness()
        if not conventions.unit_floats:
            self._expect(*UNIT_RANGE)
        self._convert_rows(rows, "uint8", levels)
        self._images = replace(images, dtype="uint8", white=LARGEST["uint8"])
        self._add_value_change(primitive, rows, conventions, are_copies=True)
        self._images = replace(self._images, dtype=images.dtype, white=images.white)
        self._convert_rows(rows, dtype, 1 / levels)

    def _expect(self, low: float, high: float) -> None:
        """Note the range that an operation needs its floats to lie in, if those are still the source's own."""
        are_floats = self.original.dtype not in LARGEST and self._images.dtype not in LARGEST
        if are_floats and keeps_values(self._brightness):
            low_before, high_before = self._expects or (low, high)
            self._expects = (max(low_before, low), min(high_before, high))

    def _add_channels(self, count: int, rows: Rows) -> None:
        channels = self._images.channels
        if count < 1 or 1 < channels < count:
            raise self._images.error(f"it cannot make {count} channels of {channels}")
        self._kernels |= {(COPY, self._stored_dtype), (CHANNELS, self._stored_dtype)}
        if count > channels:
            self._set_channels(rows, [0] * count)
        else:
            self._set_channels(rows, range(count)[::-1] if count == channels else range(count))
        self._request(rows, VALUES, opcode=CHANNELS, constants=NO_CONSTANTS, channels=count)

    def _set_channels(self, rows: Rows, old_channels: Sequence[int]) -> None:
        """Note which of the old channels each new one is made from."""
        if rows is not ALL:
            raise self._images.error(f"it changes the channels, so it {FOR_ALL_OR_NONE}")
        if len(old_channels) == self._images.channels:
            self._reversed = not self._reversed
        if self._pending:
            self._pending = rearrange(self._pending, old_channels)
        self._brightness = rearrange(self._brightness, old_channels)
        self._images = replace(self._images, channels=len(old_channels))

    def _add_convert(self, convert: Convert) -> None:
        one_of("a Convert's dtype", convert.dtype, DTYPES)
        if convert.expects:
            self._expect(*convert.expects)
        images = self._images
        gain = per_channel(convert.gain, images)
        bias = per_channel(convert.bias, images)
        convert = Convert(convert.dtype, gain, bias, convert.white)
        if self._pending and self._pending.dtype in LARGEST:  # clipping must happen where it was asked for
            self._flush()
        self._pending = compose(self._pending, convert) if self._pending else convert
        self._brightness = compose(self._brightness, convert)
        self._images = Images(
            images.height, images.width, images.channels, convert.dtype, convert.white, images.samples
        )

    def _add_measure(self) -> None:
        self._flush()
        self._kernels.add((MEASURE, self._stored_dtype))
        self._request(ALL, VALUES, opcode=MEASURE, constants=self._add_constants((self._images.white or 1,)))
        self._set_size(ALL, 1, 3)
        self._images = replace(self._images, dtype="float64")
