"""The statistics of claims, against SciPy's tests, published sample sizes and simulations."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emergent_builtins.report.sweep.claims import Claim, assign_verdicts, compare_sides
from emergent_builtins.report.sweep.hypothesis_tests import Difference, adjust_p_values

FIRST, SECOND = np.array([0.71, 0.64, 0.80, 0.77, 0.69]), np.array([0.66, 0.65, 0.70, 0.71, 0.68])
SUPERIORITY = Claim(title="more", more={}, less={})
EQUIVALENCE = Claim(title="equal", equal=[{}, {}], margin=1)


@pytest.mark.parametrize(
    ("second", "paired", "expected"),
    [
        (SECOND, True, stats.ttest_rel(FIRST, SECOND)),
        (0.6, True, stats.ttest_1samp(FIRST - 0.6, 0)),
        (SECOND[:3], False, stats.ttest_ind(FIRST, SECOND[:3], equal_var=False)),
    ],
)
def test_p_value_and_interval_equal_scipy(second, paired, expected):
    difference = Difference.from_samples(FIRST, second, paired)
    assert difference.compute_p_value() == pytest.approx(expected.pvalue)
    assert difference.compute_interval() == pytest.approx(tuple(expected.confidence_interval()))


def test_equivalence_p_value_is_the_larger_of_two_one_sided_tests():
    lower = stats.ttest_1samp(FIRST - SECOND, -0.1, alternative="greater")
    upper = stats.ttest_1samp(FIRST - SECOND, 0.1, alternative="less")
    p = Difference.from_samples(FIRST, SECOND, paired=True).compute_p_value(margin=0.1)
    assert p == pytest.approx(max(lower.pvalue, upper.pvalue))


def test_effect_size_is_cohens_d():
    assert Difference.from_samples([3, 5, 7], [1, 2, 3], paired=True).effect_size == pytest.approx(3)
    assert Difference.from_samples([3, 5, 7], [1, 2, 3], paired=False).effect_size == pytest.approx(3 / 2.5**0.5)


def test_rounding_error_is_not_a_difference():
    difference = Difference.from_samples([0.1 + 0.2] * 5, [0.3] * 5, paired=True)
    assert (difference.mean, difference.effect_size, difference.compute_p_value()) == (0, 0, 1)
    assert difference.compute_required_seed_count(0.05) == math.inf


@pytest.mark.parametrize("paired", [True, False])
def test_constant_difference_is_significant(paired):
    difference = Difference.from_samples([1, 1, 1], [0.5, 0.5, 0.5], paired)
    assert (difference.effect_size, difference.compute_p_value()) == (math.inf, 0)
    assert difference.compute_interval() == (0.5, 0.5)


def test_holm_adjustment_equals_closed_bonferroni_testing():
    p_values = [0.04, 0.001, 0.9, 0.012, 0.012, 0.55]
    subsets = [subset for size in range(1, 7) for subset in itertools.combinations(range(6), size)]
    bonferroni = {subset: min(1, len(subset) * min(p_values[index] for index in subset)) for subset in subsets}
    expected = [max(p for subset, p in bonferroni.items() if index in subset) for index in range(6)]
    assert adjust_p_values(p_values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("effect_size", "sample_count", "expected"), [(0.2, 1, 199), (0.5, 1, 34), (0.5, 2, 64), (0.8, 2, 26)]
)
def test_required_seed_count_equals_textbook_sample_size(effect_size, sample_count, expected):
    difference = Difference(effect_size, (1.0,) * sample_count, (5,) * sample_count)
    assert difference.compute_required_seed_count(0.05) == expected


def test_required_seed_count_gives_an_equivalence_test_its_power():
    seed_count = Difference(0.1, (1.0,), (5,)).compute_required_seed_count(0.01, margin=0.5)
    samples = np.random.default_rng(0).normal(0.1, 1, (seed_count, 10_000))
    lower = stats.ttest_1samp(samples, -0.5, alternative="greater").pvalue
    upper = stats.ttest_1samp(samples, 0.5, alternative="less").pvalue
    assert np.mean(np.maximum(lower, upper) < 0.01) == pytest.approx(0.8, abs=0.02)


def simulate_false_verdict_rate(claim, claim_count, true_difference, second_seeds, false_verdicts, sweep_count):
    """Return the fraction of simulated sweeps in which at least one of ``claim_count`` claims has a false verdict."""
    generator, false_count = np.random.default_rng(0), 0
    for _ in range(sweep_count):
        results = []
        for _ in range(claim_count):
            first = pd.Series(generator.normal(true_difference, 0.1, 5))
            second = pd.Series(generator.normal(0, 0.3, len(second_seeds)), second_seeds)
            results.append(compare_sides(claim, first, second))
        assign_verdicts(results)
        false_count += any(result.verdict in false_verdicts for result in results)
    return false_count / sweep_count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "claim_count", "true_difference", "second_seeds", "false_verdicts"),
    [
        pytest.param(SUPERIORITY, 1, 0, range(5), {"holds", "fails"}, id="paired"),
        pytest.param(SUPERIORITY, 1, 0, range(10, 18), {"holds", "fails"}, id="welch"),
        pytest.param(SUPERIORITY, 5, 0, range(5), {"holds", "fails"}, id="family"),
        pytest.param(EQUIVALENCE, 1, 1, range(5), {"holds"}, id="equivalence"),
    ],
)
def test_false_verdict_rate_is_five_percent(
    claim, claim_count, true_difference, second_seeds, false_verdicts, monkeypatch
):
    # The power analysis does not affect verdicts, and would take most of the time.
    monkeypatch.setattr(Difference, "compute_required_seed_count", lambda *_: math.nan)
    sweep_count = 3000
    rate = simulate_false_verdict_rate(claim, claim_count, true_difference, second_seeds, false_verdicts, sweep_count)
    print(f"False verdict rate: {rate:.4f}")
    assert rate == pytest.approx(0.05, abs=3 * math.sqrt(0.05 * 0.95 / sweep_count))
