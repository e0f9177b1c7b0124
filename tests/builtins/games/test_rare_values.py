"""The split of Auersperger and Pecina (2022)."""

import itertools

import numpy as np
import pytest

import emergent
from emergent import ConfigError


def create_splits(**settings):
    game = emergent.create("game", {"type": "attributes", "attributes": 2, "split": "auersperger", **settings})
    listed = {name: list(map(tuple, rows.tolist())) for name, rows in game.splits.items() if name != "all"}
    assert sum(map(len, listed.values())) == len(set().union(*listed.values())), "a meaning is listed twice"
    return {name: set(rows) for name, rows in listed.items()}


def test_split_matches_paper():
    splits = create_splits(values=100)
    assert {name: len(rows) for name, rows in splits.items()} == {"train": 8824, "test": 980, "ood": 196}
    nonzero_pairs = list(itertools.product(range(1, 100), repeat=2))
    assert splits["test"] == {
        nonzero_pairs[index] for index in np.random.RandomState(7).permutation(len(nonzero_pairs))[:980]
    }
    assert {pair for pair in splits["train"] if 0 in pair} == {(0, 0), (0, 1), (1, 0)}
    assert splits["ood"] == {pair for value in range(2, 100) for pair in [(0, value), (value, 0)]}


@pytest.mark.parametrize("rare", [2, 7, 19])
def test_tune_on_adds_rare_value_and_excludes_reported_splits(rare):
    reported, tuning = create_splits(values=20), create_splits(values=20, tune_on=rare)
    assert list(tuning) == ["train", "validation", "validation_ood"]
    examples = {(rare, rare), (rare, 1), (1, rare)}
    assert {pair for pair in tuning["train"] if rare in pair} == examples
    assert tuning["validation_ood"] == {pair for pair in reported["train"] if rare in pair} - examples
    assert set().union(*tuning.values()) == reported["train"] | examples


@pytest.mark.parametrize(
    ("settings", "key", "token"),
    [
        ({"attributes": 3}, "split", "3 attributes"),
        ({"values": 448}, "split", "200,000"),
        ({"values": 20, "tune_on": 20}, "tune_on", "20 and 20"),
        ({"values": 5, "tune_on": 2}, "tune_on", "2 and 5"),
    ],
)
def test_unsuitable_grid_is_rejected(settings, key, token):
    with pytest.raises(ConfigError, match=token) as raised:
        create_splits(**settings)
    assert raised.value.full_key == key
