"""Formats results as table rows and cells, with one column per split."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from emergent import Run

ResultValues = dict[str, dict[str, dict[str, str]]]
"""Values by metric, condition and split, as text from results.csv. An undefined value is ""."""
COUNT_METRICS = ("rounds", "distinct_messages", "symbols_used", "min_length", "max_length")
"""The metrics whose values 0 and 1 are printed as integers. Larger integers always are."""


@dataclass(frozen=True)
class Cell:
    """One formatted value of a table."""

    text: str
    annotations: tuple[str, ...] = ()
    """Lines of small text below the value, such as a standard error or a chance level."""
    undefined_reason: str = ""
    """Why the value is undefined. It is shown as a tooltip."""
    shade: float = 0
    """The intensity of the background colour, from 0 to 1."""


@dataclass
class Row:
    """One row of a table."""

    name: str
    cells: dict[str, Cell]
    """The cells by column. A row without cells is a heading for the rows after it."""
    tag: str = ""
    """A label after the name, such as "unseen room"."""
    is_baseline: bool = False
    """Whether the row depends on the game and not on the agents, as a chance level or an upper bound does."""


@dataclass
class TableGroup:
    """The tables of one stage, which all have the same columns."""

    columns: list[str]
    tables: dict[str, list[Row]]
    """The rows of each table, by title."""
    all_metric_rows: list[Row] = field(default_factory=list)
    """The rows of the collapsed table that lists all metrics."""
    stage: str = ""


def is_count(metric: str) -> bool:
    """Return whether ``metric`` is one of `COUNT_METRICS`, or one speaker's value of it."""
    return f"{metric}_".startswith(tuple(f"{name}_" for name in COUNT_METRICS))


def format_number(value: str | float, metric: str = "") -> str:
    """Format a value of ``metric``: with three decimals, as an integer, or in scientific notation.

    The value "" gives "undefined".
    """
    if value == "":
        return "undefined"
    number = round(float(value), 12) + 0.0  # Removes floating-point error, and turns -0.0 into 0.0.
    if 0 < abs(number) < 0.0005:
        return f"{number:.1e}"
    return f"{number:,.0f}" if number.is_integer() and (number > 1 or is_count(metric)) else f"{number:.3f}"


class ResultTable:
    """The results after one stage. A subclass implements `format_uncertainty`."""

    def __init__(self, values: ResultValues) -> None:
        self.values = values
        self.splits = list(dict.fromkeys(split for by_split in values["accuracy"].values() for split in by_split))
        self.undefined_reasons: dict[tuple[str, str, str], str] = {}
        """Why a value is undefined, by metric, condition and split."""

    def get_value(self, metric: str, condition: str, split: str) -> str:
        """Return a value as text, or "" if it is undefined or was not measured."""
        return self.values.get(metric, {}).get(condition, {}).get(split, "")

    def format_uncertainty(self, metric: str, condition: str, split: str) -> list[str]:
        """Return the lines of text that state the uncertainty of a value."""
        raise NotImplementedError

    def make_cell(self, metric: str, condition: str, split: str) -> Cell:
        """Return the cell of a value, annotated with its uncertainty and its chance level."""
        value = self.get_value(metric, condition, split)
        chance = self.get_value(f"{metric}_chance", condition, split)
        annotations = self.format_uncertainty(metric, condition, split)
        if value and chance:
            annotations.append(f"chance {float(chance):z.3f}")
        shade = float(value) if value and metric in ("accuracy", "exact") else 0
        undefined_reason = self.undefined_reasons.get((metric, condition, split), "")
        return Cell(format_number(value, metric), tuple(annotations), undefined_reason, shade)

    def make_condition_rows(self, metric: str, tags: dict[str, str]) -> list[Row]:
        """Return one row of ``metric`` per condition, named after the condition and tagged with ``tags[condition]``."""
        rows = []
        for condition, by_split in self.values.get(metric, {}).items():
            cells = {split: self.make_cell(metric, condition, split) for split in by_split}
            rows.append(Row(condition, cells, tags.get(condition, "")))
        return rows

    def make_metric_rows(self, metric: str, name: str = "") -> list[Row]:
        """Return the rows of ``metric``, named ``name`` or else after the metric.

        There is one row per condition, or a single row if all conditions have equal values, as for a language metric.
        """
        rows = self.make_condition_rows(metric, {})
        if all(row.cells == rows[0].cells for row in rows):
            return [Row(name or metric, row.cells) for row in rows[:1]]
        return [Row(f"{name or metric} ({row.name})", row.cells) for row in rows]

    def make_rows(self, metrics: Sequence[str]) -> list[Row]:
        """Return the rows of all ``metrics``, skipping those that were not measured."""
        return [row for metric in metrics for row in self.make_metric_rows(metric)]


class StageResults(ResultTable):
    """The results of one run after ``stage``."""

    def __init__(self, run: Run, stage: str) -> None:
        values: ResultValues = {}
        for row in run.rows():
            if row["stage"] == stage:
                values.setdefault(row["metric"], {}).setdefault(row["condition"], {})[row["split"]] = row["value"]
        super().__init__(values)
        self.undefined_reasons = {
            (detail["metric"], detail["condition"], detail["split"]): detail["reason"]
            for detail in run.details
            if detail["stage"] == stage and "reason" in detail
        }

    def format_uncertainty(self, metric: str, condition: str, split: str) -> list[str]:
        """Return the standard error over rounds, for an accuracy whose standard error is not zero."""
        if metric != "accuracy":
            return []
        standard_error = float(self.get_value("standard_error", condition, split) or 0)
        if not standard_error:
            return []
        return [f"± {standard_error:.3f}" if standard_error >= 0.001 else f"± {standard_error:.4f}"]
