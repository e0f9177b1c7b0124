"""The section that lists a sweep's experiments, and each setting's main results over seeds."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

from emergent import ReportSection, Run, Sweep
from emergent_builtins.report import render_template
from emergent_builtins.report.result_table import Row, TableGroup
from emergent_builtins.report.selection import select_table_splits
from emergent_builtins.report.sweep.seed_means import SeedMeans, iter_seed_means
from emergent_builtins.report.sweep.setting_scores import SettingScores, compute_scores

MAX_SETTINGS = 500
SCORE_METRICS = ("accuracy", "exact")


@dataclass
class SettingSummary:
    """The tables and footnotes of one setting, which is a variant at one point of the grid."""

    title: str
    tables: dict[str, list[Row]]
    footnotes: list[str]


class SummarySection(ReportSection):
    """A table for each metric of the sweep's ``show``, with means and confidence intervals over seeds."""

    title = "Summary"
    about = "sweep"
    position = 5

    def html(self, run: Sweep) -> str:
        """Return the summary. Settings share tables only if accuracy, splits and baselines are defined identically."""
        cells, remaining_means = run.info["cells"], iter_seed_means(run)
        groups: dict[tuple[str, ...], list[SettingSummary]] = defaultdict(list)
        settings = list(itertools.islice(remaining_means, MAX_SETTINGS))
        for means, scores in zip(settings, compute_scores(run, settings)):
            groups[scores.split_definition, *scores.definitions].append(
                _summarize_setting(means, scores, run.info["show"])
            )
        return render_template(
            "summary.html",
            experiments=_group_variants_by_experiment(run),
            seeds=sorted({cell["seed"] for cell in cells}),
            run_count=len(cells),
            unfinished_count=len(run.failed),
            table_groups=[(_merge_tables(summaries), _join_footnotes(summaries)) for summaries in groups.values()],
            truncated_at=MAX_SETTINGS if next(remaining_means, None) else 0,
            provenance=run.info["provenance"],
        )


def _group_variants_by_experiment(sweep: Sweep) -> dict[str, list[str]]:
    """Return the variants of each experiment. A variant's experiment is known only once one of its runs has started."""
    experiment_by_variant: dict[str, str] = {}
    for cell in sweep.info["cells"]:
        variant, run_directory = cell["labels"].get("variant", ""), sweep.path / "cells" / cell["name"]
        if variant not in experiment_by_variant and (run_directory / "run.json").exists():
            experiment_by_variant[variant] = Run(run_directory).info["name"]
    variants_by_experiment: dict[str, list[str]] = {name: [] for name in experiment_by_variant.values()}
    for variant in filter(None, experiment_by_variant):
        variants_by_experiment[experiment_by_variant[variant]].append(variant)
    return variants_by_experiment


def _summarize_setting(means: SeedMeans, scores: SettingScores, metrics: list[str]) -> SettingSummary:
    tables: dict[str, list[Row]] = {}
    for metric in metrics:
        tables |= scores.tables if metric in SCORE_METRICS else {metric: means.make_metric_rows(metric)}
    footnotes = list(scores.footnotes) if set(SCORE_METRICS) & set(metrics) else [scores.split_definition]
    if any(f"{metric}_chance" in means.values for metric in metrics):
        footnotes.append("For a language metric, chance is its value on a random language, such as shuffled messages.")
    return SettingSummary(means.title, tables, footnotes)


def _join_footnotes(summaries: list[SettingSummary]) -> str:
    return " ".join(dict.fromkeys(text for summary in summaries for text in summary.footnotes))


def _merge_tables(summaries: list[SettingSummary]) -> TableGroup:
    titles = dict.fromkeys(title for summary in summaries for title, rows in summary.tables.items() if rows)
    tables = {title: _stack_rows(title, summaries) for title in titles}
    splits_by_row = [list(row.cells) for rows in tables.values() for row in rows if row.cells and not row.is_baseline]
    return TableGroup(select_table_splits(splits_by_row), tables)


def _stack_rows(table_title: str, summaries: list[SettingSummary]) -> list[Row]:
    """Concatenate the settings' rows of one table, each under a heading.

    If all settings have the same single condition and the same baselines, each setting gets one row instead.
    """
    parts = [(summary.title, summary.tables[table_title]) for summary in summaries if summary.tables.get(table_title)]
    first_title, (first_row, *other_rows) = parts[0]
    if not first_title:
        return [first_row, *other_rows]
    differ_only_in_first_row = all(rows[0].name == first_row.name and rows[1:] == other_rows for _, rows in parts)
    if differ_only_in_first_row and all(row.is_baseline for row in other_rows):
        heading = [Row(f"condition: {first_row.name}", {})] if first_row.name != table_title else []
        return [*heading, *(replace(rows[0], name=title) for title, rows in parts), *other_rows]
    return [row for title, rows in parts for row in (Row(title, {}), *rows)]
