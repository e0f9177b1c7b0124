"""Averages a sweep's last-stage results over seeds."""

import math
from collections.abc import Iterator

import pandas as pd

from emergent import Run, Sweep, over_seeds
from emergent_builtins.report.result_table import ResultTable, ResultValues
from emergent_builtins.report.selection import format_cell_title, select_rows

KEY_COLUMNS = ["metric", "condition", "split"]


class SeedMeans(ResultTable):
    """The mean results of one setting, which is a set of runs that differ only in their seed.

    Args:
        labels: The setting's value in each of the sweep's label columns.
        title: The setting's heading in a table.
        first_run: One run of the setting, for properties that do not depend on the seed, such as the game.
        rows: The setting's rows of `Sweep.results`, for one stage.
    """

    def __init__(self, labels: tuple[str, ...], title: str, first_run: Run, rows: pd.DataFrame) -> None:
        self.labels, self.title, self.first_run = labels, title, first_run
        self._seed_count = rows.seed.nunique()
        self._intervals = {}
        values: ResultValues = {}
        for metric, condition, split, count, mean, _, low, high in over_seeds(rows, KEY_COLUMNS).to_numpy():
            values.setdefault(metric, {}).setdefault(condition, {})[split] = "" if math.isnan(mean) else str(mean)
            self._intervals[metric, condition, split] = count, f"{low:z.3f}", f"{high:z.3f}"
        super().__init__(values)

    def format_uncertainty(self, metric: str, condition: str, split: str) -> list[str]:
        """Return the 95% interval unless its width is zero, and the seed count if some seeds lack a value."""
        count, low, high = self._intervals[metric, condition, split]
        lines = []
        if low != high:
            lines.append(f"{low} to {high}")
        if 0 < count < self._seed_count:
            lines.append(f"n = {count}")
        return lines


def iter_seed_means(sweep: Sweep) -> Iterator[SeedMeans]:
    """Yield the means of each setting that has a finished run. If it lacks seeds, its title states their number."""
    first_cells: dict[tuple[str, ...], dict] = {}
    for cell in sweep.info["cells"]:
        if cell["name"] not in sweep.failed:
            first_cells.setdefault(tuple(cell["labels"].get(key, "") for key in sweep.labels), cell)
    rows = select_rows(sweep.results, {"metric": list(sweep.results.metric.unique())})
    total_seed_count = len({cell["seed"] for cell in sweep.info["cells"]})
    groups = dict(iter(rows.groupby(sweep.labels))) if sweep.labels else {(): rows}
    for labels, cell in first_cells.items():
        title, seed_count = format_cell_title(cell["labels"]), groups[labels].seed.nunique()
        if title and seed_count < total_seed_count:
            title += " (1 seed)" if seed_count == 1 else f" ({seed_count} seeds)"
        yield SeedMeans(labels, title, sweep.cell(cell["name"]), groups[labels])
