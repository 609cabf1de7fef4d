"""What the warps and distortions share: OpenCV's filters, borders and fills."""

from typing import Any

from numpy.typing import ArrayLike

from pixfeed.plan.primitives import Amount, Displace, Images, PerRow, SmoothNoise, Warp
from pixfeed.steps.albumentations.arguments import OpenCvFill, border_name, filter_name, mask_filter
from pixfeed.steps.matrices import Matrices
from pixfeed.support.arguments import one_of

_INTER_AREA = 3
_BORDER_WRAP = 3


class OpenCvWarp(OpenCvFill):
    """A step that samples as OpenCV's warps do, with no antialiasing. Subclasses have these fields too."""

    interpolation: int | str
    mask_interpolation: int | str
    border_mode: int | str
    rotate_method: str = "largest_box"  # a field only of those that turn the image

    # A translation sets this, since in some of Albumentations' warps boxes lie a fraction of a pixel off the image.
    keeps_box_offsets = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._filter()
        self._border()
        self._check(mask_interpolation=mask_filter)
        one_of("rotate_method", self.rotate_method, ("largest_box", "ellipse"))

    def _filter(self) -> str:
        """A warp has no filter by area, and takes that to mean bilinear."""
        return "bilinear" if self.interpolation in (_INTER_AREA, "area") else filter_name(self.interpolation)

    def _border(self) -> str:
        return "wrap" if self.border_mode in (_BORDER_WRAP, "wrap") else border_name(self.border_mode)

    def _warp(
        self,
        images: Images,
        matrix: Matrices,
        size: tuple[PerRow, PerRow] | None = None,
        box_matrix: Matrices | None = None,
    ) -> Warp:
        """Return a warp with this step's filter and border. Without a `size`, the canvas keeps its own."""
        height, width = size or (images.height, images.width)
        return Warp(
            matrix,
            height,
            width,
            antialias=False,
            round_objects=self.rotate_method == "ellipse",
            box_matrix=box_matrix if self.keeps_box_offsets else None,
            **self._sampling(images),
        )

    def _displace(
        self,
        images: Images,
        x: ArrayLike | SmoothNoise,
        y: ArrayLike | SmoothNoise,
        spacing: tuple[Amount, Amount] | None = None,
    ) -> Displace:
        """Return a displacement with this step's filter and border."""
        return Displace(x, y, spacing, **self._sampling(images))

    def _sampling(self, images: Images) -> dict[str, Any]:
        return {"interpolation": self._filter(), "border": self._border(), "fill": self._stored_fill(images)}
