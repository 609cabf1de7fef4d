"""Give a tool's source the keywords that a loader or `pf.open` would take."""

import copy
from typing import Any

from pixfeed.decoders.deciding import decided
from pixfeed.decoders.decoding import Background
from pixfeed.sources.base import Source
from pixfeed.sources.opening import open
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.storage.urls import is_url


def opened(source: Any, storage_options: StorageOptions) -> Any:
    """The source at a URL, or else whatever was given."""
    return open(source, storage_options=storage_options) if is_url(source) else source


def decoded_as(source: Source, mode: str | None, background: Background, truncated: str) -> Source:
    """The source, or a copy of it whose files are decoded as these options say."""
    decoding = source.decoding.with_options(None, mode, background, truncated)
    if decoding == source.decoding:
        return source
    changed = copy.copy(source)
    changed.decoding = decided(source, decoding)
    return changed
