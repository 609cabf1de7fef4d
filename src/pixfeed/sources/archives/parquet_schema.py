"""Tell which columns of a Parquet file hold the images and the labels.

Hugging Face stores an image as a struct of "bytes" and "path", of which one may be empty; a plain binary column is
taken too. It describes the columns in the schema's metadata, as JSON under the key "huggingface":

    {"info": {"features": {"img": {"_type": "Image"}, "kind": {"_type": "ClassLabel", "names": ["cat", "dog"]}}}}
"""

import json
from dataclasses import dataclass
from typing import Any

from pixfeed.errors import extra


@dataclass(frozen=True)
class ColumnRoles:
    """What the columns of a file are for."""

    names: list[str]  # of all of them
    image: str
    label: str | None
    others: tuple[str, ...]  # those that become fields of their own names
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
    image_columns = [field.name for field in schema if _holds_files(field.type)]
    label_columns = [name for name in names if name == "label" or features.get(name, {}).get("_type") == "ClassLabel"]
    image = _choose_column("image", image, image_columns, names)
    label = _choose_column("label", label, label_columns, names)
    if image is None or image not in image_columns:
        raise ValueError(f"none of its columns holds image files: it has {', '.join(names)}")
    others = tuple(name for name in names if name not in (*image_columns, label, "image", "label"))
    classes = features.get(label, {}).get("names", []) if label is not None else []
    return ColumnRoles(names, image, label, others, classes)


def _hugging_face_features(schema: Any) -> dict[str, dict[str, Any]]:
    """Hugging Face's description of each column that holds single values, by name."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    return {name: feature for name, feature in features.items() if isinstance(feature, dict)}


def _holds_files(column_type: Any) -> bool:
    types = import_arrow().types
    if types.is_struct(column_type):
        return bool(column_type.get_field_index("bytes") >= 0)
    return bool(types.is_binary(column_type) or types.is_large_binary(column_type))


def _choose_column(role: str, choice: str | None, candidates: list[str], names: list[str]) -> str | None:
    """The column for a role: the user's `choice`, the candidate that is named like the role, or the only candidate."""
    if choice:
        if choice in names:
            return choice
    elif role in candidates:
        return role
    elif len(candidates) <= 1:
        return candidates[0] if candidates else None
    raise ValueError(f"it has the columns {', '.join(names)}; choose one with {role}=")
