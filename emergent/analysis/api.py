"""`analyze`: computes the language metrics for a file, a run directory, a DataFrame or arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from emergent.base import registry
from emergent.base.atomic_io import write_csv
from emergent.base.config import AnyDict
from emergent.base.defaults import DEFAULTS, METRIC_HINTS
from emergent.base.errors import ConfigError, PluginError, UnknownNameError, UnusedKeyError, UserError
from emergent.base.plugin import create
from emergent.interfaces.metric import Metric
from emergent.interfaces.records.language import Language
from emergent.interfaces.records.metric_values import Matrix, Undefined, Value, add_values, combine_speaker_values
from emergent.readers.languages.reader import LanguageReader, Names, to_name_list
from emergent.readers.languages.run_directories import list_speakers, read_metric_settings
from emergent.readers.languages.tokenization import Symbols
from emergent.readers.table_format import TableFormat

Metrics = str | Sequence[str] | Mapping[str, AnyDict] | None
"""Metric names, as a list or as one comma-separated string; or the settings of each metric, by name."""


@dataclass(frozen=True)
class Analysis:
    """The languages that were analyzed, and their metrics.

    It is the subject of each `ReportSection` whose ``about`` is "language".
    """

    name: str
    """The title of the report: the input's file name, if it has one."""
    by: str | None
    """The comma-separated columns that group the rows. If it is ``None``, there is one group, named ""."""
    languages: dict[str, Language]
    """The language of each group, by group name."""
    values: dict[str, dict[str, Value]]
    """The metric values, by group name and then by metric name."""

    def summary(self) -> str:
        """Return one line that gives the numbers of messages and groups, and the attributes of the meanings."""
        languages = self.languages.values()
        message_count = sum(len(language.messages) for language in languages)
        group_text = f" in {len(languages)} groups by {self.by}" if self.by else ""
        first_language = next(iter(languages))
        names = list(first_language.attributes)
        meaning_text = ", ".join(names) if len(names) <= 12 else f"{names[0]} to {names[-1]} ({len(names)} attributes)"
        if first_language.features is not None:
            feature_text = f"{first_language.features.shape[1]:,} features"
            meaning_text = f"{feature_text}, and {meaning_text}" if meaning_text else feature_text
        frequency_text = "" if first_language.frequencies is None else "; with frequencies"
        return f"{message_count:,} messages{group_text}; meaning: {meaning_text or 'none'}{frequency_text}"

    def write_morphemes(self, out: str | Path) -> int:
        """Write the morphemes of each language to the CSV file ``out``, and return their number.

        The columns are those of `Dictionary.write_csv`, followed by ``group`` if the rows are grouped.

        Raises:
            DataError: The languages have no meanings.
        """
        from emergent.analysis.morphemes.induction import induce_morphemes  # Imported lazily, since SciPy is slow.

        rows = [
            (*row, group) if self.by else row
            for group, language in self.languages.items()
            for row in induce_morphemes(language).format_rows()
        ]
        header = ["form", "meaning", "weight", "position", *(["group"] if self.by else [])]
        write_csv(Path(out).expanduser(), header, rows)
        return len(rows)

    def report(self, out: str | Path) -> Path:
        """Write an HTML report to the file ``out``, and return its path."""
        from emergent.reporting.page import write_page  # Imported lazily, since it is slow to import.

        return write_page(self, "language", Path(out), self.name, self.summary())


def analyze(
    messages: Any,
    meanings: Any = None,
    *,
    metrics: Metrics = None,
    symbols: Symbols = None,
    eos: object = None,
    message: Names = None,
    meaning: Names = None,
    by: Names = None,
    header: bool = True,
    delimiter: str | None = None,
    decimal: str | None = None,
    records: str | None = None,
    blank: str | None = None,
    report: str | Path | None = None,
    morphemes: str | Path | None = None,
) -> dict[str, Any]:
    """Compute language metrics for a set of messages and their meanings.

    Args:
        messages: A file, a run directory, a DataFrame, or a sequence or an array with one message per row.
        meanings: One meaning per message, if ``messages`` is a sequence or an array.
        metrics: Metric names, or a dict of each metric's settings by name. The default is a run's default metrics.
        symbols: How text is tokenized: "spaces", "characters", or a separator such as "-". By default it is inferred.
        eos: The end-of-sequence symbol. Each message is truncated before its first occurrence.
        message: The message column, or one column per position. The default is the column "message".
        meaning: The meaning columns, or "none". By default, they are inferred from the remaining columns.
        by: The columns that group the rows. Each group is analyzed as a separate language.
        header: Whether a delimited file has a header line. If false, columns are selected by number, from 1.
        delimiter: The character between the cells of a delimited file, "tab" or "space". By default it is detected.
        decimal: The decimal separator, "." or ",". By default it is detected.
        records: The key of a JSON file that contains the rows. Dots separate nested keys.
        blank: The value of an empty cell of an attribute.
        report: The path of an HTML report to write.
        morphemes: The path of a CSV file to write the language's morphemes to.

    Returns:
        The values by metric name. Each is a number, a `Matrix`, or `Undefined` with a reason. With ``by``, the result
        maps each group name to such a dict.

    Raises:
        DataError: The input is malformed or ambiguous.
        UnknownNameError: A column or a metric does not exist.
        ConfigError: An argument or a metric's setting is invalid, or has no effect.
        PluginError: A metric returns a value of an unsupported type.
    """
    table_format = TableFormat(delimiter, decimal, records, blank)
    reader = LanguageReader(message, meaning, by, header, symbols, eos, table_format=table_format)
    validate_morphemes_path(morphemes, messages)
    analysis = run_analysis(reader, messages, meanings, metrics)
    if morphemes is not None:
        analysis.write_morphemes(morphemes)
    if report:
        analysis.report(report)
    return analysis.values[""] if analysis.by is None else analysis.values


