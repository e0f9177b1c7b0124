"""Validates the selectors of a sweep's claims, tables and plots before training."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pandas as pd

from emergent import ConfigError, UnknownNameError, UserError, suggest
from emergent_builtins.report.selection import (
    RESULT_COLUMNS,
    Selector,
    filter_cells,
    format_cell_title,
    normalize_label,
    require_one_value_per_seed,
    to_labels,
)

if TYPE_CHECKING:
    from emergent import SweepPreview

Row = dict[str, Any]
"""A cell, or a result that a setting will produce: its "labels", and a value for each result column."""


@contextmanager
def add_error_context(key: str, description: str) -> Iterator[None]:
    """Prefix a `UserError` with the ``description`` of an entry under the section's config ``key``."""
    try:
        yield
    except UserError as error:
        raise error.with_message(f"{description}: {error}", key) from None


def validate_selector(sweep: SweepPreview, selector: Selector, x_column: str | None = None) -> None:
    """Verify that ``selector`` matches one value per seed, or one for each value that it lists.

    Args:
        sweep: The sweep that is about to run.
        selector: A selector, as `merge_selectors` returns it.
        x_column: For a plot, the column on its x axis. With "step", the selector applies to the training log.

    Raises:
        UnknownNameError: A key, a value or ``x_column`` does not exist in the sweep.
        ConfigError: The selector is ambiguous, has an empty list, or matches no cell whose grid has ``x_column``.
    """
    is_log = x_column == "step"
    result_columns = [name for name in RESULT_COLUMNS if not (is_log and name == "condition")]
    columns = [*sweep.labels, "seed", *result_columns]
    if x_column is not None and x_column not in ("step", *columns):
        hint = suggest(x_column, [*columns, "step"])
        raise UnknownNameError(f"x must be a column of the results or 'step', got '{x_column}'; {hint}")
    cells = _select_cells(sweep, selector, columns)
    if x_column in sweep.labels:
        cells = [cell for cell in cells if x_column in cell["labels"]]
        if not cells:
            raise ConfigError(f"x='{x_column}' is not in the grid of any selected cell. Change x or the selector.")
    cells = [cell for cell in cells if not cell["omitted"]]
    if not cells:
        return

    settings = list({format_cell_title(cell["labels"]): cell["labels"] for cell in cells}.values())
    results = _select_log_rows(sweep, settings, selector) if is_log else _select_results(sweep, settings, selector)
    seeds = pd.DataFrame([cell["labels"] | {"seed": cell["seed"]} for cell in cells], columns=[*sweep.labels, "seed"])
    rows = pd.DataFrame([row["labels"] | row for row in results], columns=[*sweep.labels, *result_columns])
    # A label that no selected cell has is an all-NaN float column, which cannot hold "".
    rows, seeds = rows.astype(object).fillna(""), seeds.astype(object).fillna("")
    rows = rows.merge(seeds, on=sweep.labels) if sweep.labels else rows.merge(seeds, how="cross")
    require_one_value_per_seed(rows, selector, x_column)


def validate_cell_selector(sweep: SweepPreview, selector: Selector, is_matrix: bool = False) -> None:
    """Verify that ``selector`` matches the seeds of one setting, which has the stage and the matrix that it names.

    Raises:
        UnknownNameError: A key or a value does not exist in the sweep.
        ConfigError: Several settings match, or ``is_matrix`` is true and ``selector`` has no metric.
    """
    cells = _select_cells(sweep, selector, [*sweep.labels, "seed", *(RESULT_COLUMNS if is_matrix else ["stage"])])
    settings = {format_cell_title(cell["labels"]): cell["labels"] for cell in cells if not cell["omitted"]}
    if len(settings) > 1:
        first, second, *_ = settings
        raise ConfigError(
            f"The selector must match one setting, but matches {len(settings)}, such as ({first}) and ({second}). "
            "Add the keys in which they differ."
        )
    if is_matrix and "metric" not in selector:
        raise ConfigError('The selector must name a matrix-valued metric. Add one, as in metric = "substitution".')
    if settings:
        _select_results(sweep, list(settings.values()), selector)


