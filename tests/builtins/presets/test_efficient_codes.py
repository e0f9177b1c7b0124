"""The presets of the studies zipf and entropy reproduce their effects."""

import pytest

import emergent

pytestmark = pytest.mark.slow


def test_best_zipf_gives_frequent_meanings_short_words():
    results = emergent.run("best/zipf", {"threads": 1}).results.set_index("metric").value
    assert results["accuracy"] > 0.98
    assert results["mean_length"] < results["optimal_mean_length"] + 0.5
    assert results["abbreviation_p"] < 0.05


def test_best_zipf_needs_length_cost_for_short_words():
    small = {"game.meanings": 100, "speaker.vocabulary": 15, "speaker.max_length": 6, "batch_size": 128, "steps": 1800}
    results, without_cost = (
        emergent.run("best/zipf", small | {"threads": 1} | changes).results.set_index("metric").value
        for changes in ({}, {"optimizer.length_cost": 0})
    )
    assert results["accuracy"] > 0.9
    assert results["mean_length"] < without_cost["mean_length"] - 1


def test_message_entropy_is_close_to_missing_two_bits():
    results = emergent.run("entropy/guess-number", {"game.seen": 6, "threads": 1}).results.set_index("metric").value
    assert results["exact"] == 1
    assert 2 <= results["entropy"] < 3
