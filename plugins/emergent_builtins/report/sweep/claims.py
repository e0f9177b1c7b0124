"""A sweep's claims that one result exceeds or equals another: their settings, their validation and their verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from emergent import Config, Sweep, UserError
from emergent_builtins.report.selection import Selector, merge_selectors, select_seed_values
from emergent_builtins.report.sweep.hypothesis_tests import ALPHA, MIN_SEED_COUNT, Difference, adjust_p_values
from emergent_builtins.report.sweep.selector_validation import add_error_context, validate_selector

if TYPE_CHECKING:
    from emergent import SweepPreview

Side = Selector | float
"""The selector of a result, or a constant."""


class Claim(Config):
    """The hypothesis that ``more`` exceeds ``less``, or that the two sides of ``equal`` differ by under ``margin``."""

    title: str
    """The text of the claim."""
    where: Selector = Field(default_factory=dict)
    """The selector keys that both sides share."""
    more: Side | None = None
    """The side that should be greater."""
    less: Side | None = None
    """The side that should be smaller."""
    equal: list[Side] | None = Field(None, min_length=2, max_length=2)
    """The two sides that should be equivalent, in place of more and less."""
    margin: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The bound on the absolute difference between the sides of equal, in the metric's unit."""
    paired: bool = True
    """Whether to pair the sides by seed if they share enough seeds. Otherwise Welch's test is used."""
    family: str = ""
    """Holm's correction is applied among the claims with the same family, which by default are all."""

    @model_validator(mode="after")
    def _validate_sides(self) -> Self:
        keys = [key for key in ("more", "less", "equal", "margin") if getattr(self, key) is not None]
        if keys not in (["more", "less"], ["equal", "margin"]):
            raise ValueError(
                f"'{self.title}': a claim requires either more and less, or equal and margin, got "
                f"{' and '.join(keys) or 'none of them'}. For equivalence, write equal = [A, B] and margin = 0.02."
            )
        if all(isinstance(side, float) for side in self.sides.values()):
            constants = " and ".join(f"{name}={side:g}" for name, side in self.sides.items())
            raise ValueError(f"'{self.title}': {constants} are both constants. Replace one of them with a selector.")
        return self

    @property
    def sides(self) -> dict[str, Side]:
        """The two sides, by their key. The claim's difference is the first minus the second."""
        if self.equal:
            return {f"equal[{index}]": side for index, side in enumerate(self.equal)}
        assert self.more is not None and self.less is not None
        return {"more": self.more, "less": self.less}


@dataclass
class ClaimResult:
    """The outcome of testing ``claim``. A statistic that is undefined is NaN."""

    claim: Claim
    verdict: str
    difference: Difference | None = None
    """None if a side has no values."""
    interval: tuple[float, float] = (math.nan, math.nan)
    effect_size: float = math.nan
    p: float = math.nan
    p_holm: float = math.nan
    required_seed_count: float = math.nan
    """The seeds per side that a verdict would need, if it is neither "holds" nor "fails"."""


def validate_claim(sweep: SweepPreview, claim: Claim) -> None:
    """Verify before training that ``claim`` can be tested.

    Raises:
        ConfigError: A selector is invalid.
    """
    for name, side in claim.sides.items():
        if not isinstance(side, float):
            with add_error_context("claims", f"'{claim.title}', {name}"):
                validate_selector(sweep, merge_selectors(sweep.labels, claim.where, side))


def evaluate_claims(sweep: Sweep, claims: Sequence[Claim]) -> list[ClaimResult]:
    """Return the result of each of the ``claims``, with Holm's correction within each family."""
    results = []
    for claim in claims:
        try:
            first, second = (_select_side(sweep, claim, side) for side in claim.sides.values())
        except UserError as error:  # Earlier releases stored selectors without validating them.
            results.append(ClaimResult(claim, f"ambiguous: {error}"))
        else:
            results.append(compare_sides(claim, first, second))
    for family in {claim.family for claim in claims}:
        assign_verdicts([result for result in results if result.claim.family == family])
    return results


def compare_sides(claim: Claim, first: pd.Series | float, second: pd.Series | float) -> ClaimResult:
    """Test one claim, given each side's constant or its values by seed. `assign_verdicts` completes the result."""
    if any(isinstance(side, pd.Series) and side.empty for side in (first, second)):
        return ClaimResult(claim, "not measured")
    paired = True
    if isinstance(first, pd.Series) and isinstance(second, pd.Series):
        shared_seeds = first.index.intersection(second.index)
        paired = claim.paired and len(shared_seeds) >= min(MIN_SEED_COUNT, max(len(first), len(second)))
        if paired:
            first, second = first[shared_seeds], second[shared_seeds]
    difference = Difference.from_samples(first, second, paired)
    if min(difference.seed_counts) < MIN_SEED_COUNT:
        return ClaimResult(claim, "too few seeds", difference)
    p = difference.compute_p_value(claim.margin or 0)
    return ClaimResult(claim, "not shown", difference, difference.compute_interval(), difference.effect_size, p)


def assign_verdicts(family: Sequence[ClaimResult]) -> None:
    """Set ``p_holm`` in the results of one ``family``, and then either the verdict or ``required_seed_count``."""
    tested_results = [result for result in family if not math.isnan(result.p)]
    for result, p_holm in zip(tested_results, adjust_p_values([result.p for result in tested_results])):
        result.p_holm = p_holm
    for result in family:
        difference, margin = result.difference, result.claim.margin or 0
        if difference is None:
            continue
        if result.p_holm < ALPHA:
            supports_claim = abs(difference.mean) < margin if margin else difference.mean > 0
            result.verdict = "holds" if supports_claim else "fails"
        else:
            # This is the strictest level of Holm's procedure, so the count does not depend on the other verdicts.
            result.required_seed_count = difference.compute_required_seed_count(ALPHA / len(family), margin)


def _select_side(sweep: Sweep, claim: Claim, side: Side) -> pd.Series | float:
    if isinstance(side, float):
        return side
    values = select_seed_values(sweep, merge_selectors(sweep.labels, claim.where, side))
    return values[np.isfinite(values)]
