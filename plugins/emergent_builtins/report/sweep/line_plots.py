"""Draws a sweep's configured plots of a metric against a grid key or against the training step."""

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from emergent import Config, Sweep, UserError, over_seeds
from emergent_builtins.report.figures import GREY, add_legend, create_line_plot, get_axis_label
from emergent_builtins.report.fonts import wrap_text
from emergent_builtins.report.selection import (
    Selector,
    average_by_seed,
    merge_selectors,
    normalize_label,
    require_one_value_per_seed,
    select_rows,
    to_labels,
)
from emergent_builtins.report.sweep.error_bars import compute_dodge_offset, compute_half_widths, describe_intervals


class Plot(Config):
    """A plot of means over seeds, with one line per selector."""

    title: str
    """The plot's title, which also names its exported file."""
    x: str
    """The column on the x axis: a key of the grid, or "step" for the training log."""
    x_label: str = ""
    """The label of the x axis. The default is ``x``."""
    where: Selector = Field(default_factory=dict)
    """The selector keys that all lines share."""
    lines: dict[str, Selector]
    """The selector of each line, by its legend label."""
    marks: dict[str, float] = Field(default_factory=dict)
    """The x value of each vertical reference line, by its legend label."""


def draw_line_plot(sweep: Sweep, plot: Plot) -> Figure:
    """Draw ``plot``: lines with confidence bands if its x values are numeric, and otherwise points with error bars."""
    lines, errors = {}, []
    for label, selector in plot.lines.items():
        try:
            points = _select_points(sweep, plot.x, merge_selectors(sweep.labels, plot.where, selector))
        except UserError as error:  # Earlier releases stored selectors without validating them.
            errors.append(f"The line '{label}' is ambiguous: {error}")
            continue
        if len(points):
            lines[label] = over_seeds(points, [plot.x])
    metrics = dict.fromkeys(str((plot.where | selector).get("metric", "accuracy")) for selector in plot.lines.values())
    caption = " ".join([describe_intervals(count for points in lines.values() for count in points.n), *errors])
    y_label = ", ".join(map(get_axis_label, metrics))
    figure, axes = create_line_plot(plot.title, plot.x_label or plot.x, y_label, caption)

    x_values = list(dict.fromkeys(value for points in lines.values() for value in points[plot.x]))
    is_numeric = pd.to_numeric(pd.Series(x_values), errors="coerce").notna().all()
    if is_numeric:
        for label, points in lines.items():
            points = points.astype(float).sort_values(plot.x)
            axes.plot(points[plot.x], points["mean"], marker=".", label=label)
            axes.fill_between(points[plot.x], points.low, points.high, alpha=0.15)
    else:
        for index, (label, points) in enumerate(lines.items()):
            positions = points[plot.x].map(x_values.index) + compute_dodge_offset(index, len(lines))
            axes.errorbar(positions, points["mean"], yerr=compute_half_widths(points), fmt="o", ms=4, label=label)
        tick_labels = [wrap_text(value, max(50 // len(x_values), 8)) for value in x_values]
        axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=90 if len(tick_labels) > 6 else 0)
        axes.set_xlim(-0.5, len(tick_labels) - 0.5)
    for label, x_value in plot.marks.items():
        axes.axvline(x_value, color=GREY, linestyle=":", label=label)
    add_legend(axes, outside=not is_numeric)  # Inside the axes, a legend's marker would look like a data point.
    return figure


def _select_points(sweep: Sweep, x_column: str, selector: Selector) -> pd.DataFrame:
    """Return one row per x value and seed, with the columns ``x_column`` and "value"."""
    rows = _select_log_rows(sweep, selector) if x_column == "step" else select_rows(sweep.results, selector)
    if x_column not in rows:
        return pd.DataFrame(columns=[x_column, "value"])
    rows = rows[rows[x_column] != ""]  # A variant's grid may lack this key.
    if x_column in sweep.labels:
        rows = rows.assign(**{x_column: rows[x_column].map(normalize_label)})
    require_one_value_per_seed(rows, selector, x_column)
    points = [
        (x_value, value)
        for x_value, group in rows.groupby(x_column, sort=False)
        for value in average_by_seed(sweep, selector | {x_column: x_value}, group)
    ]
    return pd.DataFrame(points, columns=[x_column, "value"])


def _select_log_rows(sweep: Sweep, selector: Selector) -> pd.DataFrame:
    """Return the log rows that match ``selector``.

    A run that stopped early is forward-filled. Otherwise later means would cover only the runs that learned slowly.
    """
    log = sweep.log.assign(split="")
    if "accuracy" in to_labels(selector.get("metric", "accuracy")):  # The log names a split's accuracy SPLIT_accuracy.
        accuracy_rows = log[log.metric.isin([name for name in log.metric.unique() if name.endswith("_accuracy")])]
        splits = [name.removesuffix("_accuracy") for name in accuracy_rows.metric]
        log = pd.concat([log, accuracy_rows.assign(metric="accuracy", split=splits)]).sort_index(kind="stable")
    rows = select_rows(log.reset_index(drop=True), selector)
    curves = rows.pivot(index=[*sweep.labels, "seed", "stage", "split", "metric"], columns="step", values="value")
    return curves.ffill(axis=1).melt(ignore_index=False).reset_index()
