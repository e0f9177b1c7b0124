"""Tests of ami, cbm, context_independence, tre and segmentation, and of all language metrics on degenerate input."""

import itertools
from collections import Counter

import numpy as np
import pytest
from emlangkit.metrics import has
from hypothesis import given
from hypothesis import strategies as st
from lexicons import GRID, compute_metric, make_dialogue_language, make_language, make_noisy_code
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.metrics import adjusted_mutual_info_score, log_loss

from emergent import Matrix, Undefined

TWO_ATTRIBUTE_GRID = GRID[:25, 2:]
OPTIONAL_METRICS = ["ami", "cbm", "context_independence", "tre", "segmentation", "abbreviation", "bottleneck"]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(0, 2)), min_size=7),
    st.sampled_from(["arithmetic", "geometric", "max", "min"]),
)
def test_ami_matches_scikit_learn(rows, average):
    words, a, b = np.array(rows).T
    values = compute_metric("ami", make_language(words[:, None], np.c_[a, b]), average=average, shuffles=0)
    by_attribute = values["ami_by_attribute"]
    attribute_values = by_attribute.values[0] if isinstance(by_attribute, Matrix) else [by_attribute] * 2
    for actual, labels in zip([values["ami"], *attribute_values], [3 * a + b, a, b]):
        if len(set(words)) == 1 or len(set(labels)) == 1:
            assert not isinstance(actual, float)
        else:
            assert actual == pytest.approx(adjusted_mutual_info_score(labels, words, average_method=average), abs=1e-9)


def test_ami_is_undefined_without_repeated_meaning():
    values = compute_metric("ami", make_language(TWO_ATTRIBUTE_GRID[:, :1], TWO_ATTRIBUTE_GRID))
    assert "meaning" in values["ami"].reason


def test_cbm_matches_brute_force_matching():
    messages, meanings = make_noisy_code(40)
    messages, meanings = [message[: 1 + row % 4] for row, message in enumerate(messages)], meanings[:, :2] % 3
    pair_counts = Counter(
        (symbol, concept)
        for symbols, meaning in zip(messages, meanings)
        for symbol in symbols
        for concept in enumerate(meaning)
    )
    matchings = itertools.permutations(itertools.product(range(2), range(3)), 4)
    best_weight = max(sum(pair_counts[pair] for pair in enumerate(concepts)) for concepts in matchings)
    normalizer = sum(max(len(message), 2) for message in messages)
    assert compute_metric("cbm", make_language(messages, meanings))["cbm"] == pytest.approx(best_weight / normalizer)


def test_cbm_error_terms_match_worked_example():
    # Symbol 0 denotes value 0 and is misused once. Symbols 1 and 2 both denote value 1. No symbol denotes value 2.
    values = compute_metric("cbm", make_language([[0], [0], [0], [1], [1], [2]], [0, 0, 2, 1, 1, 1]))
    names = "cbm", "cbm_ambiguous", "cbm_paraphrase", "cbm_unmatched"
    assert [values[name] for name in names] == pytest.approx([4 / 6, 1 / 6, 1 / 6, 1 / 6])


def test_context_independence_matches_worked_examples():
    perfect = compute_metric(
        "context_independence", make_language(TWO_ATTRIBUTE_GRID + np.array([0, 5]), TWO_ATTRIBUTE_GRID)
    )
    assert perfect["context_independence"] == pytest.approx(0.25)  # As in Korbak et al.
    for first, second in ([0, 1], [1, 0]):  # Two symbols tie for the first value, in either order.
        values = compute_metric("context_independence", make_language([[first, second], [first]], [0, 1]))
        assert values["context_independence"] == pytest.approx((1 / 2 * 1 + 1 * 1 / 2) / 2)


@pytest.mark.parametrize(("metric", "value"), [("cbm", 1), ("context_independence", 0.25), ("tre", 0)])
def test_one_turn_per_attribute_scores_perfectly_with_shared_symbols(metric, value):
    values = compute_metric(
        metric, make_dialogue_language([([a], [b]) for a, b in TWO_ATTRIBUTE_GRID], TWO_ATTRIBUTE_GRID)
    )
    assert values[metric] == pytest.approx(value, abs=1e-4)
    assert abs(values[f"{metric}_chance"] - value) > 4 * values[f"{metric}_chance_sd"] > 0


