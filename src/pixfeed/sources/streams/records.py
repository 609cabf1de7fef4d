"""A sample as it comes out of a shard."""

from typing import Any, NamedTuple

RECORD_BYTES = 1024  # about what Python takes for a record, beside its contents


class Record(NamedTuple):
    """One sample's stored values: a tar's members by their kind, or a row's cells by their column."""

    shard: int
    row: int  # among its shard's samples
    name: str
    values: dict[str, Any]
    size: int = RECORD_BYTES  # in memory, roughly. Blocks are cut by it, so it is part of the seeded order
    end: int = 0  # the byte of its shard at which the next one starts, or 0 if reading cannot start there
    problem: str = ""  # why it is a bad sample, if the shard shows that already
