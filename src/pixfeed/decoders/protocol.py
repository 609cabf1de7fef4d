"""What a decoder is: something that recognises a type of file, reads its header, and decodes a window of it.

A file is offered to the decoders that have its signature: first the native ones and then those in Python, each in the
registry's order. The first that accepts the header gets the file. Pillow takes what is left.

This module imports no Numba, so that a decoder in Python need not either.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeAlias

from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.support.fork_safety import cached_property

if TYPE_CHECKING:
    from pixfeed.native.compiler import Routine
    from pixfeed.native.memory import Struct

ANY_BYTE = ord("?")  # in a signature
SIGNATURE_BYTES = 16  # no signature is longer
KEEPING_TRUNCATED = 'truncated="keep" loads what there is'  # the way out that such errors name
FIRST_SIDEWAYS = 5  # EXIF orientations from this one up swap the height and the width

# Bit n is set if EXIF orientation n reverses that axis of the stored image.
REVERSES_ROWS = (1 << 3) | (1 << 4) | (1 << 6) | (1 << 7)
REVERSES_COLUMNS = (1 << 2) | (1 << 3) | (1 << 7) | (1 << 8)

Slices: TypeAlias = tuple[slice, slice]  # a window: its rows and its columns in the upright image
Decoded: TypeAlias = tuple[NDArray[Any], tuple[int, int]]  # a window's pixels, and the whole image's height and width


class Header(NamedTuple):
    """What a decoder in Python says about a file. A native decoder fills a `records.ImageHeader` instead."""

    height: int  # of the upright image
    width: int
    orientation: int = 1  # the EXIF tag by which it is turned; 1 for none
    channels: int = 3
    dtype: str = "uint8"  # one of `locations.PIXEL_TYPES`

    @property
    def whole(self) -> Slices:
        return slice(0, self.height), slice(0, self.width)


@dataclass(frozen=True, kw_only=True, eq=False)
class Decoder:
    """What every decoder says about itself.

    Attributes:
        name: a lower-case identifier, such as "png".
        signatures: the ways in which its files start. A "?" stands for any byte.
        nanoseconds_per_pixel: the rough cost of each pixel of the file, whichever window is wanted.
        nanoseconds_per_used_pixel: the further cost of each pixel of the window. Costs only serve to cut up the work.
        is_installed: whether this install has the libraries that it needs. If not, it is offered no file.
        is_on_gpu: whether the CUDA back end decodes its files on the device, with kernels of its own.
    """

    name: str
    signatures: tuple[bytes, ...]
    nanoseconds_per_pixel: float
    nanoseconds_per_used_pixel: float
    is_installed: bool = True
    is_on_gpu: bool = False

    def recognises(self, start: bytes) -> bool:
        """Whether it is offered a file that starts with these bytes, of which SIGNATURE_BYTES are enough."""
        return self.is_installed and self._pattern.match(start) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        choices = [re.escape(signature).replace(rb"\?", b".") for signature in self.signatures]
        return re.compile(b"|".join(choices), re.DOTALL)


@dataclass(frozen=True, kw_only=True, eq=False)
class NativeDecoder(Decoder):
    """A decoder made of two routines, which run without the GIL. Nothing checks their bounds, and files are untrusted.

    Attributes:
        state: a struct for it to work in. Each thread has one, zeroed at first, whose Buffers are freed for it.
        read_header: `(state, file: EncodedFile, header: ImageHeader)`. The file has one of the signatures, but only
            its start may be at hand. The header arrives set for unturned 8-bit RGB. Its `channels` and `has_alpha`
            are to be the file's own, since the mode is applied afterwards. Returns DONE, or NEEDS_MORE to be called
            again with more of the file, or FOREIGN to leave the file to the next decoder.
        decode: `(state, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture)`. It is
            called right after `read_header` has accepted the whole file, and makes `picture` hold at least `wanted`.
            The pixels may lie in `memory`, in the state or in the file. Returns DONE, or FOREIGN to leave the file to
            those in Python, or NO_MEMORY, or one of `causes`.
        causes: for each status by which it refuses a damaged file, what to tell the user.
        header_spans_file: whether NEEDS_MORE asks for the whole file at once, and not just for a longer start.
        is_slow_to_compile: whether a first run should compile `decode` in a second process.
    """

    state: "type[Struct]"
    read_header: "Routine"
    decode: "Routine"
    causes: Mapping[int, str] = field(default_factory=dict)
    header_spans_file: bool = False
    is_slow_to_compile: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonDecoder(Decoder):
    """A decoder made of two Python functions, usually over a library.

    Each gets an open binary file, and the `Decoding`, whose mode they apply with `modes.Bands.pixel_type` and
    `modes.in_mode`. Any exception that they raise becomes the sample's error. Many threads call them at once.

    Attributes:
        read_header: `(file, decoding)`. Returns None to leave the file to the next decoder.
        decode: `(file, window, decoding)`. Returns the window's (H, W, C) pixels, and the height and width of the
            whole image, which show whether the file has changed since its header was read.
        reads_windows: whether `decode` reads only the part of the file that the window needs.
    """

    read_header: Callable[[BinaryIO, Decoding], Header | None]
    decode: Callable[[BinaryIO, Slices, Decoding], Decoded]
    reads_windows: bool = False
