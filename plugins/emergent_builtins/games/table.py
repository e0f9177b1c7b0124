"""A game over the user's meanings: data.meanings is a CSV file with one row per object and one column per attribute.

Values are words or numbers. Optional columns give each object's training frequency and its split.
"""

from pathlib import Path
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from emergent import Columns, ConfigError, DataError, DataLeakError, TableFormat, UserError, digest, read_objects
from emergent_builtins.games.sampling import grid
from emergent_builtins.games.world import World, WorldConfig

STANDARD_SPLITS = ("train", "validation", "test")


class TableGameConfig(WorldConfig):
    """The settings of `TableGame`."""

    columns: list[str] = Field(default_factory=list)
    """The columns that are attributes. The default is all but the ignored, frequency and split columns."""
    ignore: list[str] = Field(default_factory=list)
    """The columns that are not attributes, such as each object's name or index."""
    frequency: str = "frequency"
    """The name of the optional column of training frequencies. Accuracy weights all objects equally."""
    split_column: str = "split"
    """The name of the optional column that gives each object's split: train, validation, test or any other name."""
    header: bool | None = None
    """Whether the table has a header. Without one, columns are numbered from 1. If unset, it is detected, and an
    ambiguous first line is an error."""
    as_written: bool = False
    """Disable inference: the first complete line is the header, only its named columns are read, and cells are text in
    alphabetical order, so that 1 differs from 1.0."""
    delimiter: str | None = None
    """The character between cells, "tab" or "space". If unset, it is detected."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator. If unset, it is detected, and an ambiguous number is an error."""
    records: str | None = None
    """The key of a JSON file that contains the rows. Dots separate nested keys."""
    blank: str | None = None
    """The value of an attribute's empty cells, such as "absent". If unset, only a column of 1s may have any."""
    thousands: bool = True
    """Read numbers such as 1,200.5. If false, they are text, and 25,215 beside 12,40 is a decimal fraction."""


