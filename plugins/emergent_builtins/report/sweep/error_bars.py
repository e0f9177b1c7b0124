"""The geometry and the caption of error bars over seeds, for a sweep's plots."""

from collections.abc import Iterable
from typing import Any

import pandas as pd


def describe_intervals(seed_counts: Iterable[int]) -> str:
    """Return the caption of a plot whose points are means over ``seed_counts`` seeds each."""
    counts = sorted(set(seed_counts) - {0})
    if not counts:
        return "No finished run has these results."
    if counts == [1]:
        return "One seed, so there is no confidence interval."
    count_range = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    return f"Mean and 95% interval (Student's t) over {count_range} seeds."


def compute_dodge_offset(index: Any, count: Any) -> Any:
    """Return the offset from their shared tick of point ``index`` of ``count``. Both may be scalars or series."""
    return 0.7 * ((index + 0.5) / count - 0.5)


def compute_half_widths(points: pd.DataFrame) -> pd.Series:
    """Return half the width of each confidence interval in the output of `over_seeds`, or 0 if it has none."""
    return (points.high - points["mean"]).fillna(0)
