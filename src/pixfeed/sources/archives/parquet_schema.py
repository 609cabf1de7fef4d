"""Tell which columns of a Parquet file hold the images and the labels.

Hugging Face stores an image as a struct of "bytes" and "path", of which one may be empty; a plain binary column is
taken too. It describes the columns in the schema's metadata, as JSON under the key "huggingface":

    {"info": {"features": {"img": {"_type": "Image"}, "kind": {"_type": "ClassLabel", "names": ["cat", "dog"]}}}}
"""

import json
from dataclasses import dataclass
from typing import Any

from pixfeed.errors import extra
from pixfeed.sources.archives.parquet_objects import BOX_KEYS, CATEGORY_KEYS, ObjectsColumn
from pixfeed.sources.archives.parquet_shapes import OUTLINE_KEY
from pixfeed.sources.archives.pictures import is_mask_name


@dataclass(frozen=True)
class ColumnRoles:
    """What the columns of a file are for."""

    names: list[str]  # of all of them
    image: str
    label: str | None
    others: dict[str, str]  # the columns that become fields as they are, by the fields' names
    files: tuple[str, ...]  # those of these fields that hold files
    objects: ObjectsColumn | None
    classes: list[str]  # the names of the labels' numbers, if the metadata has them


def import_arrow() -> Any:
    """The pyarrow module, or an error that says how to install it."""
    return extra("pyarrow", "pyarrow", "reading Parquet")


def import_parquet() -> Any:
    return extra("pyarrow.parquet", "pyarrow", "reading Parquet")


def find_roles(schema: Any, image: str | None, label: str | None) -> ColumnRoles:
    """The roles of an Arrow schema's columns. `image` and `label` are the user's choices, if any."""
    names = schema.names
    features = _hugging_face_features(schema)
    file_columns = [field.name for field in schema if _holds_files(field.type)]
    photo_columns = [name for name in file_columns if not is_mask_name(name)]
    image = _choose_column("image", image, photo_columns or file_columns, names)
    if image is None or image not in file_columns:
        raise ValueError(f"none of its columns holds image files: it has {', '.join(names)}")
    objects = next(filter(None, (_objects_in(field, features.get(field.name)) for field in schema)), None)
    if "boxes" in names:
        objects = None

    single = [name for name in names if name == "label" or _as_dict(features.get(name)).get("_type") == "ClassLabel"]
    has_boxes = objects is not None or not set(BOX_KEYS).isdisjoint(names)  # then a list has a class for each box
    lists = [field.name for field in schema if not has_boxes and _holds_tags(field, features.get(field.name))]
    label = _choose_column("label", label, single or (lists if len(lists) == 1 else []), names)
    others = {name: name for name in names if name not in (image, "image", "label")}
    if label is not None and label in file_columns and label != image:
        others.pop(label, None)
        others["label"] = label
        label = None
    elif label is not None and label not in lists:
        others.pop(label, None)
    files = tuple(field for field, column in others.items() if column in file_columns)
    classes = _class_names(features.get(label)) if label is not None else []
    return ColumnRoles(names, image, label, others, files, objects, classes)


def _hugging_face_features(schema: Any) -> dict[str, Any]:
    """Hugging Face's description of each column, by name."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return _as_dict(_as_dict(_as_dict(metadata).get("info")).get("features"))


def _as_dict(feature: Any) -> dict[str, Any]:
    return feature if isinstance(feature, dict) else {}


def _item_of(feature: Any) -> dict[str, Any]:
    """The description of a list's items, which the library has written in two ways; or else the feature itself."""
    if isinstance(feature, list) and feature:
        return _item_of(feature[0])
    feature = _as_dict(feature)
    return _item_of(feature["feature"]) if "feature" in feature and "_type" in feature else feature


def _class_names(feature: Any) -> list[str]:
    names = _item_of(feature).get("names")
    return list(map(str, names)) if isinstance(names, list) else []


def _is_list(column_type: Any) -> bool:
    types = import_arrow().types
    return bool(types.is_list(column_type) or types.is_large_list(column_type) or types.is_fixed_size_list(column_type))


def _item_type(column_type: Any) -> Any:
    return column_type.value_type if _is_list(column_type) else column_type


def _is_text(column_type: Any) -> bool:
    types = import_arrow().types
    return bool(types.is_string(column_type) or types.is_large_string(column_type))


def _holds_tags(field: Any, feature: Any) -> bool:
    """Whether each of a column's cells is a list of classes."""
    if not _is_list(field.type):
        return False
    return bool(_class_names(feature)) or (field.name == "labels" and _is_text(field.type.value_type))


def _objects_in(field: Any, feature: Any) -> ObjectsColumn | None:
    """What a column holds, if its cells have a list of boxes."""
    struct = _item_type(field.type)
    if not import_arrow().types.is_struct(struct):
        return None
    types = {key.name: key.type if _is_list(field.type) else _item_type(key.type) for key in struct}
    box_key = next((key for key in BOX_KEYS if key in types and _is_list(types[key])), None)
    if box_key is None:
        return None
    nested = [key for key, kind in types.items() if import_arrow().types.is_nested(kind) or key.startswith("segment")]
    outline_type = types.get(OUTLINE_KEY)
    has_outlines = outline_type is not None and _holds_outlines(outline_type)
    category_key = next((key for key in CATEGORY_KEYS if key in types), None)
    has_text_categories = category_key is not None and _is_text(types[category_key])
    classes = _class_names(_item_of(feature).get(category_key)) if category_key else []
    return ObjectsColumn(
        field.name, box_key, category_key, has_text_categories, classes, frozenset(nested), has_outlines
    )


def _holds_outlines(column_type: Any) -> bool:
    """Whether an object's value is run lengths, or numbers in lists."""
    types = import_arrow().types
    if types.is_struct(column_type):
        return {"counts", "size"} <= {key.name for key in column_type}
    if not _is_list(column_type):
        return False
    while _is_list(column_type):
        column_type = column_type.value_type
    return bool(types.is_floating(column_type) or types.is_integer(column_type))


def _holds_files(column_type: Any) -> bool:
    types = import_arrow().types
    if types.is_struct(column_type):
        return bool(column_type.get_field_index("bytes") >= 0)
    return bool(types.is_binary(column_type) or types.is_large_binary(column_type))


def _choose_column(role: str, choice: str | None, candidates: list[str], names: list[str]) -> str | None:
    """The column for a role: the user's `choice`, the candidate that is named like the role, or the only candidate."""
    if choice in names:
        return choice
    if not choice and role in candidates:
        return role
    if not choice and len(candidates) <= 1:
        return next(iter(candidates), None)
    raise ValueError(f"it has the columns {', '.join(names)}; choose one with {role}=")
