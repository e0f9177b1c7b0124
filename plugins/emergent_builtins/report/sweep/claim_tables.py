"""Formats the results of claims: as text for the report and its exports, and at full precision for claims.csv."""

import math
from collections.abc import Sequence
from pathlib import Path

from emergent import write_csv
from emergent_builtins.report.sweep.claims import ClaimResult
from emergent_builtins.report.sweep.hypothesis_tests import ALPHA, MAX_SEED_COUNT, TARGET_POWER

TABLE_COLUMNS = ["claim", "seeds", "difference", "95% interval", "Cohen's d", "p", "Holm's p", "verdict"]
CSV_COLUMNS = [
    *("title", "seed_count", "difference", "low", "high", "effect_size", "p", "p_holm", "verdict"),
    "required_seed_count",
]
FOOTNOTE = (
    "A claim's difference is tested by a t-test paired by seed, or by Welch's test where stated, and an equivalence "
    f"by two one-sided tests. A verdict requires Holm's p < {ALPHA}; the intervals are not corrected. The seeds that "
    f"a claim needs give {TARGET_POWER:.0%} power if the observed effect is the true one."
)


def make_claim_table(results: Sequence[ClaimResult]) -> list[list[str]]:
    """Return a header row, and a row of text for each of the ``results``."""
    return [TABLE_COLUMNS, *map(_format_row, results)]


def write_claims_csv(path: Path, results: Sequence[ClaimResult]) -> None:
    """Write a row for each of the ``results``. With Welch's test, ``seed_count`` is that of the smaller side."""
    rows = []
    for result in results:
        difference = result.difference
        estimate = (min(difference.seed_counts), difference.mean) if difference else (0, math.nan)
        statistics = (*result.interval, result.effect_size, result.p, result.p_holm)
        rows.append([result.claim.title, *estimate, *statistics, result.verdict, result.required_seed_count])
    write_csv(path, CSV_COLUMNS, rows)


def _format_row(result: ClaimResult) -> list[str]:
    claim, difference = result.claim, result.difference
    title = f"{claim.title} (margin ±{claim.margin:g})" if claim.margin else claim.title
    if claim.family:
        title = f"{claim.family}: {title}"
    estimate, statistics = ["", ""], ["", "", "", ""]
    if difference:
        seed_counts = " and ".join(map(str, difference.seed_counts))
        test_name = " (Welch)" if len(difference.seed_counts) > 1 else ""
        estimate = [seed_counts + test_name, _format_difference(difference.mean)]
    if not math.isnan(result.p):
        statistics = [
            " to ".join(map(_format_difference, result.interval)),
            f"{result.effect_size:+.2f}".replace("inf", "∞"),
            *("< 0.0001" if p < 0.0001 else f"{p:.4f}" for p in (result.p, result.p_holm)),
        ]
    return [title, *estimate, *statistics, _format_verdict(result)]


def _format_difference(value: float) -> str:
    """Return three decimals, or two significant digits if those would show a nonzero value as zero."""
    return f"{value:+.1e}" if 0 < abs(value) < 0.0005 else f"{value:+.3f}"


def _format_verdict(result: ClaimResult) -> str:
    seed_count = result.required_seed_count
    if math.isnan(seed_count):
        return result.verdict
    if math.isinf(seed_count):
        return f"{result.verdict}; needs over {MAX_SEED_COUNT:,} seeds"
    return f"{result.verdict}; needs {'at least ' if math.isnan(result.p) else ''}{seed_count:,} seeds"
