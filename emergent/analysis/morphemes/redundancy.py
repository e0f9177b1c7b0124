"""Finds the parts of a language that may carry no information: padding, and attributes that another determines."""

from collections.abc import Sequence

import numpy as np

from emergent.analysis.morphemes.spans import Turns

MAX_COMPARED_ATTRIBUTES = 64


def list_unpadded_messages(messages: Sequence[Turns]) -> list[list[Turns]]:
    """Return up to two versions of ``messages`` without trailing padding, if all are one turn of the same length.

    The padding symbol is the most frequent last symbol. The first version omits it at the indices where every row has
    it. The second omits its whole trailing run, if it ends every row or occurs nowhere else. One symbol always remains.
    """
    if len({tuple(map(len, turns)) for turns in messages}) > 1 or len(messages[0]) > 1:
        return []
    symbols = np.array(messages)[:, 0]
    is_padding_symbol = symbols == np.bincount(symbols[:, -1]).argmax()
    run_lengths = is_padding_symbol[:, ::-1].cumprod(1).sum(1)
    if not run_lengths.min() and run_lengths.sum() < is_padding_symbol.sum():
        return []
    lengths = (symbols.shape[1] - run_lengths).clip(min=1)
    versions = dict.fromkeys([(int(lengths.max()),) * len(lengths), tuple(lengths.tolist())])
    return [
        [(turns[0][:length],) for turns, length in zip(messages, version)]
        for version in versions
        if min(version) < symbols.shape[1]
    ]


def find_dependent_attributes(atom_indices: np.ndarray) -> dict[int, int | None]:
    """Map each column of ``atom_indices`` that is a function of another to that column, and a constant one to None.

    No column is both a key and a value. Of two equivalent columns, the later one is the key.
    """
    value_counts = np.array([len(np.unique(column)) for column in atom_indices.T])
    if len(value_counts) > MAX_COMPARED_ATTRIBUTES or value_counts.max() == 1:
        return {}
    is_constant = (value_counts == 1) & (atom_indices[0] >= 0)
    sources: dict[int, int | None] = dict.fromkeys(np.flatnonzero(is_constant).tolist())
    for source in np.argsort(-value_counts, kind="stable").tolist():
        if source in sources:
            continue
        column = atom_indices[:, source]
        _, first_rows, inverse = np.unique(column, return_index=True, return_inverse=True)
        is_dependent = (atom_indices[first_rows[inverse]] == atom_indices).all(0) & (value_counts > 1)
        is_dependent &= (atom_indices[column < 0] < 0).all(0)
        for attribute in np.flatnonzero(is_dependent).tolist():
            if attribute != source and attribute not in sources.values():
                sources.setdefault(attribute, source)
    return sources
