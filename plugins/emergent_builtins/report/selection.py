"""Applies selectors to a sweep's long-format results table and to its cells."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pandas as pd

from emergent import ConfigError, Run, Sweep

Selector = dict[str, Any]
"""For each column, one value or a list of values to average over. The column "metric" defaults to "accuracy"."""
RESULT_COLUMNS = ("stage", "condition", "split", "metric")


def to_label(value: Any) -> str:
    """Return a config value as the text that labels a sweep's cell: a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def to_labels(values: Any) -> list[str]:
    """Return the labels of a selector's entry, which is one value or a list of values."""
    return list(map(to_label, values if isinstance(values, list) else [values]))


@cache
def normalize_label(label: str) -> str:
    """Return text that is equal for labels of equal values, such as "0" and "0.0"."""

    def parse_float(literal: str) -> float:
        number = float(literal)
        return int(number) if number.is_integer() else number

    try:
        return to_label(json.loads(label, parse_float=parse_float))
    except ValueError:
        return label


def _normalize_values(values: Any) -> set[str]:
    return set(map(normalize_label, to_labels(values)))


def merge_selectors(label_columns: Sequence[str], *selectors: Selector) -> Selector:
    """Merge ``selectors``; later ones take precedence.

    A nested dict is flattened to dotted keys, unless its key is one of the sweep's ``label_columns``.
    """
    merged: Selector = {}
    for selector in selectors:
        for key, value in selector.items():
            if isinstance(value, dict) and value and key not in label_columns:
                merged |= merge_selectors(label_columns, {f"{key}.{name}": inner for name, inner in value.items()})
            else:
                merged[key] = value
    return merged


def select_rows(rows: pd.DataFrame, selector: Selector) -> pd.DataFrame:
    """Return the ``rows`` of a sweep's results or log that match ``selector``.

    If ``selector`` names no stage, each cell's last stage is used. Extensions, such as "train+500", are then skipped,
    because only some cells may have been extended.
    """
    cell_columns = list(rows.columns[: rows.columns.get_loc("stage")])
    rows = _filter_rows(rows, {key: value for key, value in selector.items() if key in cell_columns})
    if "stage" not in selector and len(rows):
        rows = rows[~rows.stage.str.contains("+", regex=False)]
        rows = rows[rows.stage == rows.groupby(cell_columns).stage.transform("last")]
    result_selector = {key: value for key, value in selector.items() if key not in cell_columns}
    return _filter_rows(rows, {"metric": "accuracy"} | result_selector)


def _filter_rows(rows: pd.DataFrame, selector: Selector) -> pd.DataFrame:
    for column, requested in selector.items():
        if column not in rows:
            return rows[:0]
        expected, values = _normalize_values(requested), rows[column]
        rows = rows[values.isin([value for value in values.unique() if normalize_label(str(value)) in expected])]
    return rows


def select_main_splits(splits: Iterable[str]) -> list[str]:
    """Return the distinct ``splits`` without "validation" and "all", unless there are no others."""
    distinct_splits = list(dict.fromkeys(splits))
    return [split for split in distinct_splits if split not in ("validation", "all")] or distinct_splits


def select_table_splits(splits_by_row: list[list[str]]) -> list[str]:
    """Return the columns of a table: the main splits, or all splits if a row would otherwise be empty."""
    all_splits = list(dict.fromkeys(split for splits in splits_by_row for split in splits))
    main_splits = select_main_splits(all_splits)
    return all_splits if any(set(main_splits).isdisjoint(splits) for splits in splits_by_row) else main_splits


def format_cell_title(labels: dict[str, str]) -> str:
    """Return the title of a cell with these ``labels``, such as "noisy, speaker.hidden = 64"."""
    return ", ".join(value if key == "variant" else f"{key} = {value}" for key, value in labels.items())


def require_one_value_per_seed(rows: pd.DataFrame, selector: Selector, x_column: str | None = None) -> None:
    """Verify that no two of the ``rows`` would be averaged unless ``selector`` lists both.

    Raises:
        ConfigError: Two rows are equal in the seed, in a plot's ``x_column``, and in all columns for which
            ``selector`` gives a list.
    """
    key_columns = [key for key in rows if key in ("seed", x_column) or isinstance(selector.get(key), list)]
    is_duplicate = rows.duplicated(key_columns, keep=False)
    if not is_duplicate.any():
        return
    _, group = next(iter(rows[is_duplicate].groupby(key_columns, sort=False)))
    differing_columns = [key for key in group if key != "value" and group[key].nunique() > 1]
    column = differing_columns[0]
    is_text = column in ("variant", *RESULT_COLUMNS)
    example = ", ".join(json.dumps(value) if is_text else value for value in group[column].unique()[:5] if value)
    raise ConfigError(
        f"The selector matches {len(group)} values per seed, which differ in {' and '.join(differing_columns)}. "
        f'Give one value, or a list to average over, as in "{column}" = [{example}].'
    )


def select_seed_values(sweep: Sweep, selector: Selector) -> pd.Series:
    """Return the result that ``selector`` matches, or the mean over the values that it lists, indexed by seed.

    The series is empty if a value in ``selector`` matches no row.

    Raises:
        ConfigError: ``selector`` is ambiguous; see `require_one_value_per_seed`.
    """
    rows = select_rows(sweep.results, selector)
    require_one_value_per_seed(rows, selector)
    is_complete = all(
        key in rows and _normalize_values(values) <= _normalize_values(rows[key].unique().tolist())
        for key, values in selector.items()
    )
    return average_by_seed(sweep, selector, rows if is_complete else rows[:0])


def average_by_seed(sweep: Sweep, selector: Selector, rows: pd.DataFrame) -> pd.Series:
    """Return each seed's mean of the ``rows`` that ``selector`` matched.

    A seed is excluded if one of its values is missing, or if one of its selected cells failed.
    """
    values = rows.groupby("seed").value
    means = values.mean()[values.count() == values.size().max()]
    if not sweep.failed:
        return means
    failed_seeds = [cell["seed"] for cell in select_cells(sweep, selector) if cell["name"] in sweep.failed]
    return means[~means.index.isin(failed_seeds)]


def filter_cells(cells: list[dict[str, Any]], selector: Selector, label_columns: Sequence[str]) -> list[dict[str, Any]]:
    """Return the ``cells`` that match ``selector`` in the seed and in the ``label_columns``."""
    for key in selector.keys() & {*label_columns, "seed"}:
        expected = _normalize_values(selector[key])
        values = [str(cell["seed"]) if key == "seed" else cell["labels"].get(key, "") for cell in cells]
        cells = [cell for cell, value in zip(cells, values) if normalize_label(value) in expected]
    return cells


def select_cells(sweep: Sweep, selector: Selector) -> list[dict[str, Any]]:
    """Return the cells that match ``selector``, finished or not. A key that is not a column matches no cell."""
    has_known_keys = selector.keys() <= {*sweep.labels, "seed", *RESULT_COLUMNS, "step"}
    return filter_cells(sweep.info["cells"], selector, sweep.labels) if has_known_keys else []


def find_first_run(sweep: Sweep, selector: Selector) -> Run | None:
    """Return the run of the first finished cell that matches ``selector``, or None."""
    names = (cell["name"] for cell in select_cells(sweep, selector))
    return next((sweep.cell(name) for name in names if name not in sweep.failed), None)
