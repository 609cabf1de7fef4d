"""The CPU back end: Numba kernels that interpret a plan, one call per chunk of rows."""