def _select_cells(sweep: SweepPreview, selector: Selector, columns: list[str]) -> list[Row]:
    """Filter the cells by one key at a time, so that an error can name the keys that were already applied."""
    for key in selector:
        if key not in columns:
            raise UnknownNameError(f"Unknown selector key '{key}'; {suggest(key, columns)}")
    cells = sweep.cells
    applied: Selector = {}
    for key in (*sweep.labels, "seed"):
        if key in selector:
            available = (cell["seed"] if key == "seed" else cell["labels"].get(key, "") for cell in cells)
            _require_values(key, selector[key], available, applied)
            applied[key] = selector[key]
            cells = filter_cells(cells, {key: selector[key]}, sweep.labels)
    return cells


def _require_values(column: str, requested: Any, available: Iterable[Any], applied: Selector) -> None:
    """Require each ``requested`` value to be ``available``. ``applied`` holds the keys that narrowed those values."""
    if requested == []:
        raise ConfigError(f"{column}=[] matches nothing. List at least one value.")
    labels = set(to_labels(list(available)))
    normalized_labels = set(map(normalize_label, labels))
    for label in to_labels(requested):
        if normalize_label(label) not in normalized_labels:
            scope = f" together with {', '.join(f'{key}={value}' for key, value in applied.items())}" if applied else ""
            raise UnknownNameError(f"{column}={label} matches nothing{scope}; {suggest(label, labels - {''})}")


def _filter_rows(rows: list[Row], selector: Selector, columns: Iterable[str]) -> list[Row]:
    for column in columns:
        if column in selector:
            _require_values(column, selector[column], (row[column] for row in rows), {})
            rows = [row for row in rows if row[column] in to_labels(selector[column])]
    return rows


def _select_stages(sweep: SweepPreview, settings: list[dict[str, str]], selector: Selector) -> list[Row]:
    """Return a row per setting and stage. An extension, such as train+500, has the results of the stage it extends."""
    if "stage" not in selector:
        return [{"labels": labels, "stage": sweep.list_stages(labels)[-1]} for labels in settings]
    stages = [name.partition("+")[0] for name in to_labels(selector["stage"])]
    rows = [{"labels": labels, "stage": stage} for labels in settings for stage in sweep.list_stages(labels)]
    return _filter_rows(rows, {"stage": stages}, ["stage"])


def _select_results(sweep: SweepPreview, settings: list[dict[str, str]], selector: Selector) -> list[Row]:
    """Return the rows of results.csv that ``settings`` will produce and that match ``selector``."""
    rows = [
        row | {"condition": condition, "split": split}
        for row in _select_stages(sweep, settings, selector)
        for stage, condition, split in sweep.list_evaluations(row["labels"])
        if stage == row["stage"]
    ]
    selector = {"metric": "accuracy"} | selector
    metrics = set(to_labels(selector["metric"]))
    rows = [
        row | {"metric": name}
        for row in _filter_rows(rows, selector, ["condition", "split"])
        for name in sweep.find_result_names(row["labels"], (row["stage"], row["condition"], row["split"]), metrics)
    ]
    return _filter_rows(rows, selector, ["metric", "condition", "split"])


def _select_log_rows(sweep: SweepPreview, settings: list[dict[str, str]], selector: Selector) -> list[Row]:
    """Return a row for each curve of log.csv that ``settings`` will produce and that matches ``selector``."""
    selector = {"metric": "accuracy"} | selector
    metrics = set(to_labels(selector["metric"])) - {"accuracy"}
    rows = []
    for row in _select_stages(sweep, settings, selector):
        labels, stage = row["labels"], row["stage"]
        rows += [row | {"metric": "accuracy", "split": split} for split in sweep.list_curve_splits(labels, stage)]
        rows += [row | {"metric": name, "split": ""} for name in sweep.find_log_names(labels, stage, metrics)]
    return _filter_rows(rows, selector, ["metric", "split"])
