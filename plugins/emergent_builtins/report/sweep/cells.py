"""The section that links to the results of each run of a sweep."""

import os
from pathlib import Path
from typing import Any

from emergent import ReportSection, Run, Sweep, digest
from emergent_builtins.report import render_template
from emergent_builtins.report.result_table import Row, StageResults
from emergent_builtins.report.run import timeline
from emergent_builtins.report.selection import format_cell_title

HEAD_BYTES = 1024
"""The start of a report that contains the digest of its results."""
MAX_VALUES = 100_000
"""The maximum number of values on the page.

For a sweep with more results, only accuracy and the metrics of ``show`` are embedded. Once those exceed the limit too,
the remaining runs link to their results.csv.
"""


class CellsSection(ReportSection):
    """A link for each run: to its report if that is up to date, and otherwise to tables embedded in this page."""

    title = "Runs"
    about = "sweep"
    position = 80

    def html(self, run: Sweep) -> str:
        """Return the links grouped by setting, followed by the embedded tables."""
        metrics = None if len(run.results) <= MAX_VALUES else ["accuracy", *run.info["show"]]
        entries_by_setting: dict[str, list[dict[str, Any]]] = {}
        value_count = 0
        for cell in run.info["cells"]:
            name = cell["name"]
            run_directory = run.path / "cells" / name
            entry = {"name": name, "seed": cell["seed"]}
            if name in run.failed:
                entry["failed"] = True
                entry["link"] = self._make_link(run.failed[name]) if run.failed[name].exists() else ""
            elif _has_current_report(run_directory):
                entry["link"] = self._make_link(run_directory / "report.html")
            elif value_count > MAX_VALUES:
                entry["link"] = self._make_link(run_directory / "results.csv")
            else:
                entry["tables"] = tables = _make_stage_tables(Run(run_directory), metrics)
                value_count += sum(len(splits) * len(rows) for _, splits, rows in tables)
            entries_by_setting.setdefault(format_cell_title(cell["labels"]), []).append(entry)
        return render_template("cells.html", entries_by_setting=entries_by_setting)

    def _make_link(self, path: Path) -> str:
        """Return ``path`` relative to the page's directory."""
        return Path(os.path.relpath(path, self.page_folder)).as_posix()


def _has_current_report(run_directory: Path) -> bool:
    """Return whether the run has a report of its current results, and not one from before an extension."""
    if not (path := run_directory / "report.html").exists():
        return False
    with path.open("rb") as file:
        return digest(Run(run_directory).rows()).encode() in file.read(HEAD_BYTES)


def _make_stage_tables(run: Run, metrics: list[str] | None) -> list[tuple[str, list[str], list[Row]]]:
    """Return the title, splits and rows of each stage, from the last to the first. None selects all metrics."""
    tables = []
    for stage in reversed(dict.fromkeys(row["stage"] for row in run.rows())):
        results = StageResults(run, stage)
        rows = results.make_rows(list(dict.fromkeys(metrics or results.values)))
        tables.append((f"After {timeline.format_stage_name(stage)}", results.splits, rows))
    return tables
