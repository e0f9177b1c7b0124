"""Selects the message, meaning, frequency and group columns of a source, and builds one language per group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from emergent.base.errors import ConfigError, DataError, UserError
from emergent.interfaces.records.language import Language
from emergent.readers.languages.groups import group_rows, replace_vocabulary, select_rows
from emergent.readers.languages.messages import join_position_columns, read_messages
from emergent.readers.languages.run_directories import add_run_metadata, validate_lexicon_size
from emergent.readers.languages.sources import Source, create_memory_source, load_file_source
from emergent.readers.languages.tokenization import Symbols
from emergent.readers.numbers import are_numbers, reject_text_among_fractions
from emergent.readers.table_format import TableFormat
from emergent.readers.tables.cells import to_text
from emergent.readers.tables.columns import Columns, add_column_context
from emergent.readers.tables.headers import SAMPLE_LINE_COUNT, find_table_start
from emergent.readers.tables.id_columns import ID_COLUMN_NAME
from emergent.readers.tables.vectors import ABSENT, split_words
from emergent.readers.text import add_file_context, read_text

Names = str | Sequence[str] | None
"""Column names, as a list or as one comma-separated string."""
COMMENT_COLUMN_PREFIX = "note:"
"""A column whose name has this prefix is not an attribute, unless it is selected explicitly."""
NO_MEANING = "none"
"""The value of ``meaning`` that selects no column, unless a column has this name."""


@dataclass(frozen=True)
class LanguageReader:
    """Reads a table as one or more languages. The fields are the arguments of `analyze` and `read_language`."""

    message: Names = None
    meaning: Names = None
    by: Names = None
    header: bool = True
    symbols: Symbols = None
    eos: object = None
    as_written: bool = False
    table_format: TableFormat = field(default_factory=TableFormat)

    def read_languages(
        self, messages: Any, meanings: Any = None, lexicon_file: str = "lexicon.csv"
    ) -> dict[str, Language]:
        """Return the language of each group, by group name. Without ``by`` there is one group, named "".

        Args:
            messages: As in `analyze`.
            meanings: As in `analyze`.
            lexicon_file: The file to read if ``messages`` is a run directory, relative to that directory.
        """
        if not isinstance(messages, str | Path):
            if not self.header:
                raise ConfigError("header=False applies only to files, not to data in memory; omit it", "header")
            self.table_format.reject_options("data in memory", "delimiter", "records")
            return self._build_languages(create_memory_source(messages, meanings))
        if meanings is not None:
            raise ConfigError(
                f"`meanings` cannot be combined with the file {messages}; select its columns with meaning=[...]",
                "meanings",
            )
        path = Path(messages).expanduser()
        validate_lexicon_size(path, lexicon_file)
        with add_file_context(path):
            if (path / "lexicon.csv").is_file():
                self.table_format.reject_options("a run directory", "delimiter", "decimal", "records", "blank")
                lexicon = load_file_source(path / lexicon_file, "message", self.header, True, self.table_format)
                reader = replace(self, symbols=self.symbols or "spaces", as_written=True)
                return reader._build_languages(add_run_metadata(path, lexicon))
            first_name, *_ = to_name_list(self.message) or ["message"]
            source = load_file_source(path, first_name.split(",")[0], self.header, self.as_written, self.table_format)
            self._reject_ambiguous_delimiter(path, source)
            return self._build_languages(source)

    def _reject_ambiguous_delimiter(self, path: Path, source: Source) -> None:
        """Reject a headerless file of messages alone, if its detected delimiter may also occur within a message."""
        if self.header or self.table_format.delimiter or not source.is_delimited or len(source.columns.cells) < 2:
            return
        if self.by or to_name_list(self.meaning) != [NO_MEANING] or to_name_list(self.message) not in ([], ["1"]):
            return
        _, delimiter = find_table_start(read_text(path).split("\n", SAMPLE_LINE_COUNT), None)
        if delimiter != "\t":
            name = "space" if delimiter == " " else f"'{delimiter}'"
            raise DataError(
                f"each line could be one message, or {len(source.columns.cells)} columns with the delimiter {name}; "
                f"pass --delimiter tab to read whole lines, or --delimiter {name} --message 1 to read the first column",
                "delimiter",
            )

    def _build_languages(self, source: Source) -> dict[str, Language]:
        columns = Columns(source.columns.cells, self.table_format)
        message_columns = self._find_message_columns(source)
        group_columns = _find_columns(columns, self.by)
        language = self._read_messages(source, message_columns)
        groups = group_rows(columns, group_columns)

        has_no_meaning = to_name_list(self.meaning) == [NO_MEANING] and NO_MEANING not in columns
        meaning_columns = [] if has_no_meaning else _find_columns(columns, self.meaning)
        if overlap := [name for name in message_columns if name in meaning_columns]:
            raise ConfigError(
                f"column '{overlap[0]}' contains the messages, so it cannot be part of the meaning; "
                "remove it from --meaning",
                "meaning",
            )
        frequency_column = None if self.as_written else _find_frequency_column(columns, meaning_columns)
        is_meaning_inferred = self.meaning is None and source.meaning is None
        if is_meaning_inferred:
            reserved = [*message_columns, *group_columns]
            if frequency_column:
                reserved.append(frequency_column)
            meaning_columns = self._infer_meaning_columns(columns, reserved, groups)
        elif self.meaning is None:
            meaning_columns = [name for name in source.meaning or () if name not in group_columns]
            language = replace(language, features=source.features)
        if meaning_columns:
            language = self._add_meanings(language, columns, meaning_columns)
        if is_meaning_inferred and not self.as_written:
            _reject_id_columns(_find_text_id_columns(language, meaning_columns, groups), meaning_columns)

        frequencies = columns.frequencies(frequency_column) if frequency_column else source.frequencies
        language = replace(language, frequencies=frequencies)
        return {name: select_rows(language, rows) for name, rows in groups.items()} or {"": language}

    def _add_meanings(self, language: Language, columns: Columns, names: list[str]) -> Language:
        """Return ``language`` with the attributes in the columns ``names``."""
        cells = {name: columns.cells[name] for name in names}
        if not self.as_written:
            cells |= {name: split_words(cells[name]) for name in names if len(names) == 1 or name == "meaning"}
        attributes, meanings, scales = Columns(cells, self.table_format).scaled_attributes(names, self.as_written)
        for name, values in attributes.items():
            if not self.as_written and name not in scales:
                with add_column_context(name):
                    reject_text_among_fractions(values, {"none", ABSENT, (self.table_format.blank or "").casefold()})
        return replace(language, attributes=attributes, meanings=meanings if attributes else None, scales=scales)

    def _find_message_columns(self, source: Source) -> list[str]:
        columns = source.columns
        if self.message is None and not self.header and len(columns.cells) == 1:
            return list(columns.cells)
        try:
            return _find_columns(columns, self.message) or [columns.find("message")]
        except UserError as error:
            raise error.with_message(f"{error}; {self._suggest_message_option(source)}") from None

    def _suggest_message_option(self, source: Source) -> str:
        """Return the options that would locate the message column, which ``source`` does not have."""
        names = list(source.columns.cells)
        if source.is_delimited and len(names) == 1:
            if match := re.search(r"[^\w\"]", names[0]):
                delimiter = "space" if match[0] == " " else "tab" if match[0] == "\t" else f"'{match[0]}'"
                return f"if line 1 has several columns, pass --delimiter {delimiter}; if it is a message, --no-header"
            if self.header:
                return f"if '{names[0]}' is a message, pass --no-header; if it is a column name, --message {names[0]}"
        for name, cells in source.columns.cells.items():
            if any(isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in cells[:1]):
                return f"'{name}' contains nested tables; select one with --records and its path, ending in 0.{name}"
        header_hint = ", and pass --no-header if line 1 is data" if source.is_delimited and self.header else ""
        delimiter_hint = ", or pass --delimiter tab if each line is one message" if not self.header else ""
        return f"select the message column with --message{header_hint}{delimiter_hint}"

    def _read_messages(self, source: Source, names: list[str]) -> Language:
        column_cells = [source.columns.cells[name] for name in names]
        if len(names) > 1 and self.symbols:
            raise ConfigError(
                f"--symbols {self.symbols} has no effect, since each of the {len(names)} columns of --message is one "
                "symbol; omit it",
                "symbols",
            )
        cells = join_position_columns(column_cells) if len(names) > 1 else column_cells[0]
        eos = source.eos if self.eos is None else self.eos
        language = read_messages(cells, self.symbols, eos, self.as_written)
        is_in_vocabulary = source.symbols and set(language.symbols) <= set(source.symbols)
        return replace_vocabulary(language, source.symbols) if is_in_vocabulary else language

    def _infer_meaning_columns(self, columns: Columns, reserved: list[str], groups: dict[str, np.ndarray]) -> list[str]:
        """Return all columns except the ``reserved`` ones, comment columns and a column of split names."""
        names = columns.others(reserved)
        if self.as_written:
            return names
        names = [name for name in names if not name.casefold().startswith(COMMENT_COLUMN_PREFIX)]
        names = [name for name in names if not _is_split_column(name, columns.cells[name])]
        _reject_id_columns(columns.labels_of_rows(names, list(groups.values())), names)
        return names


def read_language(
    path: str | Path,
    symbols: Symbols = None,
    eos: object = None,
    *,
    message: Names = None,
    meaning: Names = None,
    header: bool = True,
    as_written: bool = False,
    delimiter: str | None = None,
    decimal: str | None = None,
    records: str | None = None,
    blank: str | None = None,
) -> Language:
    """Read a language from a file of meanings and messages, or from a run directory.

    Args:
        path: A delimited table, a JSON or JSON Lines file, an EGG file, or a run directory.
        symbols: How text is tokenized: "spaces", "characters", or a separator such as "-". By default it is inferred.
        eos: The end-of-sequence symbol. Each message is truncated before its first occurrence.
        message: The message column, or one column per position. The default is the column "message".
        meaning: The meaning columns, or "none". By default, they are inferred from the remaining columns.
        header: Whether a delimited table has a header line. If false, columns are selected by number, from 1.
        as_written: Read the file like a run's lexicon: each column other than the message is one attribute, and its
            values are compared as plain text.
        delimiter: As in `TableFormat`.
        decimal: As in `TableFormat`.
        records: As in `TableFormat`.
        blank: As in `TableFormat`.

    Raises:
        DataError: The file is malformed or ambiguous.
        UnknownNameError: A selected column does not exist.
        ConfigError: An argument does not apply to this file.
    """
    table_format = TableFormat(delimiter, decimal, records, blank)
    reader = LanguageReader(message, meaning, None, header, symbols, eos, as_written, table_format)
    return reader.read_languages(path)[""]


def to_name_list(names: Names) -> list[str]:
    """Return ``names`` as a list of strings. An integer is the name of a column in a table without a header."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else list(map(str, names))


