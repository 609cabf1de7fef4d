"""Other libraries' data sets, and any object with `__len__` and `__getitem__`."""
