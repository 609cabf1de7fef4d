"""Keep pixels: look a chunk's images up, make the forms that are missing, and have the chunk run on what is kept."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.limits import most_pixels_of
from pixfeed.errors import BadSample
from pixfeed.fields.pictures import Pictures
from pixfeed.loader.caches import choosing, forms
from pixfeed.loader.caches.budget import working_memory
from pixfeed.loader.caches.chunk import Chunk, Request
from pixfeed.loader.caches.forms import NO_FORM, NOTHING_NEW, WHAT_PAYS, WHOLE_IMAGES, Policy
from pixfeed.loader.caches.headers import keep_headers, lack_headers, recall_headers
from pixfeed.loader.caches.indexes import Indexes
from pixfeed.loader.caches.keys import key_of_options
from pixfeed.loader.caches.memory import DeviceStore
from pixfeed.loader.caches.passes import Passes
from pixfeed.system.file_stamps import settled_by
from pixfeed.system.stores.store import Record, Store, lay_out

_MADE_AT_ONCE = 16 << 20  # bytes of forms, on one thread


class Pixels:
    """A loader's kept pixels, and how often they have helped.

    Args:
        store: where they are.
        passes: with which it keeps what pays, once a second pass has begun. Without, it keeps whole images at once.
        indexes: that speed up the decoding of what is to be kept.
        keeps_arrays: whether inputs that are pixels already are kept too, by their numbers.
    """

    def __init__(
        self, store: Store, passes: Passes | None, indexes: Indexes | None = None, keeps_arrays: bool = False
    ) -> None:
        self.store = store
        self.hits = 0
        self.reads = 0
        self._passes = passes
        self._indexes = indexes
        self._keeps_arrays = keeps_arrays
        self._is_on_device = isinstance(store, DeviceStore)
        self.has_kept = store.used > 0

    def recall(self, table: NDArray[np.void], decoding: Decoding) -> None:
        """Fill in the headers of the files whose pixels are kept, in a table of Inputs."""
        if self.has_kept and not self._is_on_device:
            recall_headers(self.store, table, decoding)

    @contextmanager
    def lent_to(self, pictures: Pictures, rows: slice, numbers: NDArray[np.int64], in_pass: int) -> Iterator[None]:
        """Point these inputs at their kept pixels, which are made first if they are worth keeping."""
        inputs = pictures.inputs
        if self._keeps_arrays and not inputs.encoded and (memory := self._lend_arrays(pictures, rows, numbers)):
            yield
            del memory
            return
        is_suitable = inputs.encoded or self._keeps_arrays
        chunk = None
        if is_suitable and not inputs.check_decoded:  # whether that raises depends on the window that is decoded
            self.reads += len(numbers)
            chunk = self._looked_up(pictures, Request(pictures.plans, rows, numbers, bool(pictures.device), in_pass))
        with chunk.pointed_at_found() if chunk else nullcontext():
            yield

    def _lend_arrays(self, pictures: Pictures, rows: slice, numbers: NDArray[np.int64]) -> object:
        """A short way, since a GPU makes a million small images a second. Returns their memory if all are kept."""
        table = pictures.inputs.table[rows]
        records = np.empty(len(table), Record.dtype)
        images = pictures.inputs.images
        forms.ask_for_arrays(records, table, numbers, len(table), images.channels * np.dtype(images.dtype).itemsize)
        memory = self.store.find(records[:, None])
        if np.count_nonzero(records["address"]) < len(table):
            return None
        forms.point_at_arrays(records, table, len(table), images.channels)
        self.reads += len(table)
        self.hits += len(table)
        return memory

    def _looked_up(self, pictures: Pictures, request: Request) -> Chunk | None:
        """The chunk with its forms found, or None if it can have none."""
        keeps = WHOLE_IMAGES
        if self._passes:
            keeps = WHAT_PAYS if self._passes.is_repeat(request) else NOTHING_NEW
        if keeps == NOTHING_NEW and not self.has_kept:
            return None
        chunk = Chunk(request, pictures.inputs, self._policy(pictures, keeps))
        if self._passes and keeps == WHAT_PAYS:
            self._passes.note(request, chunk.demands)
        bits = choosing.choose(chunk.demands, chunk.table, chunk.numbers, chunk.count, chunk.policy)
        has_new_files = bits & choosing.SOME_ARE_NOT_RECALLED and not self._is_on_device
        if has_new_files:
            self._leave_out_hopeless(chunk)
        if not chunk.demands["is_sought"].any():
            return None

        chunk.ask(may_be_slow=bool(bits))
        is_wanting = chunk.find_in(self.store)
        self.hits += int(np.count_nonzero(chunk.demands["found"] != NO_FORM))
        if is_wanting and self._keep_missing(chunk):
            chunk.find_in(self.store)
        if has_new_files:
            self._keep_headers(chunk)
        return chunk

    def _policy(self, pictures: Pictures, keeps: int) -> NDArray[np.void]:
        inputs = pictures.inputs
        is_for_gpu = pictures.device is not None
        values = (
            keeps,
            is_for_gpu,
            is_for_gpu == self._is_on_device,
            self._keeps_arrays,
            inputs.images.channels,
            np.dtype(inputs.images.dtype).itemsize,
            most_pixels_of(inputs.images.channels),
            key_of_options(inputs.decoding),
            settled_by(inputs.made_at),
        )
        return np.array([values], Policy.dtype)

    def _leave_out_hopeless(self, chunk: Chunk) -> None:
        """Do not even stamp the files that are not kept and cannot be. On a network that takes a round trip each."""
        demands = chunk.demands
        rows = np.flatnonzero((demands["chosen"] != NO_FORM) & (chunk.table["cache"]["is_recalled"] == 0))
        rows = rows[~self.store.admits(demands["to_keep"][rows])]
        if len(rows):
            rows = rows[lack_headers(self.store, chunk.table[rows], chunk.inputs.decoding)]
            demands["is_sought"][rows] = False
            demands["chosen"][rows] = NO_FORM

    def _keep_missing(self, chunk: Chunk) -> bool:
        """Make and keep the chosen forms for which there is room. Returns whether there was any."""
        records = chunk.demands["to_keep"]
        wanting = np.flatnonzero(chunk.demands["chosen"] != NO_FORM)
        admitted = wanting[self.store.admits(records[wanting])]
        if not len(admitted):
            return False
        _, firsts = np.unique(records["key"][admitted], return_index=True)  # tiles share their file
        admitted = admitted[firsts]
        lots = records["size"][admitted].cumsum() // _MADE_AT_ONCE
        for lot in np.split(admitted, np.flatnonzero(np.diff(lots)) + 1):
            needed = int(records["size"][lot].sum() + chunk.demands["decoded_bytes"][lot].max())
            with suppress(MemoryError, BadSample), working_memory(needed):  # or the chunk runs as with no cache
                self._keep_forms(chunk, lot)
        return True

    def _keep_forms(self, chunk: Chunk, rows: NDArray[np.int64]) -> None:
        """Only what is made without a fault is kept, and from a file that has not changed meanwhile."""
        demands = chunk.demands[rows]
        memory = lay_out(demands["to_keep"])
        inputs = chunk.taken(rows)
        indexes = self._indexes if inputs.encoded else None
        with indexes.lent_to(inputs, slice(None), chunk.numbers[rows], adds=False) if indexes else nullcontext():
            is_sound = chunk.make_forms(rows, inputs, demands)
        is_sound &= chunk.stamps_now(rows) == demands["stamp"]
        if is_sound.any():
            self.has_kept = True
            self.store.keep(demands["to_keep"][is_sound])
        del memory

    def _keep_headers(self, chunk: Chunk) -> None:
        """Keep those that had to be read although their pixels are kept."""
        rows = np.flatnonzero((chunk.demands["found"] != NO_FORM) & (chunk.table["cache"]["is_recalled"] == 0))
        if len(rows):
            demands = chunk.demands[rows]
            keep_headers(self.store, chunk.table[rows], chunk.inputs.decoding, demands["stamp"], demands["to_keep"])
