"""The section that plots a sweep's means over seeds, with 95% confidence intervals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from pydantic import Field

from emergent import Config, Sweep
from emergent_builtins.report.figures import Figures, add_caption, get_seed
from emergent_builtins.report.heatmap import draw_heatmap
from emergent_builtins.report.selection import RESULT_COLUMNS, Selector, find_first_run, merge_selectors, to_labels
from emergent_builtins.report.sweep.dot_plots import draw_dot_plots
from emergent_builtins.report.sweep.line_plots import Plot, draw_line_plot
from emergent_builtins.report.sweep.selector_validation import (
    add_error_context,
    validate_cell_selector,
    validate_selector,
)

if TYPE_CHECKING:
    from emergent import SweepPreview


class PlotsConfig(Config):
    """The settings of ``[report.plots]``."""

    lines: list[Plot] = Field(default_factory=list)
    """Line plots. Each has a title; x, a key of the grid or "step"; x_label; the selectors where and lines; and marks,
    which are vertical lines at x values."""
    matrices: dict[str, Selector] = Field(default_factory=dict)
    """For each title, a matrix-valued metric and the labels of the cell whose matrix is drawn."""


class PlotsSection(Figures):
    """The plots that a sweep file configures, or by default one plot per metric of its ``show``."""

    config: PlotsConfig
    title = "Plots"
    about = "sweep"
    position = 40

    def validate_sweep(self, sweep: SweepPreview) -> None:
        """Raise `ConfigError` if a selector matches nothing in ``sweep``, or is ambiguous."""
        for plot in self.config.lines:
            for label, selector in plot.lines.items():
                with add_error_context("lines", f"'{plot.title}', line '{label}'"):
                    validate_selector(sweep, merge_selectors(sweep.labels, plot.where, selector), plot.x)
        for title, selector in self.config.matrices.items():
            with add_error_context("matrices", f"'{title}'"):
                validate_cell_selector(sweep, merge_selectors(sweep.labels, selector), is_matrix=True)

    def figures(self, run: Sweep) -> Iterator[tuple[str, Figure]]:
        """Yield the line plots and the matrices, and the default plots if no line plot is configured."""
        for plot in self.config.lines:
            yield plot.title, draw_line_plot(run, plot)
        for title, selector in self.config.matrices.items():
            if figure := _draw_matrix(run, title, selector):
                yield title, figure
        if not self.config.lines:
            yield from draw_dot_plots(run)


def _draw_matrix(sweep: Sweep, title: str, selector: Selector) -> Figure | None:
    """Draw the last matching matrix of the first matching run, or return None if there is none."""
    run = find_first_run(sweep, merge_selectors(sweep.labels, selector)) if "metric" in selector else None
    if run is None:
        return None
    keys = selector.keys() & set(RESULT_COLUMNS)
    matches = [
        detail
        for detail in run.details
        if "values" in detail and all(detail[key] in to_labels(selector[key]) for key in keys)
    ]
    if not matches:
        return None
    figure = draw_heatmap(matches[-1], title)
    add_caption(figure, f"Split {matches[-1]['split']}, seed {get_seed(run)}.")
    return figure
