"""The list of decoders. A new type of file needs its own module and a line here, or in `in_python` if it is in Python.

`protocol` says what goes in it.
"""

from pixfeed.decoders.in_python import PYTHON_DECODERS
from pixfeed.decoders.jpeg.decoder import JPEG
from pixfeed.decoders.png.decoder import PNG
from pixfeed.decoders.protocol import Decoder
from pixfeed.decoders.tiff.plain import PLAIN_TIFF
from pixfeed.decoders.webp import WEBP

DECODERS: tuple[Decoder, ...] = (
    JPEG,
    PNG,
    WEBP,
    PLAIN_TIFF,
    *PYTHON_DECODERS,
)
