"""A name that changes its index is an error for an agent that is loaded or continues."""

import itertools
from pathlib import Path

import pytest
from tiny import SYMBOLS, build_plan

import emergent
from emergent.base.errors import IncompatibleComponentsError

TABLE = SYMBOLS | {"game": {"type": "table", "split": "all"}, "steps": 0}


def write_table(values):
    Path(f"{values}.csv").write_text("\n".join(map(",".join, ["xy", *itertools.product(values, "efg")])))
    return {"data.meanings": f"{values}.csv"}


def test_moved_value_is_an_error_and_new_values_are_valid():
    emergent.run(TABLE, write_table("bcd"), out="trained")
    load = {"agents.speaker.load": "trained"}
    build_plan(TABLE, load | write_table("pqr"))
    with pytest.raises(IncompatibleComponentsError, match="'b' at index 0") as raised:
        build_plan(TABLE, load | write_table("bca"))
    assert raised.value.full_key == "agents.speaker.load"


def test_moved_value_is_an_error_in_evaluation():
    emergent.run(TABLE, write_table("bcd"), out="trained")
    run = emergent.run(TABLE, write_table("bca"), out="renamed")
    with pytest.raises(IncompatibleComponentsError) as raised:
        run.evaluate({"agents.listener.load": "trained"})
    assert raised.value.full_key == "agents.listener.load"


@pytest.mark.parametrize(
    ("section", "field", "key"),
    [("game", "columns", "stages.two.game"), ("speaker", "vocabulary", "speaker.vocabulary")],
)
def test_reordering_between_stages_is_an_error(section, field, key):
    stages = {"one": {section: {field: ["x", "y"]}}, "two": {section: {field: ["y", "x"]}}}
    with pytest.raises(IncompatibleComponentsError, match="'x' at index 0") as raised:
        build_plan(TABLE | {"stages": stages}, write_table("bcd"))
    assert raised.value.full_key == key
