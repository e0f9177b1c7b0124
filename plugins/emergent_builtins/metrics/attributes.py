"""Numeric encodings of an attribute's values: as the numbers that they spell, as ranks, or as one-hot vectors."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emergent import ConfigError, Language, Undefined

NUMBERED_NAME = re.compile(r"(\D*)(\d+)(\D*)")
ABSENT = "absent"
"""The value that the readers give to an all-zero one-hot vector."""


@dataclass(frozen=True)
class Attribute:
    """One attribute of the meanings of a language."""

    name: str
    values: Sequence[str]
    """The names of the attribute's values."""
    indices: np.ndarray
    """Each row's index into ``values``, shape (rows,)."""
    scale: str | None
    """The attribute's entry in ``Language.scales``, if it has one."""

    @staticmethod
    def list_from_language(language: Language) -> list[Attribute]:
        """Return all attributes. If ``language`` names none, they are named from "1", and values by their indices."""
        assert language.meanings is not None
        columns = language.meanings.T
        values_by_name = language.attributes or {
            str(index): list(map(str, range(column.max() + 1))) for index, column in enumerate(columns, 1)
        }
        return [
            Attribute(name, values, indices, language.scales.get(name))
            for (name, values), indices in zip(values_by_name.items(), columns)
        ]

    def parse_numbers(self) -> np.ndarray | None:
        """Return the values as floats, shape (values,), or ``None`` if any is not a finite number.

        The result is also ``None`` for a one-hot attribute, whose values are indices and not quantities.
        """
        try:
            numbers = np.array(list(map(float, self.values)))
        except ValueError:
            return None
        return numbers if np.isfinite(numbers).all() and self.scale != "one-hot" else None

    def is_continuous(self) -> bool:
        """Return whether there are over two values, all numbers and not all integers.

        With only two values, all distances are equivalent.
        """
        numbers = self.parse_numbers()
        return numbers is not None and len(numbers) > 2 and bool((numbers % 1).any())

    def to_one_hot(self) -> np.ndarray:
        """Return each row's value as a boolean one-hot vector, shape (rows, values). `ABSENT` has no column."""
        return self.indices[:, None] == np.flatnonzero([value != ABSENT for value in self.values])

    def rank_values(self, order: Sequence[str]) -> np.ndarray:
        """Return the index of each value in ``order`` as a float, shape (values,).

        Raises:
            ConfigError: ``order`` repeats a value, or lacks one.
        """
        rank_by_value = {value: rank for rank, value in enumerate(order)}
        if len(rank_by_value) < len(order):
            [(duplicate, _)] = Counter(order).most_common(1)
            raise ConfigError(f"order.{self.name} repeats the value '{duplicate}'; list each value once", "order")
        if missing := [value for value in self.values if value not in rank_by_value]:
            raise ConfigError(f"order.{self.name} lacks the value '{missing[0]}'; list every value", "order")
        return np.array([rank_by_value[value] for value in self.values], np.float64)

    def infer_order(self, is_circular: bool) -> Sequence[str] | Undefined:
        """Return the values in their natural order, or `Undefined` if it is unknown.

        Alphabetical order is no evidence, since the readers sort the names in every table that way.
        """
        values = list(self.values)
        are_all_orders_equivalent = len(values) <= (3 if is_circular else 2)
        if self.scale == "ordered" or are_all_orders_equivalent:
            return values
        name_parts = [match.groups() for value in values if (match := NUMBERED_NAME.fullmatch(value))]
        if len(name_parts) == len(values) and len({(prefix, suffix) for prefix, _, suffix in name_parts}) == 1:
            numbers = [int(digits) for _, digits, _ in name_parts]
            return [value for _, value in sorted(zip(numbers, values))]
        if values != sorted(values):  # A game defined this order.
            return values
        return Undefined(f"the order of the values of '{self.name}' is unknown; {self._format_order_hint()}")

    def explain_non_numeric(self) -> Undefined:
        """Return the result of a numeric distance for this attribute, for which `parse_numbers` gives ``None``."""
        if self.scale == "one-hot":
            problem = f"'{self.name}' is one-hot; set ranks = true if its indices are ordered"
        else:
            example = next(value for value in self.values if not _is_finite(value))
            problem = f"'{self.name}' has the value '{example}'; {self._format_order_hint()}"
        return Undefined(f"it requires numbers, but {problem}, or set a meaning_distance per attribute")

    def _format_order_hint(self) -> str:
        examples = ", ".join(self.values[:8])
        if len(self.values) > 8:
            examples += ", ..."
        return f"list its values ({examples}) in order with the setting order.{self.name}=FIRST,SECOND,..."


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
