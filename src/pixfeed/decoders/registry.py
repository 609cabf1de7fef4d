"""The list of decoders. A new type of file needs its own module and a line here; `protocol` says what goes in it."""

from pixfeed.decoders.jpeg.decoder import JPEG
from pixfeed.decoders.pillow import PILLOW
from pixfeed.decoders.png.decoder import PNG
from pixfeed.decoders.protocol import Decoder
from pixfeed.decoders.webp import WEBP

DECODERS: tuple[Decoder, ...] = (
    JPEG,
    PNG,
    WEBP,
    PILLOW,  # last, because it takes any file
)

CATCH_ALL = PILLOW
