"""The subsets of the atoms of a batch of meanings."""

from itertools import combinations
from math import comb

import numpy as np
from scipy.sparse import csr_array

MAX_SUBSETS_PER_ROW = 256
"""A meaning with more subsets lists only those of the smallest sizes, and itself."""


class Subsets:
    """The non-empty subsets of each row's atoms, which are the candidates for the meaning of a form.

    Args:
        atoms: The atom index of each attribute, or -1 if the attribute is absent, shape (rows, attributes).

    Attributes:
        slot_atoms: The atoms of all rows, concatenated, shape (slots,). A slot is one atom of one row.
        members: 1 where a subset contains a slot, shape (subsets, slots).
        rows: The row of each subset, shape (subsets,). ``sizes``, ``meanings`` and ``attributes`` have the same shape.
        meanings: An index that is equal for subsets with equal atoms.
        occurrences: The number of rows that have the same subset, shape (subsets,).
        attributes: The attribute of a subset of size 1, and the number of attributes for a larger subset.
    """

    def __init__(self, atoms: np.ndarray) -> None:
        slot_rows, slot_attributes = np.nonzero(atoms >= 0)
        self.row_count, self.attribute_count = atoms.shape
        self.slot_atoms = atoms[slot_rows, slot_attributes]
        atom_counts = (atoms >= 0).sum(1)
        first_slots = atom_counts.cumsum() - atom_counts
        slot_blocks, size_blocks = [], []
        for atom_count in np.unique(atom_counts[atom_counts > 0]).tolist():
            offsets = first_slots[atom_counts == atom_count]
            templates = _list_subsets(atom_count)
            slot_blocks.append(np.add.outer(offsets, [index for subset in templates for index in subset]).ravel())
            size_blocks.append(np.tile(list(map(len, templates)), len(offsets)))
        slots, self.sizes = np.concatenate(slot_blocks), np.concatenate(size_blocks)
        bounds = np.append(0, self.sizes.cumsum())
        self.members = csr_array((np.ones(len(slots)), slots, bounds), (len(self.sizes), len(slot_rows)))
        self.rows = slot_rows[slots[bounds[:-1]]]
        self.attributes = np.where(self.sizes == 1, slot_attributes[slots[bounds[:-1]]], self.attribute_count)

        # A set's hash is the sum of one random 64-bit integer per atom.
        atom_hashes = np.random.default_rng(0).integers(2**64, size=atoms.max() + 1, dtype=np.uint64)
        hashes = np.add.reduceat(atom_hashes[self.slot_atoms[slots]], bounds[:-1])
        self.meanings = np.unique(hashes, return_inverse=True)[1]
        self.meaning_count = int(self.meanings.max()) + 1
        self.occurrences = np.bincount(self.meanings)[self.meanings]
        keys = self.rows * self.meaning_count + self.meanings
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]

    def find_subsets(self, rows: np.ndarray, meanings: np.ndarray) -> np.ndarray:
        """Return the index of the subset with each pair of a row and a meaning, or -1 if there is none."""
        keys = rows * self.meaning_count + meanings
        indices = np.searchsorted(self._sorted_keys, keys).clip(max=len(self._order) - 1)
        return np.where(self._sorted_keys[indices] == keys, self._order[indices], -1)

    def get_atoms(self, subset: int) -> list[int]:
        """Return the atom indices of the subset with the index ``subset``, in the order of their attributes."""
        first, last = self.members.indptr[subset : subset + 2]
        return self.slot_atoms[self.members.indices[first:last]].tolist()


def _list_subsets(atom_count: int) -> list[tuple[int, ...]]:
    subsets: list[tuple[int, ...]] = []
    for size in range(1, atom_count):
        if size > 1 and len(subsets) + comb(atom_count, size) > MAX_SUBSETS_PER_ROW:
            break
        subsets += combinations(range(atom_count), size)
    return [*subsets, tuple(range(atom_count))]
