"""Other libraries' transforms that have no translation, and any other callable."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.forms import fits_pil, form_of, in_form
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.support.global_generators import generators_kept, global_generators
from pixfeed.support.phases import Phases


def as_pixels(result: Any) -> NDArray[Any] | None:
    """Return what a transform gave as (H, W, C) pixels, or None if it is not one image that steps can work on."""
    if form_of(result) is None:
        return None
    try:
        return plain_image(result, keeps_mode=True)  # type: ignore[return-value]
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Foreign(Barrier):
    """Call some transforms as they are, one after the other, on each image in the `form` that they would have had."""

    transforms: tuple[Any, ...]
    form: str
    reasons: tuple[str, ...] = field(compare=False)  # why each is not translated

    def __call__(self, pixels: NDArray[Any], seed: int) -> Any:
        image = in_form(pixels, "array" if self.form == "pil" and not fits_pil(pixels) else self.form)
        with generators_kept():
            for generator in global_generators():
                generator.seed(seed)
            for transform in self.transforms:
                image = transform(image)
        return plain_image(image, keeps_mode=True)

    def run(self, batch: Batch) -> Phases[None]:
        seeds = batch.rng.up_to(2**52).tolist()
        images = batch.fields["image"]
        batch.fields["image"] = yield from batch.for_each(lambda row: self(images[row], seeds[row]), f"{batch.place}: ")
