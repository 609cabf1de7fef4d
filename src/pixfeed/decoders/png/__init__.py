"""Plain 8-bit PNGs, without the GIL: zlib inflates them, and only the needed rows and columns are unfiltered."""
