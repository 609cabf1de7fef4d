"""Which calls of a Compose are worth a plan, and which the Compose itself is quicker at.

The two draw differently, so the rule goes only by the Compose and the call, and never by a clock or by earlier calls.
`benchmarks/compose_calls.py` shows where it should lie.
"""

from typing import Any

from pixfeed.pipeline.series import Series
from pixfeed.translation.albumentations.compose import leaves_of

# These only copy pixels, which no plan does any faster. `compose_direct.py` takes most calls of flips alone.
_COPYING = {"HorizontalFlip", "VerticalFlip", "CenterCrop", "RandomCrop", "Crop", "NoOp", "ToTensorV2"}
_MOST_COPYING = 3  # transforms; more gain by being one copy
_TABLES = {"bboxes", "keypoints"}

# The values in an image.
_SMALL = 3 * 150 * 150  # below this, pixels do not repay a plan that is drawn for one call alone
_LARGE = 3 * 400 * 400


class WorthAPlan:
    """The rule for a Compose that is wholly translated. If its steps `read_masks`, they cannot draw ahead."""

    def __init__(self, compose: Any, read_masks: bool) -> None:
        names = [type(leaf).__name__ for leaf in leaves_of(compose)]
        self._only_copies = len(names) <= _MOST_COPYING and _COPYING.issuperset(names)
        self._takes_tables = bool(compose.processors)
        self._read_masks = read_masks

    def __call__(self, keywords: dict[str, Any], series: Series) -> bool:
        """Tell whether a call is. Albumentations is slow with boxes and keypoints, so one with those always is."""
        if self._takes_tables and not _TABLES.isdisjoint(keywords):
            return True
        values = getattr(keywords.get("image"), "size", 0)
        if self._only_copies:  # a plan is quicker to start than a seeded Compose, but copies even what it leaves alone
            return series.foresee is not None and len(keywords) == 1 and values < _LARGE
        is_drawn_alone = series.foresee is None or (self._read_masks and "mask" in keywords)
        return not is_drawn_alone or values >= _SMALL
