"""Which calls of a Compose are worth a plan, and which the Compose itself is quicker at.

The two draw differently, so the rule goes only by the Compose and the call, and never by a clock or by earlier calls.
`benchmarks/compose_calls.py` shows where it should lie.
"""

from typing import Any

from pixfeed.pipeline.series import Series
from pixfeed.translation.albumentations.compose import leaves_of

# These only copy pixels, which no plan does any faster.
_COPYING = {"HorizontalFlip", "VerticalFlip", "CenterCrop", "RandomCrop", "Crop", "NoOp", "ToTensorV2"}
_MOST_COPYING = 3  # transforms; more gain by being one copy
_LEAST_VALUES = 3 * 150 * 150  # in an image whose pixels repay a plan that is drawn for that call alone
_TABLES = {"bboxes", "keypoints"}


def only_copies(compose: Any) -> bool:
    """Tell whether a Compose is just a few flips and crops."""
    names = [type(leaf).__name__ for leaf in leaves_of(compose)]
    return len(names) <= _MOST_COPYING and _COPYING.issuperset(names)


def is_worth_a_plan(compose: Any, only_copies: bool, keywords: dict[str, Any], series: Series) -> bool:
    """Tell whether a call is. Albumentations is slow with boxes and keypoints, so one with those always is."""
    if series.foresee and (not only_copies or len(keywords) == 1):
        return True
    if compose.processors and not _TABLES.isdisjoint(keywords):
        return True
    return not only_copies and getattr(keywords.get("image"), "size", 0) >= _LEAST_VALUES
