"""A baseline JPEG decoder that decodes any window of a file, with exactly libjpeg-turbo's pixels.

A JPEG stores each *component* (luma, and usually two of chroma) as *blocks* of 8 x 8 frequency *coefficients*. The
first coefficient of a block is its *DC* value, stored as the difference from the component's previous one (the
*predictor*). The other 63 are its *AC* values, in *zigzag* order. The blocks of all components that cover one patch of
the image make an *MCU* (minimum coded unit). The *scan* is the MCUs in reading order, as one Huffman-coded stream of
bits, so finding an MCU normally takes decoding everything before it. Our *seek index* notes where every few MCUs
start. That lets the decoder skip to a window, and work on four parts of it at once, each in a *lane*.

The modules, in the order in which a file goes through them:

    header    parses the segments before the scan, with `exif` for the orientation
    stream    copies the scan without its byte stuffing and markers
    huffman   builds look-up tables from the file's Huffman codes
    lanes     is the inner loop, which decodes four runs of blocks at once
    scan      walks a file that has no index yet, to check it and to make one
    index     is the format of the seek index
    blocks    decodes a rectangle of MCUs into planes of samples, with `idct`
    colour    turns rows of those planes into RGB
    window    drives `blocks` and `colour` over a window, and applies the orientation
    decoder   holds the state of all of them, and calls them in order

The code runs without bounds checks on untrusted bytes. docs/architecture.md lists the invariants that keep it inside
its buffers; read them before you change anything here.
"""
