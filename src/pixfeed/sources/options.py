"""Pass a user's options on to the source that `pf.open` has chosen."""

import inspect
from collections.abc import Callable
from typing import Any

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.base import Source


def construct(make_source: Callable[..., Source], first_argument: object, options: dict[str, Any]) -> Source:
    """Call a source's class. The user never named it, so an error for an option that it lacks says which it is."""
    unknown = [name for name in options if name not in inspect.signature(make_source).parameters]
    if unknown:
        error_type = NoSuchSplit if "split" in unknown else ValueError
        raise error_type(
            f"{printable(first_argument)} opens as {make_source.__name__}, which has no option {', '.join(unknown)}"
        )
    return make_source(first_argument, **options)
