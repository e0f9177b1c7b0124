"""Reads a reference confusion matrix from a CSV file, with one row per target and one column per response."""

from collections import Counter
from pathlib import Path

from emergent import Columns, DataError, UserError, read_table

LAYOUT_HINT = "put a name in the top left corner, and give each value one row and one column with the same spelling"
DIAGONAL_HINT = "include the correct responses, since errors are compared as fractions of all responses"
ZERO_MARKERS = {"", "-", "–", "—", "."}
"""The ways in which printed tables write a count of 0."""


def read_confusion_table(path: Path) -> dict[str, dict[str, float]]:
    """Return ``counts[target][response]``. The cells may be counts, fractions or percentages.

    Raises:
        DataError: The table is not square with matching labels, a cell is not a non-negative number, or the diagonal
            or a row is empty.
    """
    columns = read_table(path, header=True)
    try:
        return _parse_counts(columns)
    except UserError as error:
        raise error.with_message(f"{path}: {error}") from None


def _parse_counts(columns: dict[str, list[str]]) -> dict[str, dict[str, float]]:
    responses = list(columns)[1:]
    targets = next(iter(columns.values()), [])
    _validate_labels(targets, responses)
    # All cells are parsed as one column, so that one decimal separator applies to the whole table.
    cells = [cell.removesuffix("%").strip() for response in responses for cell in columns[response]]
    label = f"{responses[0]} to {responses[-1]}"
    numbers = Columns({label: ["0" if cell in ZERO_MARKERS else cell for cell in cells]}).frequencies(label)
    rows = dict(zip(targets, numbers.reshape(len(responses), len(targets)).T.tolist()))
    if empty_rows := [target for target, row in rows.items() if not any(row)]:
        raise DataError(f"row '{empty_rows[0]}' has no responses; enter at least one positive count")
    counts = {target: dict(zip(responses, row)) for target, row in rows.items()}
    for index, target in enumerate(targets):
        if columns[target][index].strip() in ZERO_MARKERS:
            raise DataError(f"the diagonal is empty for '{target}'; {DIAGONAL_HINT}")
    if not any(counts[target][target] for target in targets):
        raise DataError(f"the diagonal is all 0; {DIAGONAL_HINT}")
    return counts


def _validate_labels(targets: list[str], responses: list[str]) -> None:
    """Require that the row labels ``targets`` and the column labels ``responses`` are the same values."""
    if len(responses) < 2:
        raise DataError(f"the table must have at least 2 response columns, got {len(responses)}; {LAYOUT_HINT}")
    row_counts, column_counts = Counter(targets), Counter(responses)
    if row_counts < column_counts:
        extra = next(name for name in responses if name not in row_counts)
        raise DataError(f"column '{extra:.40}' has no row; add one, or remove a column of totals or other responses")
    if column_counts < row_counts and len(row_counts) > len(column_counts):
        extra = next(name for name in targets if name not in column_counts)
        raise DataError(f"row '{extra:.40}' has no column; add one, or remove a row of totals")
    for name in responses + targets:
        if row_counts[name] != column_counts[name]:
            raise DataError(
                f"'{name:.40}' has {row_counts[name]} rows and {column_counts[name]} columns; {LAYOUT_HINT}"
            )
