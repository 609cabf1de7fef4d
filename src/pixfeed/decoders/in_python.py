"""Read one file with the decoders that are in Python. This needs no kernel, so sources may use it as they open."""

from collections.abc import Iterable
from typing import Any, BinaryIO

from numpy.typing import NDArray

from pixfeed.decoders.array_files import DEEP_PNM, FLO, NPY
from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.jpeg2000 import DEEP_JPEG_2000
from pixfeed.decoders.limits import check_decoded_size
from pixfeed.decoders.modes import joined, narrows
from pixfeed.decoders.pillow_decoder import PILLOW
from pixfeed.decoders.protocol import SIGNATURE_BYTES, Header, PythonDecoder, Slices
from pixfeed.decoders.tiff.decoder import TIFF
from pixfeed.errors import FileChanged

PYTHON_DECODERS = (
    TIFF,
    NPY,
    FLO,
    DEEP_PNM,
    DEEP_JPEG_2000,
    PILLOW,  # last, because it takes any file
)


def candidates_for(start: bytes) -> list[PythonDecoder]:
    """The decoders that a file with these first bytes is offered to, in order."""
    return [decoder for decoder in PYTHON_DECODERS if decoder.recognises(start)]


def first_to_accept(
    file: BinaryIO, decoding: Decoding, candidates: Iterable[PythonDecoder] | None = None
) -> tuple[PythonDecoder, Header]:
    """The decoder for a file, and its header. `candidates` are those with its signature, if that is known."""
    if candidates is None:
        candidates = candidates_for(file.read(SIGNATURE_BYTES))
    for decoder in candidates:
        file.seek(0)
        header = decoder.read_header(file, decoding)
        if header:
            return decoder, header
    raise ValueError("no decoder accepts it")


def decode_window(
    file: BinaryIO, decoder: PythonDecoder, header: Header, window: Slices, decoding: Decoding
) -> NDArray[Any]:
    """A window of the file with this header, in its source's type."""
    # What narrowing loses is judged by the whole image, so that no crop decides whether it is an error.
    needs_whole = decoding.pixel_type is not None and narrows(header.dtype, decoding.pixel_type[1])
    rows, columns = header.whole if needs_whole else window
    check_decoded_size(rows.stop - rows.start, columns.stop - columns.start, header.channels)
    file.seek(0)
    pixels, size = decoder.decode(file, (rows, columns), decoding)
    if size != (header.height, header.width):
        raise FileChanged("the file changed while it was being read")
    if (header.channels, header.dtype) != decoding.pixel_type:
        pixels = joined(pixels, decoding)
    return pixels[window] if needs_whole else pixels


def decode_whole(file: BinaryIO, decoding: Decoding) -> NDArray[Any]:
    """All the (H, W, C) pixels of an open file."""
    decoder, header = first_to_accept(file, decoding)
    return decode_window(file, decoder, header, header.whole, decoding)
