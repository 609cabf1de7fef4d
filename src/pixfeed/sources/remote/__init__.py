"""Data sets behind URLs. A URL becomes a path (`mounts`), so sources find their layouts as they do on a disk.

While a source is made (`opening`), a `tree` answers its questions about such paths. After that, `fetching` brings
samples' bytes into memory, where the decoders read them as they read a pack's.
"""
