"""Tests of the metrics abbreviation and bottleneck."""

import itertools

import numpy as np
import pytest
from lexicons import compute_metric, make_dialogue_language, make_language, make_noisy_code
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy, spearmanr


def test_optimal_code_matches_chaabouni_et_al():
    language = make_language([[38] * 29] * 1000, np.arange(1000), frequencies=1 / np.arange(1000, 0, -1))
    values = compute_metric("abbreviation", language, permutations=9, count_end=True)
    published = 2.959, 2.295  # These count end-of-message.
    actual = values["optimal_mean_length"] + 1, values["optimal_weighted_mean_length"] + 1
    assert actual == pytest.approx(published, abs=5e-4)
    assert (values["optimal_mean_length_with_end"], values["optimal_weighted_mean_length_with_end"]) == actual
    assert (values["mean_length_with_end"], values["weighted_mean_length_with_end"]) == pytest.approx((30, 30))
    assert values["abbreviation_p"] == 1


@pytest.mark.parametrize("empty", [True, False])
def test_optimal_code_of_two_turns_matches_brute_force(empty):
    words = [word for length in range(not empty, 4) for word in itertools.product(range(2), repeat=length)]
    shortest = sorted(len(a) + len(b) for a, b in itertools.product(words, repeat=2))[:30]
    values = compute_metric(
        "abbreviation", make_dialogue_language([([0], [0])] * 30, np.arange(30)), empty=empty, vocabulary=2
    )
    assert values["optimal_mean_length"] == pytest.approx(np.mean(shortest))


def test_abbreviation_p_matches_exhaustive_permutations():
    counts, lengths = np.array([9, 5, 5, 2, 1, 1]), np.array([1, 3, 2, 2, 4, 1])
    messages = [[symbol] * length for symbol, length in enumerate(lengths)]
    exhaustive = np.array(list(itertools.permutations(lengths))) @ counts / counts.sum()
    corpus = [message for message, count in zip(messages, counts) for _ in range(count)]
    for language in (make_language(messages, np.arange(6), frequencies=counts), make_language(corpus)):
        values = compute_metric("abbreviation", language, permutations=9999)
        assert values["length_frequency"] == pytest.approx(spearmanr(counts, lengths).statistic)
        assert values["weighted_mean_length"] == pytest.approx(exhaustive[0])
        assert values["weighted_mean_length_chance"] == pytest.approx(exhaustive.mean())
        assert values["abbreviation_p"] == pytest.approx(np.mean(exhaustive <= exhaustive[0] + 1e-9), abs=0.015)


def test_bottleneck_matches_its_definition():
    messages, meanings = make_noisy_code(200)
    words, weights = messages[:, 0], np.random.default_rng(1).random(200)
    points, index = np.unique(meanings, axis=0, return_inverse=True)
    beliefs = softmax(-cdist(points, points, "sqeuclidean") / (2 * 0.7**2), axis=1)
    joint = np.zeros((4, len(points)))
    np.add.at(joint, (words, index), weights / weights.sum())
    prior, decoder = joint.sum(0), joint / joint.sum(1, keepdims=True) @ beliefs
    ceiling = prior @ entropy(beliefs, prior @ beliefs, base=2, axis=1)
    distortion = sum(joint[word] @ entropy(beliefs, decoder[word], base=2, axis=1) for word in range(4))
    complexity = prior @ entropy(joint.T, joint.sum(1), base=2, axis=1)

    by_attributes = make_language(words[:, None], meanings, frequencies=weights), "euclidean"
    by_features = make_language(words[:, None], index, frequencies=weights, features=meanings * 1.0), "auto"
    for language, distance in (by_attributes, by_features):
        values = compute_metric("bottleneck", language, sigma=0.7, meaning_distance=distance)
        actual = values["ib_complexity"], values["ib_accuracy"], values["ib_accuracy_ceiling"]
        assert actual == pytest.approx((complexity, ceiling - distortion, ceiling))
        assert values["ib_accuracy_chance"] < values["ib_accuracy"] / 3
