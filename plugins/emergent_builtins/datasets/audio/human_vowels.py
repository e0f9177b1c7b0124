"""Human vowels from a table of measured formants, such as that of Hillenbrand et al. (1995)."""

from pathlib import Path

import numpy as np

from emergent import DataError, UserError, is_number, read_numbers, read_table

SOURCE = "formants"
"""The table's key in [data]."""
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--undefined--"}
"""The last is Praat's. A formant of 0 also counts as missing."""
PLAUSIBLE_HZ = (100, 5000)


def read_vowels(path: Path) -> dict[str, np.ndarray]:
    """Return F1 and F2 in Hz, shape (tokens, 2), for each vowel. Rows that lack either formant are skipped.

    Raises:
        DataError: A column is missing, no row is complete, a formant is implausible, or a row has no vowel.
    """
    columns = {name.casefold(): cells for name, cells in read_table(path).items()}
    label_columns = [np.array(columns[name]) for name in ("ipa", "vowel") if name in columns]
    if not label_columns or "f1" not in columns or "f2" not in columns:
        raise DataError(f"{path}: expected the columns vowel (or ipa), f1 and f2, got {', '.join(columns)}")
    try:
        formants = np.array([_parse_formants(name, columns[name]) for name in ("f1", "f2")]).T
    except UserError as error:
        raise error.with_message(f"{path}: {error}") from None
    is_complete = formants.all(1)
    if not is_complete.any():
        raise DataError(f"{path}: no row has both f1 and f2. Add at least one measured vowel.")
    formants = formants[is_complete]
    if swapped := [(f1, f2) for f1, f2 in formants if f1 > f2]:
        f1, f2 = swapped[0]
        raise DataError(f"{path}: f1 must be <= f2, but a row has f1 {f1:g} and f2 {f2:g}. Swap them.")
    vowels = next((labels[is_complete] for labels in label_columns if all(labels[is_complete])), None)
    if vowels is None:
        raise DataError(f"{path}: a row has formants but no vowel. Add its vowel, or remove the row.")
    return {str(name): formants[vowels == name] for name in np.unique(vowels)}


def _parse_formants(column_name: str, cells: list[str]) -> list[float]:
    """Return the column in Hz, with 0 for a missing value."""
    cells = ["0" if cell.casefold() in MISSING_VALUES else cell for cell in cells]
    for cell in cells:
        if not is_number(cell):
            raise DataError(f"{column_name} must be a number in Hz, without a unit, got '{cell}'")
    values, (low, high) = read_numbers(cells), PLAUSIBLE_HZ
    for value in values:
        if value and not low <= value <= high:
            raise DataError(f"{column_name} must be in Hz, from {low} to {high}, got {value:g}")
    return values
