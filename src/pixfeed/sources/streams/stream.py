"""A data set that is too large to index."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NoReturn

from pixfeed.errors import printable
from pixfeed.sources.archives.patterns import Paths
from pixfeed.sources.archives.pictures import MaskOptions
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.streams.finding import is_parquet, shard_paths
from pixfeed.sources.streams.held import Held
from pixfeed.sources.streams.parquet_shards import HeldRows, ParquetShards
from pixfeed.sources.streams.records import Record
from pixfeed.sources.streams.shards import Shards
from pixfeed.sources.streams.tar_shards import HeldMembers, TarShards
from pixfeed.support.arguments import whole
from pixfeed.support.fork_safety import cached_property

_HEAD_SAMPLES = 16
_HEAD_SAMPLES_WITH_TARGETS = 100  # as many as other sources consult, to learn the form of masks and boxes
_HEAD_SHARDS = 4
# Reads are large, since each gives up the GIL, which a busy training loop is slow to give back.
_READS_IN_BUFFER = 256
_LEAST_READ_BYTES = 1 << 14
_MOST_READ_BYTES = 1 << 20


class Stream:
    """Tar or Parquet shards, read from front to back. Opening reads only the first few samples, however many there are.

    It gives the fields that `Tar` and `Parquet` give, and has no random access. A `Loader` with `shuffle=True` shuffles
    the shards, reads several at once, and shuffles what comes within a buffer. docs/streams.md has the details.

    Args:
        urls: A file, a folder, a glob, a pattern such as "s3://bucket/{000..146}.tar", or several of those, in a list
            or joined by "::". Tar files may be compressed.
        length: How many samples a pass has, for all ranks together. By default, all that the shards hold.
        storage_options: For fsspec, such as credentials or an endpoint.
        buffer_bytes: The memory for each rank's samples. Up to half of it is shuffled at once, while the rest fills.
        split: Which of a folder's or a glob's files to take, by their names or their folders'.
        image: The ending of the images to read, or the name of their column, where there is a choice.
        label: The name of a Parquet file's column of labels, where there is a choice.
        classes: The class names, in the order of their numbers. Labels that are names need them.
        values: How the pixels of masks become class numbers, as for `MaskFolder`.
        box_format: What the four numbers of a Parquet file's boxes are, as for `Parquet`.
        masks_drawn: "upright" or "stored": how masks lie on photos that an EXIF tag turns, as for `MaskFolder`.

    >>> stream = pf.Stream("s3://bucket/cc3m/{00000..00331}.tar", length=2_900_000)  # doctest: +SKIP
    >>> stream.field_names  # doctest: +SKIP
    ('txt', 'json')
    """

    def __init__(
        self,
        urls: Paths,
        length: int | None = None,
        *,
        storage_options: StorageOptions = None,
        buffer_bytes: int = 1 << 28,
        split: str | None = None,
        image: str | None = None,
        label: str | None = None,
        classes: Iterable[str] | None = None,
        values: str | Mapping[Any, int] | None = None,
        box_format: str | None = None,
        masks_drawn: str | None = None,
    ) -> None:
        self.length = None if length is None else whole("length", length, most=2**42)
        self.buffer_bytes = whole("buffer_bytes", buffer_bytes, most=2**62)
        class_names = None if classes is None else list(classes)
        masks = MaskOptions.checked(values, masks_drawn)
        paths = shard_paths(urls, split, storage_options=storage_options)
        if len(set(map(is_parquet, paths))) > 1:
            raise ValueError("a stream's shards must be all tar files or all Parquet files")

        read_bytes = min(max(self.buffer_bytes // _READS_IN_BUFFER, _LEAST_READ_BYTES), _MOST_READ_BYTES)
        self.shards: Shards
        if is_parquet(paths[0]):
            unread = ParquetShards(paths, storage_options, read_bytes, image, label)
            self.shards = replace(unread, schema=unread.first_schema())
            hold: Any = partial(HeldRows, self.shards, classes=class_names, masks=masks, box_format=box_format)
        elif label or box_format:
            raise ValueError("label and box_format are for Parquet files; in a tar file, the label is the .cls member")
        else:
            self.shards = TarShards(paths, storage_options, read_bytes, image)
            hold = partial(HeldMembers, self.shards, classes=class_names, masks=masks)
        self.head: Held = hold(_first_records(self.shards))

    @property
    def classes(self) -> list[str]:
        """The labels' names. It is empty where they have none."""
        return self.head.classes

    @property
    def field_names(self) -> tuple[str, ...]:
        """The fields besides the image and the index."""
        return self.head.field_names

    @cached_property
    def first_size(self) -> int:
        """The bytes of the first shard."""
        return self.shards.size(0)

    def name(self, index: int) -> str:
        """Where a sample is, for messages.

        Args:
            index: As a batch's field "index" gives it.
        """
        row, shard = divmod(index, len(self.shards))
        return f"{self.shards.name(shard)}, row {row}"

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("a Stream has no length until it has been read; give it length=")
        return self.length

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each sample's decoded fields, in the order of the shards."""
        records = chain.from_iterable(map(self.shards.records, range(len(self.shards))))
        return map(self.head.decoded, islice(records, self.length))

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(NO_RANDOM_ACCESS)

    def __repr__(self) -> str:
        return repr(self.head)


NO_RANDOM_ACCESS = (
    "a Stream is read from front to back, and this needs samples in any order. Give it to pf.Loader or pf.stats, or "
    "open the same shards with pf.Tar or pf.Parquet"
)


def _first_records(shards: Shards) -> list[Record]:
    """The good ones among the stream's first. Raises ValueError if there are none."""
    all_records = chain.from_iterable(map(shards.records, range(min(len(shards), _HEAD_SHARDS))))
    records = list(islice(all_records, _HEAD_SAMPLES))
    if any(map(shards.has_targets, records)):
        records += islice(all_records, _HEAD_SAMPLES_WITH_TARGETS - len(records))
    if good := [record for record in records if not record.problem]:
        return good
    if records:
        raise ValueError(printable(f"{shards.name(records[0].shard)} cannot be read: {records[0].problem}"))
    raise ValueError(printable(f"{shards.name(0)} has no images"))
