"""The registry in the form that kernels use: an entry for each decoder, by its number.

Kernels call a decoder through the addresses in its entry. So they name no format, and a decoder is compiled only when
a file needs it.
"""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.protocol import ANY_BYTE, Decoder, NativeDecoder
from pixfeed.decoders.records import EncodedFile
from pixfeed.decoders.registry import DECODERS
from pixfeed.native.compiler import helper, outlive_the_interpreter
from pixfeed.native.memory import Bytes, Pointer, Struct
from pixfeed.support.addresses import address_of
from pixfeed.system.machine import usable_cores

BY_NUMBER: dict[int, Decoder] = dict(enumerate(DECODERS, start=1))
ENTRY_COUNT = len(DECODERS) + 1  # the first entry is empty, and stands for plain pixels

_NATIVE = {number: decoder for number, decoder in BY_NUMBER.items() if isinstance(decoder, NativeDecoder)}
_MOST_SIGNATURES = max(len(decoder.signatures) for decoder in DECODERS)
_LONGEST_SIGNATURE = max(len(signature) for decoder in DECODERS for signature in decoder.signatures)
_NATIVE_BITS = sum(1 << number for number in _NATIVE)
_HAS_SECOND_CORE = usable_cores() > 1

# The large routines that nearly every first batch links before its decoder, in that order. Kernels go by opcode.
LINKED_BEFORE_DECODERS = (
    "pixfeed.plan.planner.fuse_rows",
    "pixfeed.backends.cpu.copy.copy_pixels",
    "pixfeed.backends.cpu.resample.resample",
    "pixfeed.backends.cpu.convert.convert_pixels",
    "pixfeed.backends.cpu.chunks.run_chunk",
    "pixfeed.decoders.reader.load_image",
)

_unlinked_readers = _NATIVE_BITS


class DecoderStates(Struct):
    """One thread's state for every native decoder, each under the decoder's name."""

    __annotations__ = {decoder.name: decoder.state for decoder in _NATIVE.values()}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Signature(Struct):
    """One of the ways in which a decoder's files start."""

    length: int
    pattern: Annotated[Bytes, _LONGEST_SIGNATURE]


class DecoderEntry(Struct):
    """What kernels know of one decoder. One in Python has only its signatures, and one that is not installed none."""

    signature_count: int
    signatures: Annotated[Pointer[Signature], _MOST_SIGNATURES]
    read_header: int  # the address of the routine, or 0 until it is linked
    decode: int  # likewise
    state_offset: int  # in DecoderStates
    header_spans_file: int


def _make_entries() -> NDArray[np.void]:
    """The table of entries, with no routine linked yet."""
    entries = np.zeros(ENTRY_COUNT, DecoderEntry.dtype)
    state_fields: Any = DecoderStates.dtype.fields  # each one's type and offset
    for number, decoder in BY_NUMBER.items():
        if not decoder.is_installed:
            continue
        entry = entries[number]
        entry["signature_count"] = len(decoder.signatures)
        for position, pattern in enumerate(decoder.signatures):
            signature = entry["signatures"][position]
            signature["length"] = len(pattern)
            signature["pattern"][: len(pattern)] = list(pattern)
        if isinstance(decoder, NativeDecoder):
            entry["state_offset"] = state_fields[decoder.name][1]
            entry["header_spans_file"] = decoder.header_spans_file
    return entries


ENTRIES = _make_entries()
ENTRIES_ADDRESS = address_of(ENTRIES)
outlive_the_interpreter(ENTRIES)


@helper
def _starts_with(file: EncodedFile, signature: Signature) -> bool:
    if file.size < signature.length:
        return False
    for at in range(signature.length):
        expected = signature.pattern[at]
        if expected != ANY_BYTE and expected != file.data[at]:
            return False
    return True


@helper
def recognises(entry: DecoderEntry, file: EncodedFile) -> bool:
    """Whether the file starts with one of this decoder's signatures."""
    for number in range(entry.signature_count):  # noqa: SIM110 (Numba has no `any` for generators)
        if _starts_with(file, entry.signatures[number]):
            return True
    return False


def number_of(decoder: Decoder) -> int:
    """The number by which inputs and kernels refer to a decoder."""
    return DECODERS.index(decoder) + 1


@cache
def decoders_among(bits: int) -> Mapping[int, Decoder]:
    """The decoders, by number, in a set that has a bit for each number."""
    return {number: decoder for number, decoder in BY_NUMBER.items() if (bits >> number) & 1}


def decoders_for(start: bytes) -> int:
    """A bit for each decoder that recognises a file with these first bytes."""
    return sum(1 << number for number, decoder in BY_NUMBER.items() if decoder.recognises(start))


def unlinked_header_readers() -> int:
    """A bit for each native decoder that kernels cannot offer a file to yet."""
    return _unlinked_readers


def link_header_readers(bits: int) -> None:
    """Let kernels call the `read_header` of the native ones among these decoders."""
    global _unlinked_readers
    for number in decoders_among(bits & _NATIVE_BITS):
        ENTRIES["read_header"][number] = _NATIVE[number].read_header.address()
    _unlinked_readers &= ~bits


def start_compiling(bits: int) -> None:
    """On a new install, have a second process compile the large ones of these decoders while this one does the rest."""
    for decoder in decoders_among(bits).values():
        if _HAS_SECOND_CORE and isinstance(decoder, NativeDecoder) and decoder.is_slow_to_compile:
            decoder.decode.compile_elsewhere(*LINKED_BEFORE_DECODERS)


@cache
def link_decoders(bits: int, has_gpu: bool) -> None:
    """Let kernels call these decoders' routines, leaving out the `decode` of those that a GPU stands in for."""
    link_header_readers(bits)  # for files that a cache has recalled, and so were never offered to them
    for number, decoder in decoders_among(bits).items():
        if isinstance(decoder, NativeDecoder) and not (has_gpu and decoder.is_on_gpu):
            ENTRIES["decode"][number] = decoder.decode.address()