def test_tre_matches_scikit_learn_regressions():
    messages, meanings = make_noisy_code(90)
    messages = messages[:, :2]
    truncated = [symbols[:1] if symbols[1] == 3 else symbols for symbols in messages]  # Padding takes the role of 3.
    language = make_language(truncated, meanings)
    design_matrix = np.eye(4)[meanings].reshape(90, -1)
    nats = distance = 0
    for column in messages.T:
        nats += log_loss(
            column,
            LogisticRegression(alpha=0, tol=1e-8, max_iter=999).fit(design_matrix, column).predict_proba(design_matrix),
        )
        for one_hot in np.eye(4)[column].T:
            predictions = QuantileRegressor(alpha=0).fit(design_matrix, one_hot).predict(design_matrix)
            distance += np.abs(predictions - one_hot).mean()
    assert compute_metric("tre", language, shuffles=0)["tre"] == pytest.approx(nats / np.log(2), abs=1e-4)
    assert compute_metric("tre", language, shuffles=0, error="l1")["tre"] == pytest.approx(distance)


@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.8])
def test_segmentation_matches_emlangkit(threshold):
    words = np.random.default_rng(0).integers(4, size=(4, 4, 3))
    symbols = words[np.arange(4), make_noisy_code(80)[0]].reshape(80, -1).tolist()
    messages = [tuple(message[: 12 - row % 3]) for row, message in enumerate(symbols)]
    counts = Counter(
        message[i:j] for message in messages for i, j in itertools.combinations(range(len(message) + 1), 2)
    )
    counts[()] = sum(map(len, messages))
    results = has.compute_boundaries(messages, has.compute_branching_entropy(range(4), counts), threshold)
    interior_boundaries = [
        {boundary for boundary in boundaries if boundary < len(message)}
        for boundaries, message in zip(results, messages)
    ]
    values = compute_metric("segmentation", make_language(messages), threshold=threshold, shuffles=0)
    assert values["boundaries"] == pytest.approx(np.mean(list(map(len, interior_boundaries))))
    assert values["distinct_segments"] == len(has.compute_segments(messages, interior_boundaries)[1])


def test_segmentation_counts_final_context_in_total_but_not_as_branch():
    """One of three messages continues after the context (0, 1), so its entropy is log2(3) / 3 = 0.528 bits."""
    language = make_language([[0, 1, 2], [0, 1], [0, 1]])
    results = [compute_metric("segmentation", language, threshold=threshold, shuffles=0) for threshold in (0.52, 0.53)]
    assert [values["boundaries"] for values in results] == pytest.approx([1 / 3, 0])


def test_ami_by_attribute_is_undefined_without_repeated_message():
    values = compute_metric("ami", make_language(TWO_ATTRIBUTE_GRID, TWO_ATTRIBUTE_GRID))
    assert "message" in values["ami_by_attribute"].reason


def test_segmentation_finds_one_word_per_attribute():
    words = np.arange(30).reshape(2, 5, 3)
    meanings = TWO_ATTRIBUTE_GRID.repeat(8, 0)
    messages = words[np.arange(2), meanings].reshape(200, 6)
    values = compute_metric("segmentation", make_language(messages, meanings))
    assert (values["boundaries"], values["distinct_segments"]) == (1, 10)
    assert values["segment_topsim"] == pytest.approx(1)
    assert values["boundaries_chance"] < 0.2
    assert values["segment_topsim_chance"] < 0.6
    in_turns = compute_metric(
        "segmentation", make_dialogue_language([(message[:3], message[3:]) for message in messages], meanings)
    )
    assert (in_turns["boundaries"], in_turns["distinct_segments"]) == (0, 10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "metric", ["topsim", "disentanglement", "information", "usage", "redundancy", *OPTIONAL_METRICS]
)
@pytest.mark.parametrize(
    "language",
    [
        make_language([[]] * 4, GRID[:4]),
        make_language([[1]] * 4, GRID[:4]),
        make_language([[1, 2]], GRID[:1]),
        make_language([[1], [2, 2], [1]]),
        make_language([[1], [], [1, 1]], [[3, 3]] * 3),
        make_language([[1], [2, 1], []], GRID[:3], frequencies=np.zeros(3)),
        make_language([[1], [2, 1], []], GRID[:3], frequencies=np.array([0, 1, 2])),
        make_language([[60_000] * 3, [70_000] * 3, [1, 2]], GRID[4:7]),
        make_dialogue_language([(), ([1],), ([], [1, 1])], GRID[4:7]),
    ],
)
def test_degenerate_language_gives_finite_or_undefined_values(metric, language):
    for name, value in compute_metric(metric, language).items():
        assert isinstance(value, Undefined | Matrix) or np.isfinite(value), name
