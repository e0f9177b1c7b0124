"""The report sections for an `Analysis` of languages that were read from a file. They reuse a run's templates."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from emergent import Analysis, Language, Matrix, ReportSection, Undefined, Value, sort_naturally
from emergent_builtins.report import render_template
from emergent_builtins.report.figures import GREY, Figures, create_line_plot, get_axis_label
from emergent_builtins.report.fonts import estimate_width, wrap_text
from emergent_builtins.report.heatmap import draw_heatmap
from emergent_builtins.report.result_table import Cell, Row, TableGroup, format_number, is_count
from emergent_builtins.report.run.results import MAIN_LANGUAGE_METRICS
from emergent_builtins.report.scores import TABLE_FOOTNOTES

MAX_WORDS = 50_000
"""The maximum number of words on a page, summed over all groups."""
MAX_MATRIX_GROUPS = 10
MAX_TICKS = 20

Scalars = dict[str, dict[str, Value]]
"""Scalar or undefined values by metric, and then by group."""


def _collect_scalars(analysis: Analysis) -> Scalars:
    scalars: Scalars = defaultdict(dict)
    for group, values in analysis.values.items():
        for metric, value in values.items():
            if not isinstance(value, Matrix):
                scalars[metric][group] = value
    return dict(scalars)


def _select_main_metrics(scalars: Scalars) -> list[str]:
    """Return the main language metrics that were measured, or all metrics if none of them was."""
    main_metrics = [metric for metric in (*MAIN_LANGUAGE_METRICS, "entropy", "mean_length") if metric in scalars]
    return main_metrics or [metric for metric in scalars if "_chance" not in metric]


class LanguageResultsSection(ReportSection):
    """A table of the scalar metrics, with one column per group."""

    title = "Results"
    about = "language"
    position = 10

    def html(self, run: Analysis) -> str:
        """Return the table of the main metrics, and a collapsed table of all metrics."""
        scalars = _collect_scalars(run)
        rows = {
            metric: Row(metric, {group: _make_cell(scalars, metric, group) for group in by_group})
            for metric, by_group in scalars.items()
        }
        main_rows = [rows[metric] for metric in _select_main_metrics(scalars)]
        table_group = TableGroup(list(run.values), {"Language": main_rows}, list(rows.values()))
        footnotes = [f"Columns are the values of {run.by}."] if run.by else []
        if any(f"{row.name}_chance" in scalars for row in main_rows):
            footnotes.append(TABLE_FOOTNOTES["Language"])
        return render_template("results.html", table_groups=[table_group], footnote=" ".join(footnotes), provenance={})


def _make_cell(scalars: Scalars, metric: str, group: str) -> Cell:
    value, chance = scalars[metric][group], scalars.get(f"{metric}_chance", {}).get(group)
    if isinstance(value, Undefined):
        return Cell("undefined", undefined_reason=value.reason)
    annotations = (f"chance {chance:z.3f}",) if isinstance(chance, int | float) else ()
    return Cell(format_number(str(value), metric), annotations)


class LanguageLexiconSection(ReportSection):
    """The lexicon of each group."""

    title = "Lexicon"
    about = "language"
    position = 20

    def html(self, run: Analysis) -> str:
        """Return the lexicon browser, with a menu of the groups."""
        max_words = max(MAX_WORDS // len(run.languages), 1)
        attributes = _merge_attributes(list(run.languages.values()))
        value_indices = {name: {value: index for index, value in enumerate(values)} for name, values in attributes}
        lexicons, footnotes = [], []
        for language in run.languages.values():
            lexicon, lexicon_footnotes = _serialize_lexicon(language, value_indices, max_words)
            lexicons.append(lexicon)
            footnotes += lexicon_footnotes
        data = {"attributes": attributes, "lexicons": lexicons, "groupColumn": run.by, "groups": list(run.languages)}
        return render_template("lexicon.html", data=data, footnote=" ".join(dict.fromkeys(footnotes)))


def _merge_attributes(languages: list[Language]) -> list[tuple[str, list[str]]]:
    """Return each attribute's name and its values in any of the ``languages``, so that all have the same grid."""
    attributes = []
    for name, first_values in languages[0].attributes.items():
        values = list(dict.fromkeys(value for language in languages for value in language.attributes[name]))
        is_ordered = languages[0].scales.get(name) == "ordered" and len(values) == len(first_values)
        attributes.append((name, values if is_ordered else sort_naturally(values)))
    return attributes


