"""The table game: parsing CSV files, frequencies and split columns."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import SYMBOLS

import emergent
from emergent import DataError, DataLeakError, Setup
from emergent.migrations.defaults import FORMAT_1_DEFAULTS

TABLE = "colour,size,frequency\nNA,007,1\nré,7,2.5\nNA,7,0\n=1+1,7,6.5\n"


def create_table_game(content, **settings):
    Path("meanings.csv").write_bytes(content.encode())
    return emergent.create("game", {"type": "table", **settings}, Setup(paths={"meanings": "meanings.csv"}))


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        "sep=;\n" + TABLE.replace(",", ";"),
        "Our objects\n\n" + TABLE.replace("\n", "\n\n"),
        "Objects, by Ann;;\n;;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", " , ").replace("frequency", "Frequency"),
        TABLE.replace("\n", ",,\n"),
        TABLE.replace("é", "e\u0301"),
        TABLE.replace("6.5", "6") + "=1+1,7,0.5\n",
    ],
)
def test_csv_dialects_give_same_game(content):
    game = create_table_game(content)
    assert game.attributes == {"colour": ["=1+1", "NA", "ré"], "size": ["007", "7"]}
    counts = Counter(map(tuple, game.sample("train", 20_000).tolist()))
    assert {meaning: count / 20_000 for meaning, count in counts.items()} == pytest.approx(
        {(1, 0): 0.1, (2, 1): 0.25, (0, 1): 0.65}, abs=0.01
    )


@pytest.mark.parametrize(
    ("content", "token"),
    [
        ("", "empty"),
        ("a,b\n", " 2 "),
        (TABLE.replace("2.5", "-1"), "-1"),
        (TABLE.replace("2.5", '"1,234"'), "1,234"),
        (TABLE.replace(",", ";").replace("2.5", "1.200").replace("6.5", "6,5"), "1.200"),
        (TABLE + "Ré,007,1\n", "'Ré'.*'ré'"),
        (TABLE.replace("007", ""), r"row 1\b.*size"),
        (TABLE + "a,b,1,more\n", "line 6"),
        (TABLE.replace("size", "Message"), "'message'"),
    ],
)
def test_malformed_table_error_names_file_and_cause(content, token):
    with pytest.raises(DataError, match=token) as raised:
        create_table_game(content)
    assert "meanings.csv" in str(raised.value)


@pytest.mark.slow
def test_agents_learn_table_objects_with_their_labels():
    Path("meanings.csv").write_text("name,animal,size\n1,cat,big\n2,dog,big\n3,owl,wee\n4,cat,wee")
    changes = {"game": {"type": "table", "ignore": ["Name"]}, "data.meanings": "meanings.csv", "steps": 300}
    changes |= {
        "optimizer": {"type": "reinforce", "learning_rate": 0.01},
        "agents.listener.optimizer.learning_rate": 0.02,
    }
    run = emergent.run(SYMBOLS, changes | {"batch_size": 64, "checkpoint_every": 999, "validate_every": 999})
    assert run.value("symbols") == 1
    assert list(run.lexicon.animal) == ["cat", "cat", "dog", "owl"]
    assert '["size", ["big", "wee"]]' in emergent.report(run).read_text()
    logits = run.agent("listener").listener(emergent.Signal.from_symbols([[0]], 3))
    assert logits.softmax(-1)[0, 1, 2] == 0  # size has no third value.


def get_objects(game, split="all"):
    values = list(game.attributes.values())
    return {tuple(names[n] for names, n in zip(values, row)) for row in game.splits[split].tolist()}


ANIMALS = "kind,size\nfish,big\nfish,wee\nbird,big\nbird,wee\n"
GRID = {(kind, size) for kind in ("fish", "bird") for size in ("big", "wee")}


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("Pets, as of May\n" + ANIMALS, {}),
        ("Pets, by Ann, in May\n\n" + ANIMALS, {}),
        ("# Pets, by Ann\n# May, 2020\n" + ANIMALS, {}),
        (ANIMALS.replace("kind", ""), {}),
        (ANIMALS.replace(",", "  "), {}),
        ('"kind" "size"\n"1" "fish" "big"\n"2" "fish" "wee"\n"3" "bird" "big"\n"4" "bird" "wee"\n', {}),
        (",kind,size\n7,fish,big\n2,fish,wee\n3,bird,big\n0,bird,wee\n", {}),
        (ANIMALS.removeprefix("kind,size\n"), {"header": False}),
        (ANIMALS.replace("kind,size", "fish,wee2"), {"header": True}),
        ('kind,size,note\nfish,big,"a,\nb"\nfish,wee,Odd\nbird,big,odd\nbird,wee,\n', {"ignore": ["note"]}),
        ("id,size,kind\n1,big,fish\n2,wee,fish\n3,big,bird\n4,wee,bird\n", {"columns": ["Kind", "size"]}),
    ],
)
def test_table_layouts_give_same_objects(content, settings):
    assert get_objects(create_table_game(content, **settings)) == GRID


@pytest.mark.parametrize(
    ("content", "error_type", "key", "token"),
    [
        (ANIMALS.replace("fish,wee", 'fish,"wee'), DataError, "", "line 3"),
        (ANIMALS.replace("fish,wee", 'fish,"wee').replace("bird,big", 'bird,big"'), DataError, "", "line 3"),
        (ANIMALS.removeprefix("kind,size\n"), DataError, "header", "game.header"),
        ("4 5\n6 7\n8 9\n", DataError, "header", "game.header"),
        ("Pets,May 2020\n" + ANIMALS, DataError, "header", "'Pets,May 2020'"),
        ("n,kind\n3,a\n1,a\n0,b\n2,b\n", DataError, "ignore", "'n'"),
        (",kind\ncat,a\ndog,a\nowl,b\n", DataError, "ignore", "'column 1'"),
        ("kind,split\na,train\nb,test\na,test\n", DataLeakError, "", "rows 1 and 3.*'train'.*'test'"),
        ("size,split\n1,train\n2,test\n1.0,ood\n", DataLeakError, "", "rows 1 and 3"),
        ("kind,split\na,train\nb,\n", DataError, "", "row 2.*'split'"),
        ("kind,split\na,train\nb,train.\n", DataError, "", r"'train'.*'train\.'"),
        ("kind,frequency\na,1\nb,2\nTotal,3\n", DataError, "", "line 4"),
        ("kind,split\na,train\nb,all\n", DataError, "", "row 2.*'all'"),
        ("kind,split\na,yes\nb,no\n", DataError, "split_column", "'split'"),
    ],
)
def test_ambiguous_table_is_rejected(content, error_type, key, token):
    with pytest.raises(error_type, match=token) as raised:
        create_table_game(content)
    assert raised.value.full_key == key


def test_numeric_values_are_sorted_numerically():
    game = create_table_game("size;kind\n10;a\n2,5;a\n-3;b\n1e-05;b\n10,0;b\n")
    assert game.attributes["size"] == ["-3", "1e-05", "2.5", "10"]


TABLE_WITH_SPLITS = (
    "kind,size,split,frequency\nfish,big,Test,5\nfish,wee,train,1\nbird,big,ood,2\nbird,wee,train,1\nbird,wee,train,2\n"
)


def test_split_column_determines_splits():
    game = create_table_game(TABLE_WITH_SPLITS)
    assert {split: get_objects(game, split) for split in game.splits} == {
        "train": {("fish", "wee"), ("bird", "wee")},
        "test": {("fish", "big")},
        "ood": {("bird", "big")},
        "all": GRID,
    }
    assert set(game.ignored) == {"split", "validation", "test", "split_seed"}
    counts = Counter(map(tuple, game.sample("train", 4000).tolist()))
    assert counts == pytest.approx({(0, 1): 3000, (1, 1): 1000}, abs=100)
    assert game.provenance != create_table_game(TABLE_WITH_SPLITS.replace("ood", "test")).provenance
    assert "ood" not in create_table_game(TABLE_WITH_SPLITS, ignore=["split"]).splits


def test_frequency_of_sums_equal_rows():
    meanings = torch.tensor([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]])
    assert create_table_game(TABLE_WITH_SPLITS).frequency_of(meanings).tolist() == [5, 3, 1, 2, 5]
    assert create_table_game(ANIMALS).frequency_of(meanings) is None


def test_format_1_defaults_reproduce_released_checksum():
    game = create_table_game(
        ",id,split\nx,1,train\ny,2,test\nz,10,train\nw,2.0,test\n", **FORMAT_1_DEFAULTS["game", "table"]
    )
    assert game.attributes == {"id": ["1", "10", "2", "2.0"], "split": ["test", "train"]}
    assert game.provenance == {"meanings": "4 objects (checksum bcd3ddced348)"}  # The checksum of version 0.1.0.


def test_egg_data_files_are_read():
    pairs = {("0", "1"), ("2", "0"), ("2", "1")}
    assert get_objects(create_table_game("0 1\n2 0\n2 1\n", header=False)) == pairs
    assert get_objects(create_table_game("0 1 . 2 0 . 1\n2 1 . 0 1 . 0\n")) == pairs
    assert (
        get_objects(create_table_game("# Input; label\n\n#\n0 1;0\n2 0;1\n2 1;1\n", header=False, ignore=["2"]))
        == pairs
    )
    rounds = np.array([[[0, 1], [2, 0]], [[2, 1], [0, 1]]])
    np.savez("rounds.npz", train=rounds[:1], valid=rounds[:1], test=rounds[1:], n_distractors=1)
    assert get_objects(emergent.create("game", "table", Setup(paths={"meanings": "rounds.npz"}))) == pairs


def test_lexicon_round_trips_any_column_name():
    Path("meanings.csv").write_text(
        'speaker,score,frequency,place\nann,1,9,"(0, 1)"\nben,2,8,x\nann,3,7,x\nben,4,6,x\n'
    )
    game = {"type": "table", "columns": ["speaker", "score", "frequency", "place"], "split": "all"}
    run = emergent.run(SYMBOLS, {"game": game, "data.meanings": "meanings.csv"})
    assert run.lexicon.iloc[0, :4].to_dict() == {"speaker": "ann", "score": "1", "frequency": "9", "place": "(0, 1)"}
    assert emergent.read_language(run.path).attributes == run.game.attributes


def test_format_settings_determine_the_objects():
    content = "size:wings:fins\n1.200:x:1\n900::\n"
    game = create_table_game(content, delimiter=":", decimal=",", blank="no")
    assert get_objects(game) == {("1200", "x", "1"), ("900", "no", "no")}
    assert get_objects(create_table_game("wings,fins\n1,\n,1\n")) == {("1", "absent"), ("absent", "1")}


def test_records_setting_selects_the_objects_of_a_json_file():
    animals = [{"kind": kind, "size": size} for kind, size in GRID]
    Path("objects.json").write_text(json.dumps({"animals": animals, "plants": [{"kind": "fern"}]}))
    setup = Setup(paths={"meanings": "objects.json"})
    with pytest.raises(DataError) as raised:
        emergent.create("game", "table", setup)
    assert raised.value.full_key == "records"
    assert get_objects(emergent.create("game", {"type": "table", "records": "animals"}, setup)) == GRID
