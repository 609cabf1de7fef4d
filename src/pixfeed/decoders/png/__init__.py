"""Plain 8- and 16-bit PNGs, without the GIL: zlib inflates them, and only the part that is needed is unfiltered."""
