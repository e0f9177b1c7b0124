"""Encodes node or edge attributes as features: numeric ones unchanged, and categorical ones one-hot."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from emergent import DataError, ResourceLimitError
from emergent_builtins.datasets.graphs.raw_graph import AttributeColumns
from emergent_builtins.datasets.list_parsing import parse_number_list

MAX_CATEGORIES = 10_000
MAX_ONE_HOT_ELEMENTS = 10**9
MAX_INTEGER_CATEGORIES = 128
"""An integer attribute with at most this many distinct values is categorical, as atomic numbers are."""


class Features(NamedTuple):
    """The encoded attributes of the nodes, or of the edges, of all graphs."""

    values: np.ndarray
    """Shape (nodes or edges, features)."""
    labels: list[str]
    """The categorical values of each row, as text."""
    encodings: dict[str, str]
    """A description of how each attribute was encoded, which is stored in the provenance."""


def is_likely_numeric(values: Sequence[Any], is_quantity: bool) -> bool:
    """Return whether an attribute should be numeric rather than categorical.

    Args:
        values: The attribute's values, without the missing ones.
        is_quantity: Whether its name denotes a quantity, as ``weight`` does.
    """
    values = [_parse_if_list(value) for value in values]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if any(isinstance(item, float) and item % 1 > 0 for item in items):
        return True  # Even if other values are text: one "n/a" then raises an error, and does not make all categorical.
    try:
        numbers = np.unique(np.array(items, float))
    except TypeError, ValueError, OverflowError:
        return False
    if is_quantity or any(isinstance(value, list) for value in values):
        return True
    return len(numbers) > MAX_INTEGER_CATEGORIES or bool((numbers != numbers.round()).any())


def _parse_if_list(value: Any) -> Any:
    return (parse_number_list(value) or value) if isinstance(value, str) else value


def encode_attributes(
    graph_columns: list[AttributeColumns],
    row_counts: list[int],
    descriptions: list[str],
    is_numeric: Callable[[str, Sequence[Any]], bool],
) -> Features:
    """Encode the attributes of all graphs. The numeric features come first, starting with ``x``.

    Args:
        graph_columns: The node attributes, or the edge attributes, of each graph.
        row_counts: The number of nodes, or of edges, in each graph.
        descriptions: The name of each graph in error messages.
        is_numeric: Decides from an attribute's name and its present values whether it is numeric.

    Raises:
        DataError: A numeric attribute has values that are not finite numbers, or that differ in length.
        ResourceLimitError: There are too many categories.
    """
    total_rows = sum(row_counts)
    numeric_blocks, encodings = [np.zeros((total_rows, 0), np.float32)], {}
    categories: dict[str, list[str | None]] = {}
    names = {name for columns in graph_columns for name in columns}
    for name in sorted(names, key=lambda name: (name != "x", name)):
        chunks = [columns.get(name, [None] * count) for columns, count in zip(graph_columns, row_counts)]
        present = [value for chunk in chunks if isinstance(chunk, list) for value in chunk if value is not None]
        has_arrays = any(isinstance(chunk, np.ndarray) for chunk in chunks)
        if has_arrays or (present and is_numeric(name, present)):
            numeric_blocks.append(_encode_numeric(name, chunks, descriptions))
            size = numeric_blocks[-1].shape[1]
            encodings[name] = "1 number" if size == 1 else f"{size} numbers"
        elif present:
            categories[name] = [None if value is None else str(value) for chunk in chunks for value in chunk]
            encodings[name] = f"{len(set(categories[name]) - {None})} categories"
    labels = [" ".join(filter(None, row)) for row in zip(*categories.values())] or [""] * total_rows
    return Features(np.hstack([*numeric_blocks, _encode_one_hot(categories, total_rows)]), labels, encodings)


def _encode_numeric(name: str, chunks: list[Any], descriptions: list[str]) -> np.ndarray:
    """Concatenate one attribute's values. If any is missing, it becomes zeros, and an indicator column is added."""
    blocks: list[np.ndarray] = []
    is_missing: list[bool] = []
    hint = "correct it" if name == "x" else "correct it, or add it to game.categories or game.ignore"
    for chunk, description in zip(chunks, descriptions):
        if isinstance(chunk, list):
            is_missing += [value is None for value in chunk]
            present = [_parse_if_list(value) for value in chunk if value is not None]
        else:
            is_missing += [False] * len(chunk)
            present = chunk
        if not len(present):
            continue
        try:
            with np.errstate(over="ignore"):
                blocks.append(np.asarray(present, np.float32).reshape(len(present), -1))
        except TypeError, ValueError, OverflowError:
            raise DataError(
                f'{description}: all values of "{name}" must be numeric and of one length; {hint}'
            ) from None
        if blocks[-1].shape[1] != blocks[0].shape[1]:
            raise DataError(
                f'{description}: "{name}" must have length {blocks[0].shape[1]}, as in earlier graphs, '
                f"got {blocks[-1].shape[1]}; {hint}"
            )
        if not np.isfinite(blocks[-1]).all():
            raise DataError(f'{description}: "{name}" has a value that is NaN or infinite; {hint}')
    values = np.concatenate(blocks) if blocks else np.zeros((0, 0), np.float32)
    if not any(is_missing):
        return values
    imputed = np.zeros((len(is_missing), values.shape[1] + 1), np.float32)
    imputed[np.logical_not(is_missing), :-1] = values
    imputed[:, -1] = is_missing
    return imputed


def _encode_one_hot(categories: dict[str, list[str | None]], row_count: int) -> np.ndarray:
    pairs = sorted({(name, value) for name, values in categories.items() for value in values if value is not None})
    if len(pairs) > MAX_CATEGORIES or len(pairs) * row_count > MAX_ONE_HOT_ELEMENTS:
        largest = max(categories, key=lambda name: len(set(categories[name])))
        limit = min(MAX_CATEGORIES, MAX_ONE_HOT_ELEMENTS // row_count)
        raise ResourceLimitError(
            f"the graphs' attributes have {len(pairs):,} categories, and the limit for this data is {limit:,}; "
            f"add '{largest}', which has the most, to game.numbers or game.ignore"
        )
    columns = {pair: column for column, pair in enumerate(pairs)}
    one_hot = np.zeros((row_count, len(pairs)), np.float32)
    for name, values in categories.items():
        rows = [row for row, value in enumerate(values) if value is not None]
        one_hot[rows, [columns[name, value] for value in values if value is not None]] = 1
    return one_hot
