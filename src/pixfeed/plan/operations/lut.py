"""Lut: send each value through a lookup table."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Choice, GpuLowering, OperationType
from pixfeed.plan.operations.values import Binding, ValuePrimitive, clipping_range, finite_floats, with_row_axis

_MOST_ENTRIES = 65536  # one for each uint16

# Its data is one table, or one for each channel. A value times `scale` is its place in the table.
LUT_OPERATION = OperationType(
    name="lut",
    parameters=("tables", "entries", "scale", "low", "high"),
    cpu_kernel="pixfeed.backends.cpu.lut.apply_lut",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.lut.apply_lut"),
)


@dataclass(frozen=True)
class Lut(ValuePrimitive):
    """Send each value through a lookup table, whose N entries span black to white evenly.

    Values between two entries are interpolated linearly, and values beyond black or white take the entry at that end.
    So for uint8 and N = 256 it gives exactly `table[image]`. Integers are rounded and clipped, and floats are as the
    table gives them. It needs pixels from black to white, so it must come before `Normalize`.

    Args:
        table: The output values in the image's own units, as an array of (N,) for all channels, (C, N) for a table
            per channel, or (rows, C or 1, N) for tables per row. N is from 2 to 65,536.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import Lut
    >>> class SquareRoot(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Lut(np.linspace(0, 1, 256) ** 0.5 * images.full_brightness())]
    >>> pf.Pipeline(SquareRoot())(np.uint8([[0, 64, 255]])).ravel().tolist()
    [0, 128, 255]
    """

    table: ArrayLike
    where: Choice = True

    operations = (LUT_OPERATION,)

    def bind(self, images: Images) -> Binding:
        table = finite_floats("a Lut's table", self.table)
        if not (1 <= table.ndim <= 3 and 2 <= table.shape[-1] <= _MOST_ENTRIES):
            shapes = f"(N,), (channels, N) or (rows, channels or 1, N), with N from 2 to {_MOST_ENTRIES:,}"
            raise ValueError(f"a Lut's table must have the shape {shapes}, not {table.shape}")
        table = with_row_axis("a Lut's table", table, 2, images)
        _, tables, entries = table.shape
        if tables not in (1, images.channels):
            raise images.error(f"its Lut has tables for {tables} channels, and the image has {images.channels}")
        parameters = {
            "tables": tables,
            "entries": entries,
            "scale": (entries - 1) / images.full_brightness(),
            **clipping_range(images, clips_floats=False),
        }
        return Binding(LUT_OPERATION, parameters, self.where, data=table, needs_unit_range=True)
