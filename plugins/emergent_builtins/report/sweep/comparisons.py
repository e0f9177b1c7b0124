"""The section that compares a sweep's results with published values, tests its claims, and shows sample lexicons."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import Field, model_validator

from emergent import Config, ConfigError, ReportSection, Run, Sweep, UserError, atomic, format_latex_table, markdown
from emergent_builtins.report import render_template
from emergent_builtins.report.file_names import make_file_stems
from emergent_builtins.report.result_table import is_count
from emergent_builtins.report.selection import (
    Selector,
    find_first_run,
    merge_selectors,
    select_cells,
    select_seed_values,
    to_labels,
)
from emergent_builtins.report.sweep import claim_tables
from emergent_builtins.report.sweep.claims import Claim, evaluate_claims, validate_claim
from emergent_builtins.report.sweep.selector_validation import (
    add_error_context,
    validate_cell_selector,
    validate_selector,
)

if TYPE_CHECKING:
    from emergent import SweepPreview

DEFAULT_SPLITS = ("all", "train")
TextTable = list[list[str]]
"""A header row, followed by the data rows."""


class Comparison(Config):
    """A table of means over seeds. Each entry's selector merges ``where``, its row's and its column's."""

    title: str
    """The table's heading."""
    where: Selector = Field(default_factory=dict)
    """The selector keys that all entries share."""
    rows: dict[str, Selector]
    """The selector of each row, by its label."""
    columns: dict[str, Selector]
    """The selector of each column, by its label."""
    splits: list[str] | None = Field(None, min_length=1)
    """The splits to show for each row. The default is "all" and "train", or every split if neither was evaluated."""
    published: list[list[float]] = Field(default_factory=list)
    """The published values: a list for each row, with a value for each column."""

    @model_validator(mode="after")
    def _validate_published_shape(self) -> Self:
        row_lengths = list(map(len, self.published))
        if self.published and row_lengths != [len(self.columns)] * len(self.rows):
            raise ValueError(
                f"'{self.title}': published must have {len(self.rows)} rows of {len(self.columns)} values, "
                f"got rows of lengths {row_lengths}. Give one value for each row and column."
            )
        return self

    def list_lines(
        self, row: str, label_columns: Sequence[str], evaluated_splits: list[str]
    ) -> dict[str, list[Selector]]:
        """Return the selector of each column, for each line of ``row``, by the split that labels the line.

        A row has a line per split. If its selectors name their splits, it has one, labelled "" if those differ.
        """
        selectors = [
            merge_selectors(label_columns, self.where, self.rows[row], column) for column in self.columns.values()
        ]
        if all("split" in selector for selector in selectors):
            named_splits = set(map(_format_split, selectors))
            return {named_splits.pop() if len(named_splits) == 1 else "": selectors}
        splits = self.splits or [split for split in DEFAULT_SPLITS if split in evaluated_splits] or evaluated_splits
        return {split: [{"split": split} | selector for selector in selectors] for split in splits}


class ComparisonsConfig(Config):
    """The settings of ``[report.comparisons]``."""

    tables: list[Comparison] = Field(default_factory=list)
    """Tables of means over seeds. Each has a title, the selectors where, rows and columns, splits, and published."""
    claims: list[Claim] = Field(default_factory=list)
    """Hypotheses to test. Each has a title, and states that the result selected by more exceeds that of less, or that
    the two results of equal differ by less than margin."""
    lexicons: dict[str, Selector] = Field(default_factory=dict)
    """For each title, the labels and optional stage of a cell. Its words are shown over the first two attributes."""


class ComparisonsSection(ReportSection):
    """The tables, claims and lexicons that a sweep file configures."""

    config: ComparisonsConfig
    title = "Tables and claims"
    about = "sweep"
    position = 10

    def validate_sweep(self, sweep: SweepPreview) -> None:
        """Raise `ConfigError` if a selector matches nothing in ``sweep``, or is ambiguous."""
        for table in self.config.tables:
            _validate_table(sweep, table)
        for claim in self.config.claims:
            validate_claim(sweep, claim)
        for title, selector in self.config.lexicons.items():
            with add_error_context("lexicons", f"'{title}'"):
                validate_cell_selector(sweep, merge_selectors(sweep.labels, selector))

    def html(self, run: Sweep) -> str:
        """Return the configured tables, or "" if there are none."""
        self.tables = list(self._make_tables(run))
        footnotes = ["Means ± standard deviations over seeds."] if self.config.tables else []
        if self.config.claims:
            footnotes.append(claim_tables.FOOTNOTE)
        return render_template("tables.html", tables=self.tables, footnote=" ".join(footnotes)) if self.tables else ""

    def write_sweep_tables(self, sweep: Sweep) -> None:
        """Write claims.csv, or remove it if the sweep no longer has claims."""
        path = sweep.path / "claims.csv"
        if self.config.claims:
            claim_tables.write_claims_csv(path, evaluate_claims(sweep, self.config.claims))
        else:
            path.unlink(missing_ok=True)

    def export(self, run: Sweep, folder: Path, format: str) -> None:
        """Save the tables of the last call to `html` as comparisons.md for "md", or each as TITLE.tex for "tex"."""
        if format == "md":
            with atomic(folder / "comparisons.md") as file:
                file.write("\n".join(f"### {title}\n\n{markdown(rows)}" for title, rows in self.tables))
        elif format == "tex":
            for stem, (_, rows) in zip(make_file_stems(title for title, _ in self.tables), self.tables):
                with atomic(folder / f"{stem}.tex") as file:
                    file.write(format_latex_table(rows))

    def _make_tables(self, sweep: Sweep) -> Iterator[tuple[str, TextTable]]:
        for table in self.config.tables:
            yield table.title, _make_comparison_table(sweep, table)
        if self.config.claims:
            yield "Claims", claim_tables.make_claim_table(evaluate_claims(sweep, self.config.claims))
        for title, selector in self.config.lexicons.items():
            if run := find_first_run(sweep, merge_selectors(sweep.labels, selector)):
                yield title, _make_lexicon_table(run, selector.get("stage"))


