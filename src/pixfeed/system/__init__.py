"""Everything that depends on the operating system: its C library, memory, limits, locks and launchers."""
