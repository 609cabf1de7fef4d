"""Decide what a table's columns are for: labels, fields to deliver as they are, or neither."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

from pixfeed.fields.names import KIND_BY_NAME
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.split_names import words_of
from pixfeed.sources.tables.cells import Cells, Columns
from pixfeed.sources.tables.numbers import is_number, narrowed, parse_numbers
from pixfeed.support.columns import Column

LabelChoice: TypeAlias = str | int | Sequence[str | int] | None

_LABEL_NAMES = {
    *("label", "labels", "class", "classname", "classid"),
    *("target", "category", "diagnosis", "species", "breed"),
}
_RARER_LABEL_NAMES = {"tags", "classes", "categories", "categoryid", "labelname", "findinglabels"}
_TEXT_WORDS = {
    *("text", "caption", "captions", "prompt", "description", "sentence", "comment", "comments", "note", "notes"),
    *("transcription", "transcript", "ocr", "question", "title", "alt", "url", "license", "path", "date"),
}
_BOOKKEEPING_WORDS = {"fold", "folds", "kfold", "split", "unnamed"}
_BOOKKEEPING_NAMES = {"index", "width", "height", "patientid", "imageid", "groupid", "sampleweight", "isvalid"}
_FLAGS = {"0", "1", "-1", "0.0", "1.0", "-1.0", "true", "false"}
_OWN_FIELDS = {"image", "label", "index", "name", "target", "transform", "source_size", "is_padding", *KIND_BY_NAME}
_MOST_WORDS_IN_A_NAME = 3
_ROWS_THAT_SHOW_REPEATS = 20
_MOST_DISTINCT = 2 / 3  # of a column's cells; with more they are transcriptions or ids, of which a few recur


def key_of(name: str) -> str:
    """A column's name without case, spaces or punctuation, so that "x_min" and "XMin" are one."""
    return "".join(words_of(name))


def find_column(columns: Columns, *keys: str) -> int | None:
    """The position of the column that has the first of these keys, if any has."""
    positions = {key_of(cells.name): position for position, cells in columns.items()}
    return next((positions[key] for key in keys if key in positions), None)


def named_column(columns: Columns, wanted: str | int, option: str) -> int:
    """The position of the column that a user has given by its name, in any case, or by its position."""
    if isinstance(wanted, str):
        exact = [position for position, cells in columns.items() if cells.name == wanted]
        found = exact or [position for position, cells in columns.items() if cells.name.lower() == wanted.lower()]
    else:
        found = [wanted] if wanted in columns else []
    if len(found) != 1:
        raise ValueError(f"{option}={wanted!r} must name one column, and it has {_listed(columns)}")
    return found[0]


def usual_label_columns(columns: Columns) -> list[int]:
    """The positions of the columns that are named as labels usually are."""
    for names in (_LABEL_NAMES, _RARER_LABEL_NAMES):
        if found := [position for position, cells in columns.items() if key_of(cells.name) in names]:
            return found
    return []


def find_label_columns(columns: Columns, has_classes: bool, is_needed: bool) -> list[int]:
    """The columns of labels, where the user has named none. Unless one `is_needed`, an unclear choice gives none."""
    if usual := usual_label_columns(columns):
        if len(usual) > 1:
            raise _unclear(columns)
        cells = columns[usual[0]]
        if not has_classes and _is_content(cells) and key_of(cells.name) not in ("labels", "tags"):
            remedy = f"give label={cells.name!r} to number them, or label=False, keep=[{cells.name!r}] for the text"
            raise ValueError(f"its column {cells.name} has cells such as {cells.distinct()[0][:40]!r}; {remedy}")
        return usual

    candidates = [position for position, cells in columns.items() if has_classes or _may_be_label(cells)]
    if not candidates and len(columns) == 1:
        return [position for position, cells in columns.items() if _holds_written_digits(cells)]
    if len(candidates) <= 1:
        return candidates
    if all({text.lower() for text in columns[position].distinct()} <= _FLAGS for position in candidates):
        return candidates
    with_words = [position for position in candidates if not all(map(is_number, columns[position].distinct()))]
    if len(with_words) == 1 and not columns[with_words[0]].name:
        return with_words
    if is_needed:
        raise _unclear(columns)
    return []


def is_text_name(name: str) -> bool:
    """Whether a column is named as captions, transcriptions and remarks are."""
    return not _TEXT_WORDS.isdisjoint(words_of(name))


def field_name(name: str) -> str:
    """The field for a column. A name that means something else in a batch gets an ending."""
    return f"{name}_column" if name in _OWN_FIELDS else name


def field_values(cells: Cells) -> Column:
    """A column as numbers if all its cells are, as lists and dicts if all are JSON's, and otherwise as text."""
    texts = cells.distinct()
    if texts and not is_text_name(cells.name) and all(map(is_number, texts)):
        numbers = parse_numbers(cells)
        if not (abs(numbers) >= 2**53).any():  # a longer one is an id, which a float would round
            return narrowed(numbers)
    if texts and all(parse_json(text) is not None for text in texts):
        return [parse_json(text) for text in cells.texts]
    return cells.texts


def parse_json(text: str) -> Any:
    """The list or dict that a cell holds, with JSON's quotes or Python's, or None."""
    if not text.startswith(("[", "{")):
        return None
    for spelling in (text, text.replace("'", '"')):
        try:
            return json.loads(spelling)
        except (ValueError, RecursionError):
            continue
    return None


def _holds_written_digits(cells: Cells) -> bool:
    """Whether a column of text has only digits, as house numbers do. They serve as labels, and as text too."""
    return is_text_name(cells.name) and all(text.isdecimal() for text in cells.texts)


def _may_be_label(cells: Cells) -> bool:
    """Whether a column with no usual name could hold labels."""
    is_bookkeeping = key_of(cells.name) in _BOOKKEEPING_NAMES or _BOOKKEEPING_WORDS & set(words_of(cells.name))
    texts = cells.distinct()
    if is_bookkeeping or is_text_name(cells.name) or not texts or _is_content(cells):
        return False
    seldom_repeats = len(cells.texts) >= _ROWS_THAT_SHOW_REPEATS and len(texts) > _MOST_DISTINCT * len(cells.texts)
    return not seldom_repeats or all(map(is_number, texts))


def _is_content(cells: Cells) -> bool:
    """Whether the cells are sentences, paths or records, and so no names of classes."""
    texts = cells.distinct()
    if any(text.startswith(("{", "[[", "[{")) and len(text) > 1 for text in texts):
        return True
    if texts and all(map(is_image_name, texts)):
        return True
    sentences = sum(len(text.split()) > _MOST_WORDS_IN_A_NAME for text in texts)
    return 2 * sentences > len(texts) and 6 * len(texts) > len(cells.texts)  # an image often has five captions


def _listed(columns: Columns) -> str:
    names = ", ".join(cells.name or str(position) for position, cells in columns.items())
    return f"the further columns {names}" if names else "no further columns"


def _unclear(columns: Columns) -> ValueError:
    remedy = "choose one with label=, several with a list, or none with label=False"
    return ValueError(f"it has {_listed(columns)}; {remedy}")
