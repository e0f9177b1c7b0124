"""Opens a sweep directory: the results of all cells as one DataFrame, and their statistics over seeds."""

import html
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from emergent.base import registry
from emergent.base.atomic_io import atomic, write_csv
from emergent.base.errors import UserError
from emergent.base.plugin import create
from emergent.config.loader import Overrides
from emergent.runs.directory import OutputDirectory
from emergent.runs.outputs import has_intact_outputs
from emergent.runs.results import Results
from emergent.runs.run import Run
from emergent.sweeps.table_formats import format_latex_table, markdown

RESULT_KEYS = ["stage", "condition", "split", "metric"]


class Sweep:
    """The results in a sweep directory.

    Args:
        path: The sweep directory.
        overrides: The overrides of each `Run` that `cell` opens.

    Raises:
        RunDirectoryError: ``path`` has no readable ``sweep.json``.
    """

    def __init__(self, path: str | Path, overrides: Overrides = ()) -> None:
        self.path, self.overrides = Path(path).expanduser(), overrides
        self.trusted: dict[str, type | Path] = {}
        """The ``module:Class`` plugins that its runs may import, each with its class or its directory."""
        self._plugin_cache: dict[Any, Any] = {}
        """Shared by the runs that `cell` opens, so that voices, rooms and data are loaded once."""
        self.info = OutputDirectory(self.path).read_info("sweep.json")
        """The contents of ``sweep.json``."""
        self.labels = list(dict.fromkeys(key for cell in self.info["cells"] for key in cell["labels"]))
        """The names of the columns that distinguish cells: ``variant``, and the keys of the grid."""
        self.failed = {
            cell["name"]: self.path / "logs" / cell.get("log", f"{cell['name']}.log")
            for cell in self.info["cells"]
            if not has_intact_outputs(OutputDirectory(self.path / "cells" / cell["name"]))
        }
        """By cell name, the log file of each cell that is unfinished or has a damaged output."""
        self.failed_jobs: list[Path] = []
        """The log files of the failed jobs, if `sweep` returned this object. A job whose hook fails in ``on_end`` is
        listed although its cells are finished."""

    def cell(self, name: str) -> Run:
        """Open the run in the directory ``cells/NAME``."""
        run = Run(self.path / "cells" / name, self.overrides)
        run.trusted, run._memo = self.trusted, self._plugin_cache
        return run

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row per finished cell and result.

        The columns are `labels` (as strings), ``seed``, ``stage``, ``condition``, ``split``, ``metric`` and ``value``.
        """
        return self._collect_rows(lambda run_directory: Results(run_directory).rows(), RESULT_KEYS)

    @cached_property
    def log(self) -> pd.DataFrame:
        """The training logs of the finished cells. An extension of a run counts as a separate stage.

        The columns are `labels` (as strings), ``seed``, ``stage``, ``step``, ``metric`` and ``value``.
        """
        return self._collect_rows(_read_log_rows, ["stage", "step", "metric"]).astype({"step": int})

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The statistics of `over_seeds` for each result. ``n`` counts the seeds for which the result is defined."""
        return over_seeds(self.results, [*self.labels, *RESULT_KEYS])

    def headline(self) -> list[list[str]]:
        """Return a header row, and then the rows of `summary` for the metrics in ``show``, formatted as strings."""
        rows = [[*self.labels, *RESULT_KEYS, "n", "mean", "sd", "95% interval"]]
        shown_summary = self.summary[self.summary.metric.isin(self.info["show"])]
        for *keys, seed_count, mean, sd, low, high in shown_summary.to_numpy():
            interval = " to ".join(filter(None, [_format_number(low), _format_number(high)]))
            rows.append([*keys, str(seed_count), _format_number(mean), _format_number(sd), interval])
        return rows

    def write_tables(self) -> None:
        """Write ``results.csv``, the summaries, and the report sections' tables, such as ``claims.csv``."""
        for file_name, frame in (("results.csv", self.results), ("summary.csv", self.summary)):
            write_csv(self.path / file_name, list(frame), frame.itertuples(index=False))
        for file_name, format_table in (("summary.md", markdown), ("summary.tex", format_latex_table)):
            with atomic(self.path / file_name) as file:
                file.write(format_table(self.headline()))
        for name in registry.list_names("section"):
            try:
                section = create("section", {**self.info.get("report", {}).get(name, {}), "type": name})
            except UserError:  # The report shows the error of a broken plugin.
                continue
            section.write_sweep_tables(self)

    def _repr_html_(self) -> str:
        """Return `headline` as HTML, for Jupyter."""
        header, *rows = self.headline()
        progress = f"{len(self.info['cells']) - len(self.failed)} of {len(self.info['cells'])} cells finished"
        table = pd.DataFrame(rows, columns=header).to_html(index=False, max_rows=60)
        return f"<p>The sweep <b>{html.escape(self.info['name'])}</b>, with {progress}:</p>{table}"

    def _collect_rows(self, read_rows: Callable[[Path], list[dict[str, str]]], columns: list[str]) -> pd.DataFrame:
        """Concatenate ``read_rows`` of each finished cell's directory, with the cell's labels and seed."""
        rows = [
            {**dict.fromkeys(self.labels, ""), **cell["labels"], "seed": cell["seed"], **row}
            for cell in self.info["cells"]
            if cell["name"] not in self.failed
            for row in read_rows(self.path / "cells" / cell["name"])
        ]
        frame = pd.DataFrame(rows, columns=[*self.labels, "seed", *columns, "value"])
        return frame.assign(value=[float(value or "nan") for value in frame.value])


def over_seeds(values: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Summarize the column ``value`` within each group of rows. NaN values are skipped.

    Args:
        values: One row per seed and group, as in `Sweep.results`.
        by: The columns to group by.

    Returns:
        One row per group, with the columns ``by``, the count ``n``, ``mean``, the sample standard deviation ``sd``,
        and the bounds ``low`` and ``high`` of the 95% Student's t confidence interval of the mean.
    """
    summary = values.groupby(list(by), sort=False).value.agg(n="count", mean="mean", sd="std").reset_index()
    half_width = stdtrit(summary.n - 1, 0.975) * summary.sd / summary.n**0.5
    return summary.assign(low=summary["mean"] - half_width, high=summary["mean"] + half_width)


def _format_number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3f}"


def _read_log_rows(run_directory: Path) -> list[dict[str, str]]:
    """Read a run's log, and give the steps of each extension the stage label of its results, such as ``train+500``."""
    run = Run(run_directory)
    rows = run.rows("log.csv")
    extension_labels = [label for label in run.info["stages"] if "+" in label]
    finished_extensions = list(zip(extension_labels, run.info.get("extensions", [])))
    for label, step_count in reversed(finished_extensions):
        stage = label.rpartition("+")[0]
        stage_rows = [row for row in rows if row["stage"] == stage]
        start_step = max((int(row["step"]) for row in stage_rows), default=0) - step_count
        for row in stage_rows:
            if int(row["step"]) > start_step:
                row["stage"] = label
    return rows