def _serialize_lexicon(
    language: Language, value_indices: dict[str, dict[str, int]], max_words: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the data that lexicon.js displays, and footnotes on what it omits.

    ``value_indices`` has the page's index of each attribute's values. A language without meanings has its own
    attribute instead, which is each word's count.
    """
    words, footnotes = language.words(), []
    lexicon: dict[str, Any] = {}
    entries: list[tuple[tuple[int, ...], str]]
    if language.meanings is None:
        word_counts = Counter(words).most_common()
        distinct_counts = dict.fromkeys(count for _, count in word_counts)
        count_indices = {count: index for index, count in enumerate(distinct_counts)}
        lexicon["attributes"] = [("count", list(map(str, distinct_counts)))]
        entries = [((count_indices[count],), word) for word, count in word_counts]
    else:
        counts_by_meaning: dict[tuple[int, ...], Counter[str]] = defaultdict(Counter)
        page_indices = [
            [value_indices[name][value] for value in values] for name, values in language.attributes.items()
        ]
        for meaning, word in zip(language.meanings.tolist(), words):
            counts_by_meaning[tuple(indices[index] for indices, index in zip(page_indices, meaning))][word] += 1
        if any(len(counts) > 1 for counts in counts_by_meaning.values()):
            footnotes.append("If a meaning has several messages, the most frequent one is shown.")
        entries = [(meaning, counts.most_common(1)[0][0]) for meaning, counts in counts_by_meaning.items()]
    if len(entries) > max_words:
        footnotes.append(f"Only the first {max_words:,} words of each language are shown.")
    lexicon["meanings"] = [meaning for meaning, _ in entries[:max_words]]
    lexicon["words"] = [word for _, word in entries[:max_words]]
    return lexicon, footnotes


class LanguageGroupsSection(Figures):
    """Plots of the main metrics across groups, with their chance levels."""

    title = "Groups"
    about = "language"
    position = 40

    def figures(self, run: Analysis) -> Iterator[tuple[str, Figure]]:
        """Yield one plot per main metric, if there are at least two groups."""
        scalars, groups = _collect_scalars(run), list(run.values)
        if len(groups) < 2:
            return
        for metric in _select_main_metrics(scalars):
            values = _to_array(scalars, metric, groups)
            if np.isnan(values).all():
                continue
            figure, axes = create_line_plot("", run.by or "", get_axis_label(metric), "")
            positions = np.arange(len(groups))
            axes.plot(positions, values, "o", label="measured")
            if is_count(metric):
                axes.locator_params("y", integer=True, min_n_ticks=1)
            chance = _to_array(scalars, f"{metric}_chance", groups)
            if not np.isnan(chance).all():
                chance_std = _to_array(scalars, f"{metric}_chance_sd", groups)
                axes.errorbar(positions, chance, chance_std, fmt="_", color=GREY, label="chance ± standard deviation")
                figure.legend(loc="outside upper center", ncols=2)
            stride = len(groups) // MAX_TICKS + 1
            tick_labels = [wrap_text(group, 24) for group in groups[::stride]]
            rotates_labels = estimate_width(tick_labels) * len(tick_labels) > 3.5
            axes.set_xticks(positions[::stride], tick_labels, rotation=90 if rotates_labels else 0)
            if rotates_labels:
                figure.set_figheight(figure.get_figheight() + estimate_width(tick_labels))
            yield f"{metric} by {run.by}", figure


def _to_array(scalars: Scalars, metric: str, groups: list[str]) -> np.ndarray:
    """Return the value of ``metric`` for each group, with NaN where it is missing or undefined."""
    values = [scalars.get(metric, {}).get(group) for group in groups]
    return np.array([np.nan if value is None or isinstance(value, Undefined | Matrix) else value for value in values])


class LanguageMatricesSection(Figures):
    """Heatmaps of the matrix-valued results."""

    title = "Structure"
    about = "language"
    position = 50

    def figures(self, run: Analysis) -> Iterator[tuple[str, Figure]]:
        """Yield each matrix of at most `MAX_MATRIX_GROUPS` groups, evenly spaced from the first to the last."""
        groups = list(run.values)
        matrices_by_metric: dict[str, dict[str, dict]] = defaultdict(dict)
        for index in np.unique(np.linspace(0, len(groups) - 1, MAX_MATRIX_GROUPS).round().astype(int)):
            for metric, value in run.values[groups[index]].items():
                if isinstance(value, Matrix) and any(cell is not None for row in value.values for cell in row):
                    matrices_by_metric[metric][groups[index]] = asdict(value) | {"metric": metric}
        for metric, matrices in matrices_by_metric.items():
            for group, matrix in matrices.items():
                title = metric.replace("_", " ") + (f"\n{run.by} = {group}" if run.by else "")
                yield title.replace("\n", ", "), draw_heatmap(matrix, title, related_matrices=matrices.values())
