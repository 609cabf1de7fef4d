"""Give a tool's source the keywords that a loader would take."""

import copy

from pixfeed.decoders.deciding import decided
from pixfeed.decoders.decoding import Background
from pixfeed.sources.base import Source


def decoded_as(source: Source, mode: str | None, background: Background, truncated: str) -> Source:
    """The source, or a copy of it whose files are decoded as these options say."""
    decoding = source.decoding.with_options(None, mode, background, truncated)
    if decoding == source.decoding:
        return source
    changed = copy.copy(source)
    changed.decoding = decided(source, decoding)
    return changed
