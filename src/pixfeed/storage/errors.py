"""What can go wrong with a store. No message holds a credential, and no library's error is chained to these."""


class StorageError(RuntimeError):
    """An object cannot be fetched: its store refused, or went on failing, or the object has changed.

    It is no OSError, so that nothing takes it for a bad sample, or for the absence of a file that is optional.
    """


class ObjectMissing(StorageError, FileNotFoundError):
    """The store has no such object."""


class AccessRefused(StorageError):
    """The store does not accept these credentials, or the lack of them."""


class ObjectChanged(StorageError):
    """An object no longer has the size or the version that it was listed with."""


class StoreUnavailable(StorageError):
    """Faults that usually pass, such as timeouts, outlasted the retries."""
