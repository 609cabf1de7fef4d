"""Turn a table's label cells into numbers, classes or tags, and refuse those that look like mistakes."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.split_names import words_of
from pixfeed.sources.tables.cells import Cells, is_missing
from pixfeed.sources.tables.numbers import is_number, narrowed, parse_numbers

# Gives the distinct texts of the label column in each split of the data set, the training split first.
SplitTexts: TypeAlias = Callable[[], list[list[str]]]

_PLURAL_WORDS = {"labels", "tags", "classes", "categories", "targets", "genres", "attributes", "ids", "findings"}
_LIST = re.compile(r"\[.*\]")
_LIST_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,\s]+))""")
_WHOLE_NUMBERS = re.compile(r"\d+( +\d+)+")
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\u200b\ufeff]")  # a terminal's colours, and characters with no shape
_TRUTH_VALUES = {"true": "1", "false": "0"}
_MOST_NUMBERED_TAGS = 100_000


class Labels(NamedTuple):
    """A value for each row, or for tags and several columns a vector; and the names of the classes, if any."""

    values: NDArray[Any]
    classes: list[str]


def parse_labels(cells: Cells, classes: list[str] | None, separator: str | None, split_texts: SplitTexts) -> Labels:
    """One column's labels. `classes` and `separator` are as for `Table`."""
    cells = cells._replace(texts=_normalised(cells.texts))
    texts = cells.distinct()
    if not separator and all(map(is_number, texts)) and not _is_plural(cells.name):
        return _numbers(cells, classes)

    splits = [_normalised(split) for split in split_texts()]
    all_texts = list(dict.fromkeys(text for split in splits for text in split))
    are_whole_names = classes is not None and set(texts) <= set(classes)
    if separator is None and not are_whole_names:
        separator = _find_separator(cells.name, all_texts)
    if separator:
        return _tags(cells, classes, separator, splits)
    if all(map(is_number, texts)):
        return _numbers(cells, classes)
    return _classes(cells, classes, splits)


def parse_class_numbers(cells: Cells, classes: list[str] | None, split_texts: SplitTexts) -> Labels:
    """The class of each box or mask."""
    labels = parse_labels(cells, classes, "", split_texts)
    if labels.values.dtype.kind == "f" or (labels.values < 0).any():
        raise ValueError(f"its column {cells.name} has numbers that are no classes; choose another with label=")
    return labels


def parse_label_columns(columns: list[Cells], classes: list[str] | None) -> Labels:
    """A float32 vector for each row, with a number from each column. The columns' names are the classes."""
    vectors = []
    for cells in columns:
        _refuse_missing(cells)
        texts = [_TRUTH_VALUES.get(text.lower(), text) for text in cells.texts]
        vectors.append(parse_numbers(cells._replace(texts=texts)))
    names = [cells.name for cells in columns if cells.name]
    return Labels(np.stack(vectors, axis=1).astype(np.float32), classes or names)


def _normalised(texts: list[str]) -> list[str]:
    """The same letter can be encoded in several ways, as é can."""
    return [unicodedata.normalize("NFKC", text) for text in texts]


def _is_plural(name: str) -> bool:
    return not _PLURAL_WORDS.isdisjoint(words_of(name))


def _refuse_missing(cells: Cells) -> None:
    for text in filter(is_missing, dict.fromkeys(cells.texts)):
        cells.refuse(text, "has no label")


def _numbers(cells: Cells, classes: list[str] | None) -> Labels:
    _refuse_missing(cells)
    return Labels(narrowed(parse_numbers(cells)), classes or [])


def _classes(cells: Cells, classes: list[str] | None, splits: list[list[str]]) -> Labels:
    _refuse_missing(cells)
    texts = cells.distinct()
    words = {text for text in texts if not is_number(text) and not text.isdecimal()}
    if words and classes is None and 2 * sum(text in words for text in cells.texts) <= len(cells.texts):
        word = next(text for text in texts if text in words)
        cells.refuse(word, f"has the label {word!r} among numbers; if all are names, list them in classes=")
    names = _class_names(splits) if classes is None else classes
    number_of = _numbering(cells, {text: [text] for text in texts}, names, classes is None)
    return Labels(np.array([number_of[text] for text in cells.texts], np.int64), names)


def _class_names(splits: list[list[str]]) -> list[str]:
    """The training split's names in sorted order, and then those that each other split adds."""
    return list(dict.fromkeys(name for split in splits for name in sorted(split)))