class TableGame(World):
    """A game over the distinct rows of a table, which training samples in proportion to their frequencies."""

    config: TableGameConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Read the table, merge equal rows, and set the splits and the sampling distribution."""
        config = self.config
        if not (path := self.setup.data("meanings")):
            raise ConfigError("data.meanings is not set; set it to a CSV file with one row per object")
        if config.columns:
            self.ignored["ignore"] = "columns already lists the attributes"
        if config.as_written:
            self.ignored["header"] = "as_written takes the first complete line as the header"
        try:
            rows, row_frequencies, row_splits = self._parse_table(self.read_columns(path))
        except UserError as error:
            hint = ", or set game.header to true or false" if error.key == "header" else ""
            raise error.with_message(f"{path}: {error}{hint}") from None

        meanings, meaning_indices = rows.unique(dim=0, return_inverse=True)
        frequencies = torch.zeros(len(meanings), dtype=torch.float64)
        frequencies.index_add_(0, meaning_indices, row_frequencies.double())
        content = [list(self.attributes.values()), meanings.tolist(), frequencies.tolist()]
        self.divide(meanings)
        if row_splits:
            self._split_by_column(rows, row_splits)
            content.append({split: self.get_meanings(split).tolist() for split in self.splits})
        self.provenance["meanings"] = f"{len(meanings)} objects (checksum {digest(*content)[:12]})"

        self.sorted_keys, order = grid.compute_keys(meanings.to(self.device)).sort()
        self.frequencies = frequencies.to(self.device)[order]
        training_frequencies = self._get_frequencies(self.get_meanings("train"))
        if not training_frequencies.any():
            raise DataError(f"{path}: every training object has frequency 0; give at least one a positive frequency")
        self.training_cdf = (training_frequencies.cumsum(0) / training_frequencies.sum())[:-1]
        self.check_distractors()

    def read_columns(self, path: Path) -> Columns:
        """Read the table in ``path`` with this game's settings."""
        config = self.config
        table_format = TableFormat(config.delimiter, config.decimal, config.records, config.blank, config.thousands)
        return read_objects(path, None if config.as_written else config.header, config.as_written, table_format)

    def _parse_table(self, table: Columns) -> tuple[Tensor, Tensor, list[str]]:
        """Set the attributes. Return each row's meaning, its frequency and, if there is a split column, its split."""
        frequency_column = self._find_optional_column(table, "frequency")
        split_column = self._find_optional_column(table, "split_column")
        names = self._find_attribute_columns(table, [name for name in (frequency_column, split_column) if name])
        if not names or len(table.cells[names[0]]) < 2:
            raise DataError("the table needs a header, an attribute column and at least 2 distinct objects; add them")
        self.attributes, value_indices = table.attributes(names, self.config.as_written)
        rows = torch.from_numpy(value_indices)
        if self.config.as_written:
            rows = self._sort_values_alphabetically(rows)
        if (rows == rows[0]).all():
            raise DataError("the table needs at least 2 distinct objects, got 1; add a row with other values")
        grid.validate_value_count(sum(map(len, self.attributes.values())))
        self.has_frequencies = frequency_column is not None
        frequencies = torch.ones(len(rows))
        if frequency_column:
            frequencies = torch.from_numpy(table.frequencies(frequency_column)).float()
        return rows, frequencies, self._parse_split_column(table, split_column, rows) if split_column else []

    def _find_optional_column(self, table: Columns, key: str) -> str | None:
        """Return the column that the setting ``key`` names. Only its default may be absent, ignored or an attribute."""
        name = getattr(self.config, key)
        if name != TableGameConfig.model_fields[key].default:
            return table.find(name) if name else None
        ignored = [] if self.config.as_written else self.config.ignore
        has_other_use = name in map(str.casefold, self.config.columns + ignored)
        return table.find(name) if name in table and not has_other_use else None

    def _find_attribute_columns(self, table: Columns, excluded: list[str]) -> list[str]:
        config = self.config
        names = list(map(table.find, config.columns)) or table.others(config.ignore + excluded)
        if "message" in map(str.casefold, names):
            raise DataError(
                "the column name 'message' is reserved for the lexicon; rename it, or add it to game.ignore", "ignore"
            )
        if not config.columns and not config.as_written and (identifiers := table.labels_of_rows(names)):
            raise DataError(
                f"column '{identifiers[0]}' appears to be a row index or a row name; "
                "add it to game.ignore, or list the attributes in game.columns",
                "ignore",
            )
        return names

    def _sort_values_alphabetically(self, rows: Tensor) -> Tensor:
        """Sort each attribute's value names, and return ``rows`` with the new value indices."""
        columns = []
        for (name, values), column in zip(self.attributes.items(), rows.T):
            self.attributes[name] = sorted(values)
            new_indices = {value: index for index, value in enumerate(self.attributes[name])}
            columns.append(torch.tensor([new_indices[value] for value in values])[column])
        return torch.stack(columns, 1)

    def _parse_split_column(self, table: Columns, column: str, rows: Tensor) -> list[str]:
        """Return the split of each row, after validating that no object is in two splits."""
        values, value_indices = Columns({column: [str(cell or "").casefold() for cell in table.cells[column]]}).values(
            column
        )
        row_splits = [values[index] for index in value_indices]
        if "train" not in row_splits:
            raise DataError(
                f"no row has the value train in column '{column}'; "
                'mark the training rows, or set split_column = "" if the column is an attribute',
                "split_column",
            )
        first_rows: dict[tuple[int, ...], int] = {}
        for index, (meaning, split) in enumerate(zip(rows.tolist(), row_splits)):
            if split == "all":
                raise DataError(f"row {index + 1} has the reserved split name 'all' in column '{column}'; rename it")
            first_index = first_rows.setdefault(tuple(meaning), index)
            if row_splits[first_index] != split:
                raise DataLeakError(
                    f"rows {first_index + 1} and {index + 1} are the same object, in both "
                    f"'{row_splits[first_index]}' and '{split}'; keep it in one split"
                )
        return row_splits

    def _split_by_column(self, rows: Tensor, row_splits: list[str]) -> None:
        for key in ("split", "validation", "test", "split_seed"):
            self.ignored[key] = f"the table's column '{self.config.split_column}' determines the splits"
        split_rows: dict[str, list[int]] = {split: [] for split in STANDARD_SPLITS}
        for index, split in enumerate(row_splits):
            split_rows.setdefault(split, []).append(index)
        splits = {name: rows[indices].unique(dim=0).to(self.device) for name, indices in split_rows.items() if indices}
        self.splits = {**splits, "all": self.splits["all"]}

    def _get_frequencies(self, meanings: Tensor) -> Tensor:
        """Return the frequency of each meaning, which is 0 for one that is not in the table."""
        keys = grid.compute_keys(meanings.to(self.sorted_keys.device))
        indices = torch.searchsorted(self.sorted_keys, keys).clamp(max=len(self.sorted_keys) - 1)
        return self.frequencies[indices] * (self.sorted_keys[indices] == keys)

    def frequency_of(self, meanings: Tensor) -> Tensor | None:
        """Return each meaning's frequency summed over equal rows, shape (count,), or None without such a column."""
        return self._get_frequencies(meanings).to(meanings.device) if self.has_frequencies else None

    def sample(self, split: str, count: int) -> Tensor:
        """Sample meanings, shape (count, attributes): by frequency from ``train``, and otherwise uniformly."""
        if split != "train":
            return super().sample(split, count)
        return self.get_meanings(split)[torch.bucketize(self.rand(count).double(), self.training_cdf, right=True)]
