"""PNGs that are not interlaced, without the GIL, and by the window once they have a seek index.

decoder    the protocol's routines; start here
chunks     the file's structure, and the deflate stream that its IDAT chunks hold
rows       from that stream to plain rows, a band at a time
inflate    deflate, with `blocks` for its headers and `huffman` for its tables
filters    undoes the rows' filters
values     from plain rows to pixels: palettes, and depths other than 8 bits
index      the seek index, whose entries `runs` packs
checksums  CRC-32 and Adler-32
"""