def _numbering(cells: Cells, names_in: dict[str, list[str]], classes: list[str], are_found: bool) -> dict[str, int]:
    """Each class's number. Raises ValueError for a name in the cells that is no class, or is spelt in two ways."""
    number_of = {name: number for number, name in enumerate(classes)}
    own_names = {name for names in names_in.values() for name in names}
    spellings = {_spelling(name): name for name in classes if are_found and name not in own_names}
    for text, names in names_in.items():
        for name in names:
            if name not in number_of:
                cells.refuse(text, f"has the label {name!r}, which is not among the given classes")
            other = spellings.setdefault(_spelling(name), name)
            if are_found and other != name:
                where = "an earlier one" if other in own_names else "another split"
                remedy = "spell them alike, or list both in classes="
                cells.refuse(text, f"has the label {name!r}, and {where} {other!r}; {remedy}")
    return number_of


def _spelling(name: str) -> str:
    return _UNSEEN.sub("", name).lower().rstrip(".")


def _find_separator(name: str, texts: list[str]) -> str | None:
    """What separates the tags in these cells, or None if each is one label."""
    if texts and all(map(_LIST.fullmatch, texts)):
        return ","
    if all(map(is_number, texts)) and not _is_plural(name):
        return None
    for separator in "|;":
        if any(separator in text for text in texts if len(text) > 1):
            tags = [tag for text in texts for tag in _split(text, separator)]
            if separator == ";" and not _is_plural(name) and len(set(tags)) == len(tags):  # it may be punctuation
                raise _may_be_tags(texts, separator)
            return separator
    if any(map(_WHOLE_NUMBERS.fullmatch, texts)) and all(text.replace(" ", "").isdecimal() for text in texts):
        return " "
    for separator in ", ":
        if not _are_combinations(texts, separator) and not (name.lower() == "tags" and separator in "".join(texts)):
            continue
        if not _is_plural(name):
            raise _may_be_tags(texts, separator)
        return separator
    return None


def _may_be_tags(texts: list[str], separator: str) -> ValueError:
    example = next(text for text in texts if separator in text)
    remedy = f"give separator={separator!r} if so, or separator='' if each cell is one class"
    return ValueError(f"its labels, such as {example!r}, may be several tags in a cell; {remedy}")


def _are_combinations(texts: list[str], separator: str) -> bool:
    """Whether cells combine parts freely, as tags do, and as the words of names such as "golden retriever" do not."""
    tag_lists = [_split(text, separator) for text in texts]
    lone_tags = {tags[0] for tags in tag_lists if len(tags) == 1}
    combined = [tags for tags in tag_lists if len(tags) > 1]
    if not combined:
        return False
    if 2 * sum(map(lone_tags.issuperset, combined)) >= len(combined):
        return True
    all_tags = {tag for tags in tag_lists for tag in tags}
    return len(texts) > len(all_tags) and len(set(map(len, tag_lists))) > 2


def _split(text: str, separator: str) -> list[str]:
    """A cell's tags. It may also be a list, as JSON or Python writes one."""
    if _LIST.fullmatch(text):
        return ["".join(groups) for groups in _LIST_ITEM.findall(text[1:-1])]
    return [tag.strip() for tag in text.split(separator) if tag.strip()]


def _tags(cells: Cells, classes: list[str] | None, separator: str, splits: list[list[str]]) -> Labels:
    """Multi-hot labels. An empty cell has no tags, and tags that are all numbers are the classes' numbers."""
    tags_in = {text: _split(text, separator) for text in cells.distinct()}
    split_tags = [list({tag for text in split for tag in _split(text, separator)}) for split in splits]
    found = _class_names(split_tags)
    names = found if classes is None else classes
    are_numbers = all(tag.isdecimal() and is_number(tag) and int(tag) < _MOST_NUMBERED_TAGS for tag in found)
    are_unnamed = are_numbers and not set(found) & set(classes or ())
    if are_unnamed:
        count = len(classes) if classes else max(map(int, found), default=-1) + 1
        names = [str(number) for number in range(count)]
    number_of = _numbering(cells, tags_in, names, classes is None)
    values = np.zeros((len(cells.texts), len(names)), np.float32)
    for row, text in enumerate(cells.texts):
        for tag in tags_in.get(text, ()):
            values[row, number_of[tag]] = 1
    return Labels(values, classes or ([] if are_unnamed else names))
