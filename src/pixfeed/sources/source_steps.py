"""The steps for a source's samples, which may depend on the form of its images and of its targets."""

from functools import partial
from typing import Any

import numpy as np

from pixfeed.sources.base import Source
from pixfeed.steps.base import Step
from pixfeed.steps.listing import flattened
from pixfeed.translation.registry import takes_keywords
from pixfeed.translation.translate import checked_steps


def steps_on(source: Source, given: Any, form: str | None) -> tuple[Step, ...]:
    """Return the given steps and transforms, translated for images of this form."""
    items = flattened(given, "steps")
    if not any(takes_keywords(type(item)) for item in items):
        return checked_steps(given, form)

    from pixfeed.pipeline.compose_barrier import CalledWithKeywords  # not at the top: these load Albumentations
    from pixfeed.pipeline.compose_call import compose_call_for
    from pixfeed.pipeline.keyword_call import has_tables_for

    if not any(has_tables_for(item, source.field_names, partial(_first_value, source)) for item in items):
        return checked_steps(given, form)
    call = compose_call_for(items)
    if call is None:
        raise ValueError("the samples' targets are in a Compose's form, so put all the transforms in that one Compose")
    return (CalledWithKeywords(items, tuple(filter(call.knows, source.field_names)), call),)


def _first_value(source: Source, name: str) -> Any:
    from pixfeed.runner.reading import read_originals  # not at the top: it loads Numba

    return read_originals(source, np.zeros(1, np.int64)).columns[name][0]
