"""The phrasebook speaker and listener, and the metric and the report section that use a run's dictionary."""

from pathlib import Path

import pytest
from pages import iter_table_rows, render_section
from tiny import SYMBOLS, build_scene

import emergent
from emergent import ConfigError, DataError, Trial, Undefined

TABLE = (
    "form,meaning\n" + "".join(f"{v},s2={v}\n" for v in range(4)) + "".join(f"{4 + v} {v},s1={v}\n" for v in range(4))
)
PHRASEBOOK = {
    "speaker": {"type": "phrasebook", "vocabulary": 8, "max_length": 3},
    "listener": {"type": "phrasebook"},
    "data.morphemes": "morphemes.csv",
}
EXPERIMENT = {key: value for key, value in SYMBOLS.items() if key not in ("speaker", "listener")}


@pytest.fixture(autouse=True)
def write_table():
    Path("morphemes.csv").write_text(TABLE)


@pytest.mark.parametrize("game", [{}, {"distractors": 3, "split": "all"}])
def test_induced_phrasebook_listener_understands_a_compositional_speaker(game):
    scene = build_scene(EXPERIMENT, PHRASEBOOK | {"game": game, "listener": {}})
    trial = Trial(scene, "train")
    assert trial.language.words() == [f"{second} {4 + first} {first}" for first, second in trial.meanings.tolist()]
    assert emergent.create("metric", "morphemes").of_play(trial)["phrasebook_listener_accuracy"] == 1


def test_phrasebook_speaker_stands_in_for_the_speaker_of_a_trained_listener():
    overrides = {"listener": {"type": "linear"}, "steps": 60, "agents.listener.optimizer.learning_rate": 0.05}
    run = emergent.run(EXPERIMENT, PHRASEBOOK | overrides | {"metrics.morphemes": {}, "checkpoint_every": 60})
    results = run.results.query("split == 'all'").set_index("metric").value
    assert results["phrasebook_speaker_accuracy"] == results["accuracy"] > 0.9
    assert results["morpheme_count"] == 8
    entries, glosses = iter_table_rows(render_section("dictionary", run))
    assert (len(entries), len(glosses)) == (9, 17)
    Path("morphemes.csv").unlink()
    assert run.agent("speaker").speak([[2, 3]]) == ["3 6 2"]


def test_phrasebook_listener_is_restored_from_its_checkpoint():
    run = emergent.run(EXPERIMENT, PHRASEBOOK | {"speaker": {"vocabulary": 8, "max_length": 3}, "steps": 2})
    Path("morphemes.csv").unlink()
    assert run.agent("listener").listen(["3 6 2", "5 1 0"]) == [[2, 3], [1, 0]]


def test_dictionary_of_an_untrained_listener_does_not_raise_its_accuracy():
    trial = Trial(build_scene(EXPERIMENT, PHRASEBOOK | {"listener": {}}), "all")
    assert emergent.create("metric", "morphemes").of_play(trial)["phrasebook_speaker_accuracy"] < 0.5


def test_phrasebook_accuracies_are_undefined_in_a_dialogue():
    trial = Trial(build_scene(SYMBOLS, {"game": {"type": "dialogue", "attributes": 2, "values": 3}}), "train")
    assert all(isinstance(value, Undefined) for value in emergent.create("metric", "morphemes").of_play(trial).values())


@pytest.mark.parametrize(
    ("overrides", "error_type", "token"),
    [
        ({"data.morphemes": ""}, ConfigError, "data.morphemes"),
        ({"speaker": {"type": "phrasebook", "vocabulary": 4}}, DataError, "'4'"),
        ({"game.values": 3}, DataError, "s2=3"),
        ({"game.type": "colours", "speaker": {}}, ConfigError, "listener.type.*phrasebook"),
    ],
)
def test_table_that_does_not_fit_the_experiment_is_rejected(overrides, error_type, token):
    with pytest.raises(error_type, match=token):
        build_scene(EXPERIMENT, PHRASEBOOK | overrides)
