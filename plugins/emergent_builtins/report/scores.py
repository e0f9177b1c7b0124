"""The accuracy and exact-match tables with their baselines, and the footnotes that define their rows."""

from dataclasses import replace

from emergent_builtins.report.baselines import TRAINED_SPLITS, Baselines, BaselineValues
from emergent_builtins.report.result_table import Cell, ResultTable, Row, format_number

CONTROL_ROW_NAMES = {
    "accuracy_strangers": "pairs of strangers",
    "shuffled_accuracy": "messages shuffled",
}
"""The metrics that are shown in the accuracy table, with the name of each one's row."""
TABLE_FOOTNOTES = {
    "Exact match": "An exact match is a round in which every answer is correct.",
    "Language": "For a language metric, chance is its value on shuffled messages.",
}
SCARCITY_FOOTNOTES = {
    "naming": "There are fewer messages than meanings. The per-attribute ceiling and those of held-out splits are "
    "shown only if every meaning can have a distinct message.",
    "picking": "There are fewer messages than meanings, so a held-out split's ceiling assumes a language made for that "
    "split alone, and is omitted if it is 1.",
}
"""By `Baselines.task`."""


def make_score_tables(results: ResultTable, baselines: Baselines) -> dict[str, list[Row]]:
    """Return the accuracy table and then the exact-match table, by title.

    Outside the naming task, the exact-match table is omitted if it is all zeros or equals the accuracy table.
    """
    tags = baselines.get_condition_tags()
    baseline_values = {} if "chance" in results.values else baselines.compute_values(results.splits)
    accuracy_rows = results.make_condition_rows("accuracy", tags)
    for metric, name in CONTROL_ROW_NAMES.items():
        accuracy_rows += results.make_metric_rows(metric, name)
    for metric in baselines.describe_baselines():
        rows = results.make_metric_rows(metric, _format_row_name(metric))
        if metric == "ceiling" and baselines.task == "picking" and baselines.has_too_few_messages():
            rows = [_remove_trivial_held_out_bounds(row) for row in rows]
        accuracy_rows += [replace(row, is_baseline=True) for row in rows if row.cells]
    accuracy_rows += _make_baseline_rows(baseline_values.get("accuracy", {}))
    tables = {"Accuracy per attribute" if baselines.task == "naming" else "Accuracy": accuracy_rows}

    exact = results.values.get("exact", {})
    has_exact_matches = any(float(value or 0) for by_split in exact.values() for value in by_split.values())
    if baselines.task == "naming" or (has_exact_matches and exact != results.values["accuracy"]):
        baseline_rows = _make_baseline_rows(baseline_values.get("exact", {}))
        tables["Exact match"] = results.make_condition_rows("exact", tags) + baseline_rows
    return tables


def make_footnotes(tables: dict[str, list[Row]], baselines: Baselines) -> list[str]:
    """Return the sentences that define the splits, the non-empty ``tables`` and their rows."""
    visible_names = {title for title, rows in tables.items() if rows}
    # A row's name may end with its condition in parentheses.
    visible_names |= {row.name.partition(" (")[0] for rows in tables.values() for row in rows}
    footnotes = [baselines.describe_accuracy()] if visible_names else []
    if visible_names and baselines.experiment.get("population", {}).get("sizes"):
        footnotes.append(
            "A population's accuracy is the mean over the pairs in its topology; strangers never trained together."
        )
    definitions = baselines.describe_baselines() | TABLE_FOOTNOTES
    footnotes += [text for name, text in definitions.items() if _format_row_name(name) in visible_names]
    if visible_names and baselines.task in SCARCITY_FOOTNOTES and baselines.has_too_few_messages():
        footnotes.append(SCARCITY_FOOTNOTES[baselines.task])
    if baselines.load_error:
        footnotes.append(f"Chance levels, ceilings and unseen-room tags may be missing: {baselines.load_error}.")
    return [*footnotes, baselines.describe_splits()]


def merge_footnotes(footnotes_by_run: dict[str, list[str]]) -> list[str]:
    """Deduplicate the footnotes of several runs. Those that apply to only some runs come last, after their names."""
    all_runs = tuple(footnotes_by_run)
    groups: dict[tuple[str, ...], list[str]] = {all_runs: []}
    for text in dict.fromkeys(text for footnotes in footnotes_by_run.values() for text in footnotes):
        run_names = tuple(name for name, footnotes in footnotes_by_run.items() if text in footnotes)
        groups.setdefault(run_names, []).append(text)
    common_footnotes = groups.pop(all_runs)
    return [*common_footnotes, *(f"For {' and '.join(names)}: {' '.join(texts)}" for names, texts in groups.items())]


def _remove_trivial_held_out_bounds(row: Row) -> Row:
    cells = {split: cell for split, cell in row.cells.items() if split in TRAINED_SPLITS or cell.text != "1.000"}
    return replace(row, cells=cells)


def _format_row_name(metric: str) -> str:
    return metric.replace("_", " ")


def _make_baseline_rows(baseline_values: BaselineValues) -> list[Row]:
    return [
        Row(name, {split: Cell(format_number(value)) for split, value in by_split.items()}, is_baseline=True)
        for name, by_split in baseline_values.items()
    ]
