"""Find the size of every image of a source, without decoding any."""

from contextlib import closing
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.given_images import located
from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample, SampleError
from pixfeed.fields.names import first_frame
from pixfeed.sources.base import Source
from pixfeed.support.parallel import map_tasks
from pixfeed.workers.base import HERE
from pixfeed.workers.calls import Calls
from pixfeed.workers.processes import IN_THIS_PROCESS, WorkerOptions


def image_sizes(
    source: Source, decoding: Decoding, threads: int = 1, workers: WorkerOptions = IN_THIS_PROCESS
) -> NDArray[np.int64]:
    """Every image's height and width as `decoding` gives it. A bad sample has 0 for both, and its turn reports it.

    Headers are read on `threads`, where annotations give no size. A data set's own code has to make each item, which
    it does in `workers`.
    """
    sizes = source.listed_sizes()
    unknown = np.flatnonzero(~sizes.all(axis=1))
    chunk_size = source.samples_per_job
    chunks = [unknown[first : first + chunk_size] for first in range(0, len(unknown), chunk_size)]
    if not chunks:
        return sizes
    if source.fetch_step and source.fetch_step.needs_workers:
        found = _fetched_sizes(source, decoding, chunks, workers)
    else:
        found = list(map_tasks("threads", threads, partial(_sizes_of, source), decoding, chunks))
    sizes[unknown] = np.concatenate(found)
    return sizes


def _sizes_of(source: Source, decoding: Decoding, indices: NDArray[np.int64]) -> NDArray[np.int64]:
    try:
        return _stored_sizes(source.locate(indices), decoding)
    except BadSample as error:
        index = int(indices[error.sample])
        if error.transient:
            raise SampleError(source.name(index), index, str(error)) from error.__cause__
        if len(indices) == 1:
            return np.zeros((1, 2), np.int64)
        return np.concatenate([_sizes_of(source, decoding, half) for half in np.array_split(indices, 2)])


def _stored_sizes(stored: Stored, decoding: Decoding) -> NDArray[np.int64]:
    from pixfeed.decoders.inputs import Inputs  # not at the top: it loads Numba

    images = Inputs(stored, decoding, lists_failures=True).images
    return np.column_stack([images.height, images.width])


def _fetched_size(source: Source, decoding: Decoding, index: int) -> NDArray[np.int64]:
    """The size of an image that Python code makes. Items are made singly, so that only one is in memory."""
    assert source.fetch_step
    try:
        image = source.fetch_step.function(index)["image"]
        if isinstance(image, np.ndarray):  # with one axis, it is a file's bytes
            image = image.tobytes() if image.ndim == 1 else first_frame(image)
        return _stored_sizes(located([image], decoding), decoding)
    except Exception:  # users' code may raise anything
        return np.zeros((1, 2), np.int64)


def _fetched_sizes(
    source: Source, decoding: Decoding, chunks: list[NDArray[np.int64]], options: WorkerOptions
) -> list[NDArray[np.int64]]:
    function = partial(_fetched_size, source, decoding)
    with closing(options.start([function]) if options.count else HERE) as workers:

        def fetch(_: None, chunk: NDArray[np.int64]) -> NDArray[np.int64]:
            indices = chunk.tolist()
            calls = Calls(function, indices, seeds=[*indices, 0])
            outcome = workers.make(
                calls, lambda row, cause: SampleError(source.name(indices[row]), indices[row], cause)
            )
            return np.concatenate(outcome.results)

        if not options.count:  # on this very thread, as all users' code is without workers
            return [fetch(None, chunk) for chunk in chunks]
        return list(map_tasks("threads", options.count, fetch, None, chunks))
