"""The small systems language that the kernels are written in: pointers, structs and vectors on top of Numba."""
