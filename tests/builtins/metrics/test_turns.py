"""Tests of the default metrics on rounds with several turns, and on meanings of unequal frequency."""

import numpy as np
import pytest
from emlangkit import metrics as oracle
from lexicons import compute_metric, make_dialogue_language, make_language, make_noisy_code


def test_same_symbol_in_different_turn_is_distinct_message():
    language = make_dialogue_language([([0], []), ([], [0])], [0, 1])
    usage, information = compute_metric("usage", language), compute_metric("information", language)
    assert (usage["distinct_messages"], usage["mean_length"], usage["symbols_used"]) == (2, 1, 1)
    assert (information["entropy"], information["mutual_information"], information["symbol_entropy"]) == (1, 1, 0)
    matrix = information["position_information"]
    assert (matrix.rows, matrix.values) == (["1.1", "2.1"], [[1], [1]])


def test_disentanglement_matches_padded_concatenated_turns():
    messages, meanings = make_noisy_code(120)
    rounds = [(message[: 1 + message[0] % 2], message[2:]) for message in messages.tolist()]
    rounds[0] = rounds[0][:1]  # A round that ended early.
    padded = np.full((120, 4), 9)
    for row, turns in enumerate(rounds):
        for turn, message in enumerate(turns):
            padded[row, 2 * turn : 2 * turn + len(message)] = np.array(message) + 4 * turn
    counts = np.stack([(padded == symbol).sum(1) for symbol in range(8)], 1)
    values = compute_metric("disentanglement", make_dialogue_language(rounds, meanings))
    assert values["posdis"] == pytest.approx(oracle.compute_posdis(padded, meanings))
    assert values["bosdis"] == pytest.approx(oracle.compute_posdis(counts, meanings))


def test_redundancy_does_not_count_across_turns():
    values = compute_metric("redundancy", make_dialogue_language([([0, 0], [0, 0]), ([0, 0, 0], [1])]))
    assert (values["unique_phones"], values["repeated_phones"]) == (2, 7 / 2)
    assert (values["repeated_bigrams"], values["repeated_bigrams_chance"], values["repeated_trigrams"]) == (1, 1, 0)


def test_frequencies_affect_only_weighted_mean_length():
    messages = [[0], [0, 1, 1]]
    values = compute_metric("usage", make_language(messages, [0, 1], frequencies=np.array([3, 1])))
    assert (values["mean_length"], values["weighted_mean_length"]) == (2, 1.5)
    assert "weighted_mean_length" not in compute_metric("usage", make_language(messages, [0, 1]))