def _validate_table(sweep: SweepPreview, table: Comparison) -> None:
    settings = (cell["labels"] for cell in sweep.cells if not cell["omitted"])
    evaluated_splits = list(dict.fromkeys(split for labels in settings for *_, split in sweep.list_evaluations(labels)))
    used_splits: set[str] = set()
    for row in table.rows:
        for selectors in table.list_lines(row, sweep.labels, evaluated_splits).values():
            for column, selector in zip(table.columns, selectors):
                with add_error_context("tables", f"'{table.title}', row '{row}', column '{column}'"):
                    validate_selector(sweep, selector)
                used_splits.update(to_labels(selector["split"]))
    if unused_splits := [split for split in table.splits or () if split not in used_splits]:
        raise ConfigError(
            f"'{table.title}': splits contains '{unused_splits[0]}', but where, rows or columns select another split "
            "for every entry. Remove splits, or remove the key split from those selectors.",
            "tables",
        )


def _make_comparison_table(sweep: Sweep, table: Comparison) -> TextTable:
    evaluated_splits = list(sweep.results.split.unique())
    rows = [["", "", *table.columns]]
    for row_index, row_name in enumerate(table.rows):
        published = table.published[row_index] if table.published else []
        lines = [["published", *(f"{value:g}" for value in published)]] if published else []
        for split, selectors in table.list_lines(row_name, sweep.labels, evaluated_splits).items():
            entries = (_format_mean(sweep, selector, split) for selector in selectors)
            lines.append([f"ours, {split}" if split else "ours", *entries])
        rows += [["" if line_index else row_name, *line] for line_index, line in enumerate(lines)]
    return rows


def _format_split(selector: Selector) -> str:
    return " and ".join(to_labels(selector["split"]))


def _format_mean(sweep: Sweep, selector: Selector, line_split: str) -> str:
    """Format a table entry. It states the seed count if seeds are missing, and its split if not ``line_split``."""
    try:
        values = select_seed_values(sweep, selector)
    except UserError as error:  # Earlier releases stored selectors without validating them.
        return f"ambiguous: {error}"
    if not len(values):
        return "missing"
    digits = 3 if values.max() <= 1 else 2
    if all(map(is_count, to_labels(selector.get("metric", "accuracy")))):
        digits = 0 if values.nunique() == 1 and values.iloc[0].is_integer() else 2
    text = f"{values.mean():.{digits}f}"
    if len(values) > 1:
        text += f" ± {values.std():.{digits}f}"
    if len(values) != len({cell["seed"] for cell in select_cells(sweep, selector)}):
        text += f" (n = {len(values)})"
    if line_split not in ("", _format_split(selector)):
        text += f" ({_format_split(selector)})"
    return text


def _make_lexicon_table(run: Run, stage: str | None) -> TextTable:
    """Tabulate the speaker's words over the first two attributes. The others are fixed as in the first meaning."""
    attributes, meanings = run.game.attributes, run.game.splits["all"]
    assert meanings is not None
    labels = [[values[index] for values, index in zip(attributes.values(), row)] for row in meanings.tolist()]
    lexicon = pd.DataFrame(labels, columns=list(attributes)).assign(message=run.agent("speaker", stage).speak(meanings))
    column_attribute, row_attribute, *fixed_attributes = lexicon.columns[:-1]
    has_fixed_values = (lexicon[fixed_attributes] == lexicon[fixed_attributes].iloc[0]).all(axis=1)
    grid = lexicon[has_fixed_values].pivot(index=row_attribute, columns=column_attribute).message
    header = ["", *(f"{column_attribute} = {value}" for value in grid)]
    rows = [[f"{row_attribute} = {value}", *row.fillna("").str.replace(" ", "")] for value, row in grid.iterrows()]
    return [header, *rows]