def _find_columns(columns: Columns, names: Names) -> list[str]:
    """Resolve ``names`` to distinct column names. A name is split at commas, unless a column has exactly that name."""
    requested = []
    for name in to_name_list(names):
        requested += [name] if name in columns else name.split(",")
    return list(dict.fromkeys(map(columns.find, requested)))


def _reject_id_columns(id_columns: Sequence[str], meaning_columns: Sequence[str]) -> None:
    if id_columns:
        suggestion = ",".join(name for name in meaning_columns if name not in id_columns) or "COLUMN,..."
        raise DataError(
            f"column '{id_columns[0]}' seems to be a row identifier, not an attribute; "
            f"select the meaning columns, as in --meaning {suggestion}"
        )


def _find_text_id_columns(language: Language, names: Sequence[str], groups: dict[str, np.ndarray]) -> list[str]:
    """Return the non-numeric columns that alone distinguish all meanings of each group, though other columns vary."""
    if language.meanings is None or sum(len(values) > 1 for values in language.attributes.values()) < 2:
        return []
    group_meanings = [language.meanings[rows] for rows in groups.values()] or [language.meanings]
    max_value_count = max(map(len, language.attributes.values()))
    id_columns = []
    for index, (name, values) in enumerate(language.attributes.items()):
        if name not in names or len(values) < max_value_count or are_numbers(values):
            continue
        value_counts = [len(np.unique(meanings[:, index])) for meanings in group_meanings]
        min_value_count = 3 if ID_COLUMN_NAME.fullmatch(name) else 4  # Fewer values could as well be an attribute's.
        if max(value_counts) < min_value_count:
            continue
        if all(count == len(np.unique(meanings, axis=0)) for count, meanings in zip(value_counts, group_meanings)):
            id_columns.append(name)
    return id_columns


def _find_frequency_column(columns: Columns, meaning_columns: Sequence[str]) -> str | None:
    """Return the column "frequency", unless it is part of the meaning or contains only words such as high and low."""
    if "frequency" not in columns:
        return None
    name = columns.find("frequency")
    if name in meaning_columns or all(isinstance(cell, str) and cell.isalpha() for cell in columns.cells[name]):
        return None
    return name


def _is_split_column(name: str, cells: Sequence[Any]) -> bool:
    return name.casefold() == "split" and any(to_text(cell).casefold() in ("train", "test") for cell in cells)