def validate_morphemes_path(out: str | Path | None, messages: Any) -> None:
    """Raise `ConfigError` if ``out`` is a directory, or the file that the language ``messages`` is read from."""
    if out is None:
        return
    input_path = Path(messages).expanduser().resolve() if isinstance(messages, str | Path) else None
    path = Path(out).expanduser().resolve()
    if path.is_dir() or (input_path and path in (input_path, input_path / "lexicon.csv")):
        raise ConfigError(f"morphemes must be a file other than the input, got '{out}'; name a new file", "morphemes")


def run_analysis(reader: LanguageReader, messages: Any, meanings: Any, metrics: Metrics) -> Analysis:
    """Read the languages with ``reader``, and compute ``metrics`` for each. The arguments are those of `analyze`.

    For a run directory, the run's metric settings are the defaults, and each speaker of a population is analyzed.
    """
    path = Path(messages).expanduser() if isinstance(messages, str | Path) else None
    requested = DEFAULTS["metrics"] if metrics is None else metrics
    if not isinstance(requested, Mapping):
        names = requested.split(",") if isinstance(requested, str) else requested
        requested = {name: {} for name in names}
    run_settings = read_metric_settings(path) if path else {}
    plugins = {name: _create_metric(name, settings, run_settings.get(name, {})) for name, settings in requested.items()}

    languages = reader.read_languages(messages, meanings)
    title = path.resolve().name if path else "A language"
    speakers = list_speakers(path) if path else []
    if len(speakers) > 1:
        by_speaker = {name: reader.read_languages(path, lexicon_file=f"lexicons/{name}.csv") for name in speakers}
        values = {}
        for group in languages:
            speaker_values = {name: _compute_metrics(plugins, by_speaker[name][group]) for name in speakers}
            values[group] = combine_speaker_values(speaker_values)
        title += f", with the lexicon of {speakers[0]}"
    else:
        values = {group: _compute_metrics(plugins, language) for group, language in languages.items()}
    by = ", ".join(to_name_list(reader.by)) or None
    return Analysis(title, by, languages, values)


def _create_metric(name: str, settings: AnyDict, run_settings: AnyDict) -> Metric:
    """Create the metric ``name``. ``settings`` override ``run_settings``, and each of them must have an effect."""
    if name in METRIC_HINTS and "type" not in settings and name not in registry.list_names("metric"):
        raise UnknownNameError(f"'{name}' is not a metric plugin; compute it with {METRIC_HINTS[name]}", name)
    try:
        metric = create("metric", settings if "type" in settings else {"type": name, **run_settings, **settings})
    except UserError as error:
        key = f"{name}.{error.key}" if error.key else name
        raise error.with_message(f"{key}: {error}", key) from None
    for setting in settings:
        if setting in metric.ignored:
            key = f"{name}.{setting}"
            raise UnusedKeyError(f"{key} has no effect: {metric.ignored[setting]}; remove it", key)
    return metric


def _compute_metrics(metrics: Mapping[str, Metric], language: Language) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, metric in metrics.items():
        try:
            result = metric.of_language(language.copy())
        except UserError as error:
            if not error.key:
                raise
            key = f"{name}.{error.key}"
            raise error.with_message(f"metric '{name}': {error}", key) from None
        if not isinstance(result, Mapping):
            raise PluginError(f"metric '{name}' returned {result!r:.40}; return a dict of values by name")
        if not result:
            raise ConfigError(
                f"metric '{name}' requires agents, not only a language; use it in a run, or with emergent eval", name
            )
        add_values(values, {key: _normalize_value(name, key, value) for key, value in result.items()})
    return values


def _normalize_value(metric_name: str, value_name: str, value: Any) -> Value:
    """Convert ``value`` to finite built-in numbers, so that it can be serialized as JSON."""
    if isinstance(value, Undefined):
        return value
    if isinstance(value, Matrix):
        rows = np.array(value.values, float).tolist()
        cells = [[cell if math.isfinite(cell) else None for cell in row] for row in rows]
        return replace(value, rows=list(map(str, value.rows)), columns=list(map(str, value.columns)), values=cells)
    scalar = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(scalar, int | float):
        raise PluginError(
            f"metric '{metric_name}' returned {value!r:.40} for '{value_name}'; return a number, a Matrix or Undefined"
        )
    return scalar if math.isfinite(scalar) else Undefined(f"metric '{metric_name}' returned {scalar}")
