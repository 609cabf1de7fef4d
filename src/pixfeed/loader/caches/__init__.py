"""What a loader keeps between passes, so that later passes do less. Start reading at `caches`.

All of it is *records*: bytes under a 64-bit key, in a *store* (see `system.stores`). A key is a hash of all that the
bytes depend on, so a record that has gone stale is never found.

    caches    chooses the stores, and lends what they have to the work on each chunk
    indexes   seek indexes as records
    pixels    pixels as records, which it finds and makes for a `chunk`
    forms     the pixels of an image that can be kept: all, a window, or what its first resize makes
    choosing  which of those is worth it
    passes    whether a second pass has begun, and what the first asked for
    headers   the headers of the files whose pixels are kept, so that those need not be read at all
    keys      how an input is told from others, and from its own earlier contents
    memory    a store in memory, with its list of `entries`; its `budget` follows what the machine has free
"""
