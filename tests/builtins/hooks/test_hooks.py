"""The hooks that export rounds, track the language and stop training early."""

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import SPOKEN, SYMBOLS

import emergent


def test_exported_rounds_match_the_evaluated_accuracy():
    run = emergent.run(SPOKEN, ["evaluation.conditions=[stairway]"])
    results = run.evaluate(["channel.noise.snr_db=[0, 5]"], hooks=[emergent.create("hook", "rounds")])
    rounds = pd.read_csv(results.path / "rounds/train-stairway.csv").query("split == 'all'")
    assert len(rounds) == results.value("stairway", "all", "rounds")
    is_correct = rounds[["s1", "s2"]].to_numpy() == rounds[["answer_s1", "answer_s2"]].to_numpy()
    assert is_correct.mean() == pytest.approx(results.value("stairway", "all"))
    assert set(rounds.room) == {"stairway"}
    assert rounds.snr_db.between(0, 5).all()
    assert rounds["clip"].str.startswith("generated").all()
    assert list(rounds.drop_duplicates(["s1", "s2", "message"]).sort_values(["s1", "s2"]).message) == list(
        run.lexicon.message
    )


def test_snapshots_and_tensorboard_record_language_metrics():
    run = emergent.run(SYMBOLS | {"hooks": {"snapshots": {}, "tensorboard": {}}})
    assert (run.path / "history/train-12.csv").read_text() == (run.path / "lexicon.csv").read_text()
    logged = run.log.query("metric == 'distinct_messages'")
    assert list(logged.step) == [6, 12]
    assert logged.value.iloc[-1] == run.value("symbols", "train", "distinct_messages")
    events = EventAccumulator(str(run.path / "tensorboard/train")).Reload()
    assert [event.value for event in events.Scalars("distinct_messages")] == list(logged.value)


def test_snapshots_of_a_large_game_use_the_meanings_of_the_lexicon():
    large_game = {"game": {"attributes": 8, "values": 9}, "hooks": {"snapshots": {"metrics": []}}, "validate_every": 12}
    run = emergent.run(SYMBOLS | large_game, {"evaluation.conditions": []}, seed=3)
    assert (run.path / "history/train-12.csv").read_text() == (run.path / "lexicon.csv").read_text()


def test_early_stopping_ends_the_stage_at_the_target():
    run = emergent.run(SYMBOLS, {"hooks.early_stopping": {"metric": "reward", "target": 0.01}})
    assert run.log.step.max() == 6


def test_early_stopping_waits_for_patience_entries():
    hook = emergent.create("hook", {"type": "early_stopping", "patience": 2})
    log = [{"validation_accuracy": value} for value in (0.1, 0.5, 0.4, 0.5)]
    assert not hook.on_validation(log[:3])
    assert hook.on_validation(log)
