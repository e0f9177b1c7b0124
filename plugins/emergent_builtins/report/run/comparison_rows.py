"""Rearranges the result rows of several runs so that each run is a column."""

from dataclasses import replace

from emergent_builtins.report.result_table import Cell, Row


def align_conditions(rows_by_run: dict[str, list[Row]], conditions: dict[str, list[str]]) -> dict[str, list[Row]]:
    """Give the row of a run's only condition the names of the other runs' conditions, so that they share rows.

    A run without a channel has the condition "symbols", and one with symbol noise has "channel". Each renamed cell is
    annotated with its own condition.

    Args:
        rows_by_run: Each run's rows of a table in which a condition's row has its name.
        conditions: Each run's conditions.
    """
    shared_names = list(dict.fromkeys(name for names in conditions.values() if len(names) > 1 for name in names))
    shared_names = shared_names or [" or ".join(dict.fromkeys(name for (name,) in conditions.values()))]
    aligned_rows: dict[str, list[Row]] = {run_name: [] for run_name in rows_by_run}
    for run_name, rows in rows_by_run.items():
        for row in rows:
            if [row.name] == conditions[run_name] and row.name not in shared_names:
                cells = {split: _annotate_cell(cell, f"in {row.name}") for split, cell in row.cells.items()}
                aligned_rows[run_name] += [replace(row, name=name, cells=cells) for name in shared_names]
            else:
                aligned_rows[run_name].append(row)
    return aligned_rows


def pivot_rows(rows_by_run: dict[str, list[Row]], splits: list[str]) -> list[Row]:
    """Convert rows with one column per split into rows with one column per run.

    A tag that not all runs have, such as "unseen room", annotates the cells instead of the row.
    """
    pivoted_rows = []
    for split in splits:
        rows_by_name: dict[str, dict[str, Row]] = {}
        for run_name, rows in rows_by_run.items():
            for row in rows:
                if split in row.cells:
                    rows_by_name.setdefault(row.name, {})[run_name] = row
        split_rows = []
        for name, row_by_run in rows_by_name.items():
            first_row = next(iter(row_by_run.values()))
            tag = first_row.tag if all(row.tag == first_row.tag for row in row_by_run.values()) else ""
            cells = {run: _annotate_cell(row.cells[split], "" if tag else row.tag) for run, row in row_by_run.items()}
            split_rows.append(Row(f"{split}: {name}", cells, tag, first_row.is_baseline))
        pivoted_rows += sorted(split_rows, key=lambda row: row.is_baseline)
    return pivoted_rows


def _annotate_cell(cell: Cell, text: str) -> Cell:
    return replace(cell, annotations=(*cell.annotations, text)) if text else cell
