"""Levels and EqualizeTiles: spread an image's values out, by its own statistics."""

from dataclasses import dataclass

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType
from pixfeed.plan.operations.formats import DTYPES, LARGEST
from pixfeed.plan.operations.values import WHOLE_IMAGE, Binding, ValuePrimitive
from pixfeed.support.arguments import one_of

# The ways to flatten a histogram.
EQUALIZERS = ("equalize", "equalize as OpenCV", "equalize inclusively")
AS_PILLOW, AS_OPENCV, INCLUSIVELY = range(len(EQUALIZERS))

STRETCH_OPERATION = OperationType(
    name="stretch",
    parameters=("white",),
    cpu_kernel="pixfeed.backends.cpu.levels.stretch",
    gpu=GpuLowering("pixfeed.backends.cuda.geometry_kernels.move", statistics="range"),
)

EQUALIZE_OPERATION = OperationType(
    name="equalize",
    parameters=(*STRETCH_OPERATION.parameters, "equalizer"),  # one GPU kernel finds the statistics for both
    cpu_kernel="pixfeed.backends.cpu.levels.equalize",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.levels.look_up", statistics="histogram"),
)

CLAHE_OPERATION = OperationType(
    name="clahe",
    parameters=("clip_limit", "rows", "columns", "rounds_lab"),
    cpu_kernel="pixfeed.backends.cpu.clahe.clahe",
)


@dataclass(frozen=True)
class Levels(ValuePrimitive):
    """Spread each channel's values over the whole range from black to white.

    Args:
        method: "stretch" spreads them linearly, and "equalize" flattens their histogram as Pillow does, where a
            value's new level counts the pixels that are darker. "equalize inclusively" counts its own pixels too, and
            "equalize as OpenCV" does that from the darkest value on.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import Levels
    >>> class Stretch(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Levels("stretch")]
    >>> pf.Pipeline(Stretch())(np.uint8([[100, 110, 150]])).ravel().tolist()
    [0, 51, 255]
    """

    method: str
    where: Choice = True

    operations = (STRETCH_OPERATION, EQUALIZE_OPERATION)

    def bind(self, images: Images) -> Binding:
        equalizes = one_of("method", self.method, ("stretch", *EQUALIZERS)) != "stretch"
        stored_dtype = images.dtype if images.dtype in LARGEST else "float32"
        return Binding(
            EQUALIZE_OPERATION if equalizes else STRETCH_OPERATION,
            {"white": images.full_brightness(), "equalizer": EQUALIZERS.index(self.method) if equalizes else 0},
            self.where,
            mode=DTYPES.index(stored_dtype),  # on the CPU a stretch ends in a conversion, whose mode is its type
            margin=(WHOLE_IMAGE, WHOLE_IMAGE),
            needs_unit_range=equalizes,
        )


@dataclass(frozen=True)
class EqualizeTiles(ValuePrimitive):
    """Equalise a grid of tiles and blend between them, as OpenCV's CLAHE does. It runs only on the CPU.

    The image must be grey or RGB, in uint8. For RGB it works on the Lab lightness.

    Args:
        clip_limit: How many times its even share of a tile's pixels one value may count for, per row.
        rows: The number of tiles from top to bottom, at least 1.
        columns: The number of tiles from left to right, at least 1.
        where: Whether it applies, per row.
        rounds_lab: Whether Lab has the very bytes that OpenCV gives it. Otherwise its colour is kept in floats.

    >>> from pixfeed.plan.primitives import EqualizeTiles
    >>> class LocalContrast(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [EqualizeTiles(4.0, rows=2, columns=2)]
    >>> pf.Pipeline(LocalContrast())(np.zeros((16, 16, 3), np.uint8)).shape
    (16, 16, 3)
    """

    clip_limit: Amount
    rows: int
    columns: int
    where: Choice = True
    rounds_lab: bool = False

    operations = (CLAHE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        if images.dtype != "uint8" or images.channels not in (1, 3):
            found = f"{images.channels} channels of {images.dtype}"
            raise images.error(f"it needs a grey or RGB uint8 image, and this has {found}")
        parameters = {
            "clip_limit": self.clip_limit,
            "rows": self.rows,
            "columns": self.columns,
            "rounds_lab": self.rounds_lab,
        }
        return Binding(CLAHE_OPERATION, parameters, self.where, margin=(WHOLE_IMAGE, WHOLE_IMAGE))
