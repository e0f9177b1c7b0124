"""Converts one table cell to text, or parses the list that Python, NumPy, torch or R printed into it."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from emergent.base.errors import DataError
from emergent.interfaces.records.language import Scale

PRINTED_LIST = re.compile(
    r"""\[(.*)\]
      | c?\((.*)\)
      | (?:[\w.]*[Tt]ensor|[\w.]*[Aa]rray|list) \(\[(.*)\] (?:,\s*(?:device|dtype|grad_fn|requires_grad)=.*)? \)""",
    re.DOTALL | re.VERBOSE,
)
LIST_ITEM = re.compile(r"""[\w.]+\([^()]*\)|'[^']*'(?![^\s,;])|"[^"]*"(?![^\s,;])|[^\s,;]+""")
PRINTED_SCALAR = re.compile(r"(?:tensor|array|(?:np|numpy)\.\w+)\(([^,()\[\]]*)(?:,.*)?\)")
MISSING_VALUE_MARKERS = {"<NA>", "#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"}
"""What pandas and spreadsheets write for a missing value or a failed formula."""
MISSING_NUMBER_MARKERS = MISSING_VALUE_MARKERS | {"nan", "NaN", "NAN", "NA", "N/A", "n/a", "null", "NULL"}
"""The markers of a missing value in a numeric column. In a text column, the additional ones may be real values."""


class CategoricalCells(list[Any]):
    """The cells of a column whose source also specifies its scale, as a pandas Categorical does.

    Args:
        cells: One value per row.
        scale: The scale of the column.
        order: For an ordered scale, all categories in order, including those that no row has.
    """

    def __init__(self, cells: Iterable[Any], scale: Scale, order: Sequence[Any] = ()) -> None:
        super().__init__(cells)
        self.scale, self.order = scale, order


def is_missing(cell: Any) -> bool:
    """Return whether ``cell`` is ``None`` or NaN."""
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def to_text(value: Any) -> str:
    """Return a scalar as text. A missing or infinite value is empty, and an integer-valued float has no decimals.

    Raises:
        DataError: ``value`` is a list, a tuple, a dict or a non-scalar array.
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        raise DataError(f"expected a single symbol or value, got {value!r:.40}; use numbers or names, not one-hots")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def parse_printed_list(text: str) -> list[str] | None:
    """Return the items of text such as ``[1, 2]``, ``(1, 2)`` or ``tensor([1, 2])``, or ``None`` for other text.

    The items may still need `unwrap_item`.

    Raises:
        DataError: The list is nested, or was abbreviated with an ellipsis.
    """
    if not (match := PRINTED_LIST.fullmatch(text)):
        return None
    content = match[match.lastindex or 0]
    if "..." in content and re.search(r"\d,?\s+\.\.\.", content):
        raise DataError(f"the list {text!r:.40} was abbreviated with ... when printed; save it with .tolist()")
    if re.match(r"\s*\w*\(?\[\s*[-\d\[]", content):
        raise DataError(f"expected a flat list, got the nested list {text!r:.40}; use numbers or names, not one-hots")
    if "(" in content or "'" in content or '"' in content:
        return LIST_ITEM.findall(content)
    return content.replace(",", " ").replace(";", " ").split()


def unwrap_item(item: str) -> str:
    """Strip a scalar's constructor and quotes: ``np.int64(1)`` and ``tensor(1)`` become 1, and ``'a'`` becomes a."""
    if match := PRINTED_SCALAR.fullmatch(item):
        item = match[1]
    is_quoted = len(item) > 1 and item[0] == item[-1] and item[0] in "'\""
    return item[1:-1] if is_quoted else item
