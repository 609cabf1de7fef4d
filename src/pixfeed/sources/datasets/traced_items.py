"""A data set whose own code makes its items, but leaves their images to the steps."""

from typing import Any

from PIL import Image

from pixfeed.decoders.decoding import AS_PILLOW
from pixfeed.decoders.pillow import to_rgb
from pixfeed.sources.datasets.items import Items, parts_of, with_plain_fields
from pixfeed.sources.datasets.stand_ins import Deferred, Touched, is_unread
from pixfeed.sources.datasets.tracing import Slot, put_off, sendable
from pixfeed.sources.datasets.trials import Trials
from pixfeed.support.global_generators import is_seeded_anew

_AS_PILLOW_MODES = ("RGB", "L", "P", "RGBA", "CMYK")  # which `Items` makes RGB just as Pillow does


def with_image_put_off(item: Any) -> dict[str, Any]:
    """Return an item as a sample. If no transform has been called on its image, its decoding is still put off."""
    sample: dict[str, Any] = {"image": item} if type(item) is Deferred else parts_of(item)
    image = sample["image"]
    if is_unread(image) and image.mode in _AS_PILLOW_MODES:
        image = image.convert("RGB")
    elif issubclass(type(image), Image.Image):
        image = Image.fromarray(to_rgb(image))
    return sample | {"image": put_off(image)}


class TracedItems(Items):
    """The same samples as `items`, with their images as they are before the transforms of the trials' pattern."""

    def __init__(self, items: Items, trials: Trials) -> None:
        vars(self).update(vars(items))
        assert trials.finding.pattern
        self._trials = trials
        self.pattern = trials.finding.pattern
        self.image_form = self.pattern.form
        self.decoding = AS_PILLOW
        self.in_memory = not trials.finding.has_files

    @staticmethod
    def objection(items: Items, trials: Trials) -> str:
        """Return why a finding is of no use to a Loader, if it is not."""
        pattern = trials.finding.pattern
        assert pattern and trials.finding.traces
        sample = next(iter(trials.finding.traces.values())).item
        views = pattern.slots
        image = sample["image"]
        is_slots = type(image) is Slot if not views else type(image) in (list, tuple) and list(image) == views
        if not is_slots or any(type(value) is Slot for name, value in sample.items() if name != "image"):
            return "the transformed image is not its items' first part"
        has_steps = bool(pattern.shared or pattern.views)
        if not has_steps and (items.keeps_mode or not trials.finding.has_files):
            return "its images are decoded already, or are not RGB"
        if has_steps and trials.finding.draws:  # a batch that went the slow way would draw otherwise
            return "its code draws random numbers; pf.DataLoader can trace that"
        if has_steps and items.has_targets:
            return "its items have targets, which steps would move and its transform does not"
        # A Loader's slow way sends every image's pixels and copies them again, so decoding its files always gains.
        return "" if trials.finding.has_files else trials.why_not_worth_it()

    def _fetch(self, index: int) -> dict[str, Any]:
        """What this raises makes the batch go the slow way."""
        try:
            trace = self._trials.tracer.trace(index, with_image_put_off)
        except Touched as error:
            raise ValueError(str(error)) from None
        if trace.pattern != self.pattern or trace.image is None or is_seeded_anew():
            raise ValueError("it goes through other transforms than the rest")
        return with_plain_fields(trace.item) | {"image": sendable(trace.image)}

    def __repr__(self) -> str:
        work = "transformed" if self.in_memory else "decoded and transformed"
        return f"{type(self._dataset).__name__}({len(self):,} samples, {work} by pixfeed)"
