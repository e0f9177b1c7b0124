"""Converts meanings and answers between value indices and value names."""

from collections.abc import Mapping, Sequence
from typing import Any

from emergent.base.errors import DataError, UnknownNameError, suggest
from emergent.base.spec import Spec

Attributes = Mapping[str, Sequence[str]]
"""For each column of a meaning: the attribute's name, and the names of its values."""


def has_value_names(meaning: Any) -> bool:
    """Return whether ``meaning`` is a mapping or contains a string, as opposed to only indices or floats."""
    if isinstance(meaning, Mapping):
        return True
    return isinstance(meaning, Sequence) and any(isinstance(value, str) for value in meaning)


def encode_meaning(meaning: Any, attributes: Attributes) -> list[int]:
    """Return the value index of each attribute.

    Args:
        meaning: Value names by attribute, as in ``{"size": "small", ...}``, or in the order of ``attributes``.
        attributes: The game's attributes.

    Raises:
        DataError: ``meaning`` does not have exactly one value per attribute.
        UnknownNameError: A value does not exist.
    """
    if isinstance(meaning, Mapping):
        value_by_attribute = meaning
    else:
        value_by_attribute = dict(zip(attributes, meaning)) if len(meaning) == len(attributes) else {}
    if set(value_by_attribute) != set(attributes):
        raise DataError(f"a meaning must have one value for each of: {', '.join(attributes)}; got {meaning!r:.100}")
    indices = []
    for name, value_names in attributes.items():
        value = str(value_by_attribute[name])
        if value not in value_names:
            raise UnknownNameError(f"the attribute '{name}' has no value '{value}'; {suggest(value, value_names)}")
        indices.append(value_names.index(value))
    return indices


def decode_rows(rows: Sequence[Sequence[Any]], spec: Spec | None, attributes: Attributes) -> dict[str, list[Any]]:
    """Convert ``rows``, which ``spec`` describes, to named columns.

    Returns:
        For whole meanings, the value names of each attribute. For actions, one column ``action``. Otherwise the
        unchanged columns, named by ``spec.labels`` or numbered from 1.
    """
    columns = [list(column) for column in zip(*rows)]
    if spec and spec.values == tuple(map(len, attributes.values())):
        return {
            name: [value_names[index] for index in column]
            for (name, value_names), column in zip(attributes.items(), columns)
        }
    if spec and spec.kind == "actions":
        return {"action": [spec.labels[index] if spec.labels else index for index in columns[0]]}
    labels = spec.labels if spec and len(spec.labels) == len(columns) else map(str, range(1, len(columns) + 1))
    return dict(zip(labels, columns))
