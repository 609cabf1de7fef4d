"""Keep *records*, which are bytes under a 64-bit key, in a *store*. A loader's caches are made of these.

store       what a store does
file_store  a store in a file, which processes share, and its budget
file_table  the layout of that file, and the kernels that read and write it
lent        how the layers below a loader reach its `cache_dir`
"""
