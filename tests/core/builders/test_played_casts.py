"""Strangers are the pairs that never played in training."""

from statistics import fmean

import pytest
from tiny import SYMBOLS

import emergent

POPULATION = SYMBOLS | {
    "population": {"sizes": {"speaker": 2, "listener": 3}},
    "metrics": {"population": {"rounds": 16}, "topsim": False},
    "evaluation": SYMBOLS["evaluation"] | {"splits": ["train"]},
}


class RecordPairs:
    passive = True

    def __init__(self):
        self.pairs = set()

    @emergent.hook
    def on_step(self, rounds):
        self.pairs.add((rounds.turns[0].speaker, rounds.turns[0].listener))


class StopEarly:
    @emergent.hook
    def on_validation(self):
        return True


def get_played_pairs(run, **overrides):
    return {tuple(cast.values()) for cast in run.scenes(overrides=overrides)["symbols"].played_casts}


def test_pairs_that_early_stopping_left_out_are_strangers():
    recorder = RecordPairs()
    run = emergent.run(POPULATION, {"validate_every": 4}, hooks=[recorder, StopEarly()])
    assert len(recorder.pairs) == 4
    assert get_played_pairs(run) == recorder.pairs
    (matrix,) = (detail for detail in run.details if detail["metric"] == "pair_accuracy")
    expected = fmean(
        value
        for speaker, row in zip(matrix["rows"], matrix["values"])
        for listener, value in zip(matrix["columns"], row)
        if (speaker, listener) not in recorder.pairs
    )
    assert run.value("symbols", metric="accuracy_strangers") == pytest.approx(expected)
    assert run.evaluate().value("symbols", metric="accuracy_strangers") == pytest.approx(expected)


def test_pairs_of_earlier_stages_count_unless_an_agent_is_reset():
    recorder = RecordPairs()
    stages = {"one": {"steps": 6}, "two": {"steps": 0, "agents": {"listener1": {"reset": True}}}}
    run = emergent.run(
        {key: value for key, value in POPULATION.items() if key != "steps"} | {"stages": stages}, hooks=[recorder]
    )
    assert len(recorder.pairs) == 6
    assert get_played_pairs(run) == {pair for pair in recorder.pairs if pair[1] != "listener1"}


def test_extension_adds_the_pairs_that_it_plays():
    recorder = RecordPairs()
    run = emergent.run(POPULATION, {"steps": 2}, hooks=[recorder])
    run = emergent.extend(run.path, 3, hooks=[recorder])
    assert len(recorder.pairs) == 5
    assert get_played_pairs(run) == recorder.pairs


def test_loaded_agents_have_played_only_with_agents_of_their_own_run():
    first = emergent.run(POPULATION, {"steps": 6}, out="first")
    loads = {f"agents.{name}.load": "first" for name in ("speaker1", "listener2")}
    second = emergent.run(POPULATION, {"steps": 0} | loads, out="second")
    assert get_played_pairs(second) == {("speaker1", "listener2")}
    pairs = get_played_pairs(first, **{"agents.speaker2.load": "second"})
    assert pairs == {("speaker1", f"listener{index}") for index in (1, 2, 3)}
