"""Other libraries' data sets, and any object with `__len__` and `__getitem__`.

There are three ways to their samples, and the first that is sure to give the same is taken:

1. `listed`: its class is known, so its lists of files or pixels are read directly, and none of its code runs.
2. `tracing`: its own code makes each item, but with stand-ins for its transforms and for Pillow's decoding. The work
   that those stand for is done natively, a batch at a time.
3. `items`: its own code does everything.
"""
