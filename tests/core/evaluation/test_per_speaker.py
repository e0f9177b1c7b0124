"""A population's language is measured and saved for each speaker."""

import pytest
from tiny import SYMBOLS, build_scene

import emergent
from emergent import Matrix, Trial, Undefined
from emergent.cli.display import show_run
from emergent.interfaces.records.metric_values import combine_speaker_values

POPULATION = SYMBOLS | {
    "steps": 2,
    "population": {"sizes": {"speaker": 2, "listener": 2}},
    "game": {"attributes": 2, "values": 4, "split": "all"},
}
SPEAKERS = ["speaker1", "speaker2"]
LENGTHS = {"speaker.fixed_length": True, "agents.speaker1.speaker.max_length": 2}


class WordLength(emergent.Metric):
    per_speaker = True

    def of_language(self, language):
        return {"word_length": float(len(language.messages[0]))}

    def of_play(self, trial):
        return {"sent_length": float(next(trial.rounds(1)).turns[0].message.lengths[0])}


def test_metrics_are_reported_per_speaker_with_their_mean():
    run = emergent.run(POPULATION, LENGTHS | {"metrics.length.type": WordLength})
    for metric in ("word_length", "sent_length"):
        names = [f"{metric}_speaker1", f"{metric}_speaker2", metric]
        assert [run.value("symbols", metric=name) for name in names] == [2, 3, 2.5]


def test_lexicons_and_snapshots_name_their_speaker(capsys):
    run = emergent.run(POPULATION, LENGTHS | {"hooks.snapshots.metrics": ["usage"]})
    assert run.info["lexicon"]["speakers"] == SPEAKERS
    show_run(run)
    assert "The words are those of speaker1" in capsys.readouterr().out
    assert run.rows("lexicon.csv") == run.rows("lexicons/speaker1.csv")
    for name in SPEAKERS:
        expected = run.agent(name).speak(run.game.splits["all"].tolist())
        assert [row["message"] for row in run.rows(f"lexicons/{name}.csv")] == expected
        assert [row["message"] for row in run.rows(f"history/{name}/train-2.csv")] == expected
    logged = dict(zip(run.log.metric, run.log.value))
    assert [logged[f"mean_length{suffix}"] for suffix in ("_speaker1", "_speaker2", "")] == [2, 3, 2.5]


def test_dialogue_language_belongs_to_both_speakers():
    dialogue = build_scene("frontier/dialogue", {"population.sizes.asker": 2})
    assert [set(name.split("_")) for name in Trial(dialogue, "train").split_by_speaker()] == [
        {"asker1", "describer"},
        {"asker2", "describer"},
    ]


def test_mean_is_undefined_if_one_speaker_is():
    matrix = Matrix(["a"], ["b"], [[1.0]])
    values = combine_speaker_values(
        {"one": {"x": 1.0, "y": 0.1, "table": matrix}, "two": {"x": Undefined("it is silent"), "y": 0.3}}
    )
    assert values["x"] == Undefined("for two, it is silent")
    assert values["y"] == pytest.approx(0.2)
    assert values["table_one"] == matrix
    assert "table" not in values
