"""The CUDA back end. Native host code turns a plan's rows into tables of tasks, and Triton kernels run those."""
