"""What a TIFF's tags say: which pages make its image, what their bands are, and where their segments lie.

A *segment* is a tile, or a strip of whole rows. Each is compressed by itself. It holds all of a page's bands, or one.
"""

import os
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO

from pixfeed.decoders.limits import MOST_BANDS, MOST_USUAL_BANDS, check_shape
from pixfeed.decoders.modes import Bands
from pixfeed.support.fork_safety import fork_safe_lock

# Values of tags.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _MASK, _CMYK, _YCBCR = range(7)
_FOR_PILLOW = (_WHITE_IS_ZERO, _PALETTE, _CMYK, _YCBCR, 8)  # the last is Lab
_PREMULTIPLIED_ALPHA = 1
_ALPHA = 2
_JPEG = 7
_OLD_JPEG = 6

_ORIENTATION_TAG = 274
GEO_TAGS = (33550, 33922, 34264, 34735)  # pixel scale, tie points, transformation and keys
_KEPT_BYTES = 64 << 20
_BYTES_PER_PAGE = 16 << 10  # roughly, of tifffile's objects
_BYTES_PER_SEGMENT = 80


@dataclass(frozen=True)
class Layout:
    """The image in a TIFF.

    Attributes:
        pages: tifffile's pages, all of one shape and type. Their bands, in order, are the image's.
        other_pages: Whether the file has pages besides those, that are neither previews nor masks.
        lacks_pages: Whether its last page leads to another that is not in the file.
        orientation: The tag by which it is turned.
        has_alpha: Whether a page's last band is opacity.
        is_for_pillow: Whether its values are not yet brightness, as a palette's or a fax's are not.
        pages_are_rows: Whether each page is one of the image's rows, with a line of bands for each pixel. tifffile
            writes an (H, W, C) array so unless it is told otherwise, or C is 3 or 4.
    """

    pages: list[Any]
    other_pages: bool
    lacks_pages: bool
    orientation: int
    has_alpha: bool
    is_for_pillow: bool
    pages_are_rows: bool

    def bands(self, page_count: int) -> Bands:
        """Those of its first so many pages."""
        page = self.pages[0]
        if self.pages_are_rows:
            return Bands(page.imagewidth, page.dtype)
        starts_with_rgb = page.photometric in (_RGB, _YCBCR) and page.samplesperpixel >= 3
        return Bands(page_count * page.samplesperpixel, page.dtype, self.has_alpha and page_count == 1, starts_with_rgb)

    @property
    def memory(self) -> int:
        return sum(_BYTES_PER_PAGE + _BYTES_PER_SEGMENT * len(page.dataoffsets) for page in self.pages)


def _parse(file: BinaryIO) -> Layout:
    import tifffile

    # With no special kinds, tifffile reads only this file's own tags, and leaves their text unparsed.
    file.seek(0)
    with tifffile.TiffFile(file, name="file.tif", is_ome=False, is_lsm=False, is_scanimage=False) as tiff:
        every_page = list(islice(tiff.pages, MOST_BANDS + 1))
        if not every_page:
            raise ValueError("the TIFF is truncated or damaged: it has no page")
        first = next((page for page in every_page if not page.is_reduced), every_page[0])
        if first.dtype is None:
            raise ValueError(f"its {first.bitspersample}-bit values are of a type that cannot be read")
        images = [first, *(page for page in every_page if page is not first and not _is_aside(page, first))]
        pages = [page for page in images if (page.shaped, page.dtype) == (first.shaped, first.dtype)]
        check_shape(first.imagelength, first.imagewidth, len(pages) * first.samplesperpixel)
        if first.imagedepth != 1:
            raise ValueError("it is a volume in one page. Read it with pf.Files(paths, read=tifffile.imread)")
        has_others = len(pages) < len(images) or len(every_page) > MOST_BANDS or _has_unlisted_pages(tiff, len(pages))
        for page in pages:
            page.decode  # noqa: B018 (it is made on first use, which may read the file)
        orientation = first.tags.valueof(_ORIENTATION_TAG)
        return Layout(
            pages=pages,
            other_pages=has_others,
            lacks_pages=len(every_page) <= MOST_BANDS and _leads_past_the_end(tiff, file),
            orientation=int(orientation) if orientation in range(1, 9) else 1,
            has_alpha=_extra_band(first) == _ALPHA,
            is_for_pillow=_is_for_pillow(first),
            pages_are_rows=_are_rows(pages),
        )


