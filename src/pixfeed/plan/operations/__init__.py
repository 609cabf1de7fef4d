"""Each primitive beside the entries that it adds to the table of operations. Nothing here imports Numba."""
