"""Read the XML file that Pascal VOC has for each image.

    <annotation>
      <size><width>500</width><height>375</height></size>
      <object>
        <name>dog</name>
        <difficult>0</difficult>
        <bndbox><xmin>48</xmin><ymin>240</ymin><xmax>195</xmax><ymax>371</ymax></bndbox>
      </object>
    </annotation>

A box names its first and last pixels, counted from 1.
"""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from pixfeed.sources.file_access import read_bytes

_NAME_OF_OBJECT = re.compile(rb"<object>\s*<name>([^<]*)</name>")
_REQUIRED_TAGS = ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")


class VocObject(NamedTuple):
    name: str  # of its class
    is_difficult: bool
    box: tuple[float, float, float, float]  # its left, top, right and bottom edges, counted from 0


class VocAnnotation(NamedTuple):
    size: tuple[float, float]  # the height and width that it declares, or zeros
    objects: list[VocObject]
    fault: str | None = None  # why it cannot be read, in which case it has no objects


def read_annotation(path: Path) -> VocAnnotation:
    """What a file says. A fault in it is returned and not raised, since it should stop only its own sample."""
    try:
        root = ElementTree.fromstring(read_bytes(path))
        objects = [_parse_object(element, number) for number, element in enumerate(root.iterfind("object"), start=1)]
        height = float(root.findtext("size/height") or 0)
        width = float(root.findtext("size/width") or 0)
    except (ElementTree.ParseError, ValueError, OSError, LookupError) as error:
        return VocAnnotation((0, 0), [], f"{path} cannot be read as a VOC annotation: {error}")
    return VocAnnotation((height, width), objects)


def written_names(path: Path) -> list[bytes] | None:
    """The names of a file's objects as they are written, far sooner than by parsing it; None unless that is plain."""
    try:
        content = read_bytes(path)
    except (OSError, ValueError):
        return None
    names = _NAME_OF_OBJECT.findall(content)
    return names if len(names) == content.count(b"<object") and b"\0" not in content else None


def is_voc_file(path: Path) -> bool:
    """Whether an XML file has an object with a box, as VOC's do."""
    try:
        return b"<bndbox" in read_bytes(path).replace(b"\0", b"")  # it may be UTF-16
    except (OSError, ValueError):
        return False


def _parse_object(element: ElementTree.Element, number: int) -> VocObject:
    texts = [element.findtext(tag) or "" for tag in _REQUIRED_TAGS]
    if not all(texts):
        raise ValueError(f"object {number} needs a name, and a bndbox with xmin, ymin, xmax and ymax")
    name, *corners = map(str.strip, texts)
    first_column, first_row, last_column, last_row = map(float, corners)
    is_difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return VocObject(name, is_difficult, (first_column - 1, first_row - 1, last_column, last_row))
