"""The statistics of claims: t-tests of a difference between means, Holm's correction, and power analysis."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # SciPy imports scipy.stats on first use, which keeps it out of reports without claims.
from numpy.typing import ArrayLike

ALPHA = 0.05
"""The family-wise probability of a false verdict."""
TARGET_POWER = 0.8
MIN_SEED_COUNT = 3
"""The minimum number of seeds for a verdict."""
MAX_SEED_COUNT = 1_000_000
"""The upper limit of the search in `Difference.compute_required_seed_count`."""
RELATIVE_TOLERANCE = 1e-12
"""A mean or a standard deviation below this fraction of the largest value is rounding error, and counts as zero."""


@dataclass(frozen=True)
class Difference:
    """An estimated difference between two means.

    Args:
        mean: The estimate.
        variances: The sample variance of each independent sample: one for paired differences, and two for Welch's test.
            It is NaN for a sample of one value.
        seed_counts: The size of each sample.
    """

    mean: float
    variances: tuple[float, ...]
    seed_counts: tuple[int, ...]

    @classmethod
    def from_samples(cls, first: ArrayLike, second: ArrayLike, paired: bool) -> Difference:
        """Estimate mean(first) - mean(second), from non-empty samples. If ``paired``, one may be a scalar."""
        first, second = np.asarray(first, float), np.asarray(second, float)
        tolerance = RELATIVE_TOLERANCE * max(abs(first).max(), abs(second).max())
        samples = [first - second] if paired else [first, second]
        mean = float(first.mean() - second.mean())
        variances = [float(sample.var(ddof=1)) if len(sample) > 1 else math.nan for sample in samples]
        return cls(
            0.0 if abs(mean) <= tolerance else mean,
            tuple(0.0 if variance <= tolerance**2 else variance for variance in variances),
            tuple(map(len, samples)),
        )

    @property
    def effect_size(self) -> float:
        """Cohen's d: the mean over the standard deviation of the paired differences, or of the two samples' mean
        variance. It is infinite for a nonzero difference without variance."""
        return _divide(self.mean, math.sqrt(sum(self.variances) / len(self.variances)))

    def compute_interval(self) -> tuple[float, float]:
        """Return the bounds of the 95% confidence interval, without a correction for multiple comparisons."""
        standard_error, degrees_of_freedom = _compute_standard_error(self.variances, self.seed_counts)
        half_width = float(scipy.stats.t.isf(ALPHA / 2, degrees_of_freedom)) * standard_error
        return self.mean - half_width, self.mean + half_width

    def compute_p_value(self, margin: float = 0) -> float:
        """Return the p-value for the true difference lying on the same side of ±``margin`` as the estimate.

        Inside the margin, that is the larger p-value of two one-sided tests (TOST; Schuirmann, 1987). Outside, it is
        the two-sided test against the nearer bound, which for ``margin=0`` is the ordinary t-test.
        """
        standard_error, degrees_of_freedom = _compute_standard_error(self.variances, self.seed_counts)
        excess = self._compute_excess(margin)
        one_sided_p = float(scipy.stats.t.sf(_divide(abs(excess), standard_error), degrees_of_freedom))
        return one_sided_p if excess < 0 else 2 * one_sided_p

    def compute_required_seed_count(self, alpha: float, margin: float = 0) -> float:
        """Return the fewest seeds per side with which `compute_p_value` is below ``alpha`` with `TARGET_POWER`.

        The estimated mean and variances are taken as the true ones. The result is an integer of at least
        `MIN_SEED_COUNT`, or infinity if it would exceed `MAX_SEED_COUNT`.
        """
        if math.isnan(sum(self.variances)):
            return MIN_SEED_COUNT
        seed_counts = range(MIN_SEED_COUNT, MAX_SEED_COUNT + 1)
        index = bisect.bisect(seed_counts, TARGET_POWER, key=lambda count: self._compute_power(count, alpha, margin))
        return seed_counts[index] if index < len(seed_counts) else math.inf

    def _compute_excess(self, margin: float) -> float:
        """Return by how much the absolute mean exceeds ``margin``, or 0 if they differ only by rounding."""
        return 0.0 if math.isclose(abs(self.mean), margin) else abs(self.mean) - margin

    def _compute_power(self, seed_count: int, alpha: float, margin: float) -> float:
        """Return the power from the noncentral t distribution. For TOST it is a lower bound."""
        standard_error, degrees_of_freedom = _compute_standard_error(self.variances, [seed_count] * len(self.variances))

        def compute_one_sided_power(distance: float, level: float) -> float:
            critical_value = scipy.stats.t.isf(level, degrees_of_freedom)
            # SciPy returns NaN for a huge noncentrality, for which the power is 1 in any case.
            noncentrality = min(_divide(distance, standard_error), 10 * critical_value)
            return float(scipy.stats.nct.sf(critical_value, degrees_of_freedom, noncentrality))

        if (excess := self._compute_excess(margin)) >= 0:
            return compute_one_sided_power(excess, alpha / 2)
        return sum(compute_one_sided_power(margin + sign * self.mean, alpha) for sign in (-1, 1)) - 1


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Return Holm's (1979) step-down adjustment of ``p_values``, in their order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()


def _compute_standard_error(variances: Sequence[float], seed_counts: Sequence[int]) -> tuple[float, float]:
    """Return the standard error of the difference, and its Welch–Satterthwaite degrees of freedom."""
    terms = [variance / count for variance, count in zip(variances, seed_counts)]
    total = sum(terms)
    if not total:
        return 0.0, min(seed_counts) - 1
    return math.sqrt(total), 1 / sum((term / total) ** 2 / (count - 1) for term, count in zip(terms, seed_counts))


def _divide(numerator: float, denominator: float) -> float:
    """Return the quotient, with 0 / 0 = 0 and x / 0 = ±inf."""
    if denominator:
        return numerator / denominator
    return math.copysign(math.inf, numerator) if numerator else 0.0