def _are_rows(pages: list[Any]) -> bool:
    """Whether the pages hold an array with unnamed axes, whose shape shows that the last is the bands."""
    first = pages[0]
    description = first.shaped_description
    if not description or '"axes"' in description or first.samplesperpixel > 1 or len(pages) <= MOST_USUAL_BANDS:
        return False
    is_square = len(pages) == first.imagelength
    return bool(first.imagewidth < first.imagelength and (is_square or first.imagewidth <= MOST_USUAL_BANDS))


def _is_aside(page: Any, first: Any) -> bool:
    """Whether a page is a mask, or a preview or a level of a pyramid, which not every writer marks."""
    is_smaller = 3 * page.imagelength <= 2 * first.imagelength and 3 * page.imagewidth <= 2 * first.imagewidth
    return bool(page.is_reduced or page.is_mask or is_smaller or first.is_svs)


def _has_unlisted_pages(tiff: Any, listed: int) -> bool:
    """Whether the description tells of more. ImageJ gives tags to only the first page of a very large stack."""
    if tiff.is_imagej:
        return bool(tiff.imagej_metadata.get("images", 1) > listed * tiff.pages.first.samplesperpixel)
    return '"truncated": true' in (tiff.pages.first.shaped_description or "")


def _leads_past_the_end(tiff: Any, file: BinaryIO) -> bool:
    """tifffile only logs that, and gives the pages that it has found."""
    file.seek(tiff.pages.next_page_offset)
    offset = int.from_bytes(file.read(tiff.tiff.offsetsize), "little" if tiff.byteorder == "<" else "big")
    return offset != 0


def _is_mapped(page: Any) -> bool:
    return any(tag in page.tags for tag in GEO_TAGS)


def _extra_band(page: Any) -> int:
    """What an ordinary picture's one band besides its colours is marked as, or 0.

    Writers mark any fourth band as alpha, infrared among them. So the mark is not believed in deep or mapped files.
    """
    colours = 3 if page.photometric == _RGB else 1
    is_picture = page.dtype == "uint8" and not _is_mapped(page)
    if is_picture and page.samplesperpixel == colours + 1 and page.extrasamples:
        return int(page.extrasamples[0])
    return 0


def _is_for_pillow(page: Any) -> bool:
    if page.compression == _OLD_JPEG or _extra_band(page) == _PREMULTIPLIED_ALPHA:
        return True
    if page.compression == _JPEG and page.photometric == _RGB and page.shaped[0] == 3:  # tifffile fails on such planes
        return True
    if page.photometric == _YCBCR and page.compression == _JPEG:  # its decoder gives RGB
        return False
    if page.photometric == _WHITE_IS_ZERO and (page.bitspersample > 8 or page.samplesperpixel > 1):
        return False  # these are measurements, which nobody inverts
    is_shallow_grey = page.bitspersample in (1, 2, 4) and page.samplesperpixel == 1 and not _is_mapped(page)
    return bool(page.photometric in _FOR_PILLOW or is_shallow_grey)


class _Layouts:
    """The layouts of the files last used. Parsing one takes longer than decoding a small window does."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[int, ...], Layout] = OrderedDict()
        self._memory = 0
        self._lock = fork_safe_lock()

    def of(self, file: BinaryIO) -> Layout:
        key = _identity(file)
        if key is None:
            return _parse(file)
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        layout = _parse(file)
        with self._lock:
            if self._kept.setdefault(key, layout) is layout:
                self._memory += layout.memory
            while self._memory > _KEPT_BYTES and len(self._kept) > 1:
                self._memory -= self._kept.popitem(last=False)[1].memory
        return layout


def _identity(file: BinaryIO) -> tuple[int, ...] | None:
    """What tells a file on disk from others, and from itself after a change. Bytes in memory have none."""
    with suppress(OSError):
        status = os.fstat(file.fileno())
        file.seek(0)
        start = hash(file.read(4096))  # since a file's times may move only every few milliseconds
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, start
    return None


layout_of = _Layouts().of
