"""Draws a sweep's default plots: for each metric and split, one point per setting and condition."""

from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emergent import Sweep, over_seeds
from emergent_builtins.report.figures import GREY, GRID_COLOUR, add_caption, get_axis_label
from emergent_builtins.report.fonts import estimate_width, wrap_text
from emergent_builtins.report.result_table import Row
from emergent_builtins.report.selection import format_cell_title, select_main_splits, select_rows
from emergent_builtins.report.sweep.error_bars import compute_dodge_offset, compute_half_widths, describe_intervals
from emergent_builtins.report.sweep.seed_means import iter_seed_means
from emergent_builtins.report.sweep.setting_scores import compute_scores

MAX_SETTINGS = 60
BASELINE_MARKERS = {"chance": "x", "ceiling": "|"}
SettingTables = dict[str, list[Row]]
"""The table rows of one metric, by the setting's tick label."""


def draw_dot_plots(sweep: Sweep) -> Iterator[tuple[str, Figure]]:
    """Yield a named plot for each metric of the sweep's ``show`` and each main split."""
    score_tables = _collect_score_tables(sweep)
    for metric in sweep.info["show"]:
        rows = select_rows(sweep.results, {"metric": metric}).dropna(subset="value")
        for split in select_main_splits(rows.split):
            figure = _draw_dot_plot(sweep, rows[rows.split == split], metric, split, score_tables.get(metric, {}))
            yield f"{metric} {split}", figure


def _format_setting(sweep: Sweep, labels: Sequence[str]) -> str:
    """Return a tick label. It omits the keys, which the axis label lists, unless the setting lacks some of them."""
    if all(labels):
        return ", ".join(labels)
    return format_cell_title({key: label for key, label in zip(sweep.labels, labels) if label})


def _collect_score_tables(sweep: Sweep) -> dict[str, SettingTables]:
    """Return the summary's tables for "accuracy" and "exact", which contain the tags and the baselines."""
    tables: dict[str, SettingTables] = {"accuracy": {}, "exact": {}}
    settings = list(islice(iter_seed_means(sweep), MAX_SETTINGS))
    for means, scores in zip(settings, compute_scores(sweep, settings)):
        for metric, rows in zip(tables, scores.tables.values()):
            tables[metric][_format_setting(sweep, means.labels)] = rows
    return tables


def _format_condition(condition: str, tables: SettingTables) -> str:
    """Append the condition's tag, such as "unseen room", if it is the same in every setting."""
    tag, *other_tags = {row.tag for rows in tables.values() for row in rows if row.name == condition} or {""}
    return f"{condition} ({tag})" if tag and not other_tags else condition


def _plot_baselines(axes: Axes, settings: list[str], split: str, tables: SettingTables) -> None:
    for name, marker in BASELINE_MARKERS.items():
        points = [
            (float(row.cells[split].text), position)
            for position, setting in enumerate(settings)
            for row in tables.get(setting, [])
            if row.is_baseline and row.name == name and split in row.cells and not row.cells[split].text.isalpha()
        ]
        if points:
            axes.plot(*zip(*points), marker, color=GREY, label=name)


def _draw_dot_plot(sweep: Sweep, rows: pd.DataFrame, metric: str, split: str, tables: SettingTables) -> Figure:
    rows = rows.assign(setting=[_format_setting(sweep, labels) for labels in rows[sweep.labels].to_numpy().tolist()])
    settings, title = list(dict.fromkeys(rows.setting)), f"split {split}"
    if len(settings) > MAX_SETTINGS:
        settings, title = settings[:MAX_SETTINGS], f"{title}, first {MAX_SETTINGS} settings"
    means = over_seeds(rows[rows.setting.isin(settings)], ["setting", "condition"])
    by_condition, by_setting = means.groupby("condition", sort=False), means.groupby("setting").setting
    offsets = compute_dodge_offset(by_setting.cumcount(), by_setting.transform("size"))
    positions = means.setting.map(settings.index) + offsets

    tick_labels = [wrap_text(setting, 40) for setting in settings]
    row_height = max(0.2 + 0.06 * len(by_condition), 0.18 * max(len(label.splitlines()) for label in tick_labels))
    size = (5.3 + estimate_width(tick_labels), max(1.5 + len(settings) * row_height, 2.4))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    for condition, points in by_condition:
        half_widths, label = compute_half_widths(points), wrap_text(_format_condition(condition, tables))
        axes.errorbar(points["mean"], positions[points.index], xerr=half_widths, fmt="o", ms=4, label=label)
    _plot_baselines(axes, settings, split, tables)
    axes.set_yticks(range(len(settings)), tick_labels)
    axes.set(title=title, xlabel=get_axis_label(metric), ylim=(len(settings) - 0.5, -0.5))
    axes.set_ylabel(",\n".join(wrap_text(key, int(14 * figure.get_figheight())) for key in sweep.labels), size=9)
    axes.grid(axis="x", color=GRID_COLOUR)
    figure.legend(loc="outside right upper")
    add_caption(figure, describe_intervals(means.n))
    return figure
