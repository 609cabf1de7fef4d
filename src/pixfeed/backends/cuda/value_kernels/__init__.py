"""The Triton kernels of the operations that change values and leave pixels in their places.

Each is a function of `(table, IN, OUT, BLOCK)`. A program takes its task from `table`, and loops over that task's
output pixels, `BLOCK` at a time. `IN` and `OUT` are the pixels' type, which these operations do not change.
"""
