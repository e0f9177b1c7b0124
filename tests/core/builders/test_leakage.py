"""Trained data is recognised by content when agents are loaded into another run."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from tiny import SYMBOLS, build_plan

import emergent
from emergent.base.errors import DataLeakError
from emergent.builders.leakage import describe_training_data, has_leak

QUICK = {"steps": 0, "evaluation.splits": ["test"], "metrics": {"topsim": False, "disentanglement": False}}
LOAD = {"agents.speaker.load": "trained"}
VECTORS = SYMBOLS | {"game": {"type": "vectors", "distractors": 2}}
TABLE = SYMBOLS | {"game": {"type": "table", "test": 0.3}}
ROWS = list(itertools.product("abcd", "efgh", "ijkl"))


def write_vectors(name, seed=0, shuffle=False):
    generator = np.random.default_rng(seed)
    vectors = generator.standard_normal((60, 4))
    np.save(name, generator.permutation(vectors) if shuffle else vectors)
    return {"data.vectors": name}


def write_table(name, header, rows):
    Path(name).write_text("\n".join(map(",".join, [header, *rows])))
    return {"data.meanings": name}


def build_game(experiment, overrides):
    return build_plan(experiment, overrides).stages[0].scene.game


@pytest.mark.parametrize("split", ["random", "rounds"])
def test_reordered_vectors_are_a_leak(split):
    settings = QUICK | {"game.split": split}
    emergent.run(VECTORS, settings | write_vectors("original.npy"), out="trained")
    build_plan(VECTORS, settings | LOAD | write_vectors("copy.npy"))
    with pytest.raises(DataLeakError, match="'test'") as raised:
        build_plan(VECTORS, settings | LOAD | write_vectors("shuffled.npy", shuffle=True))
    assert raised.value.full_key == "conditions.symbols"


def test_other_vectors_with_the_same_row_indices_are_no_leak():
    record = describe_training_data(build_game(VECTORS, write_vectors("original.npy")))
    resplit = {"game.split_seed": 1}
    assert has_leak(record, build_game(VECTORS, resplit | write_vectors("copy.npy")), "test")
    assert not has_leak(record, build_game(VECTORS, resplit | write_vectors("other.npy", seed=1)), "test")


def test_renamed_column_is_a_leak_only_if_the_split_changes():
    emergent.run(TABLE, QUICK | write_table("original.csv", "xyz", ROWS), out="trained")
    build_plan(TABLE, QUICK | LOAD | write_table("renamed.csv", "xyw", ROWS))
    with pytest.raises(DataLeakError, match="'test'") as raised:
        build_plan(TABLE, QUICK | LOAD | write_table("shorter.csv", "xyw", ROWS[1:]))
    assert raised.value.full_key == "conditions.symbols"


@pytest.mark.parametrize(
    ("header", "change_row"),
    [
        ("zxy", lambda row: (row[2], row[0], row[1])),
        ("uvw", lambda row: (row[2], row[0], row[1])),
        ("xyz", lambda row: (row[0].replace("a", "t"), *row[1:])),
    ],
    ids=["reordered columns", "reordered and renamed columns", "reordered values"],
)
def test_table_with_other_indices_is_a_leak(header, change_row):
    """The split is by index, so only the names show that the test rows were trained on."""
    record = describe_training_data(build_game(TABLE, write_table("original.csv", "xyz", ROWS)))
    game = build_game(TABLE, write_table("changed.csv", header, map(change_row, ROWS)))
    assert game.splits["train"].equal(record["meanings"])
    assert has_leak(record, game, "test")


def test_renamed_values_are_a_leak_if_the_split_changes():
    record = describe_training_data(build_game(TABLE, write_table("original.csv", "xyz", ROWS)))
    renamed = write_table("renamed.csv", "xyz", [[value * 2 for value in row] for row in ROWS])
    assert not has_leak(record, build_game(TABLE, renamed), "test")
    assert has_leak(record, build_game(TABLE, renamed | {"game.split_seed": 1}), "test")


def test_record_without_hashes_is_compared_by_index():
    data = write_vectors("original.npy")
    record = describe_training_data(game := build_game(VECTORS, data))
    old_record = {key: record[key] for key in ("world", "meanings", "division")}
    assert not has_leak(old_record, game, "test")
    assert has_leak(old_record, build_game(VECTORS, data | {"game.split_seed": 1}), "test")
