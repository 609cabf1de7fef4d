"""What a back end is."""

from pixfeed.backends.cpu.backend import CpuBackend

Backend = CpuBackend
