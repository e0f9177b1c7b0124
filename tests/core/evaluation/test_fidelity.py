"""Evaluation plays the same game as training, and its held-out splits contain no training data."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from tiny import GRAPHS, SPOKEN, SYMBOLS

import emergent
from emergent import Observation, Run, Trial, UserError
from emergent.base.errors import ConfigError, DataLeakError, IncompatibleComponentsError
from emergent_builtins.games.attributes import AttributeGame


class MaskedGame(AttributeGame):
    """The speaker never sees the first attribute."""

    def play(self, play, meanings, split):
        play.say("speaker", "listener", meanings * torch.tensor([0, 1]))
        play.log("training", float(self.training))
        return play.answer("listener", target=meanings).correct.float().mean(1)


def test_lexicon_matches_played_messages_and_game_is_in_evaluation_mode():
    overrides = {"game": SYMBOLS["game"] | {"type": MaskedGame}, "speaker.encoder.gain": 30, "hooks.rounds": True}
    run = emergent.run(SYMBOLS, overrides)
    rounds = pd.read_csv(run.path / "rounds/train-symbols.csv", dtype=str, keep_default_na=False)
    assert set(map(tuple, rounds[["s1", "s2", "message"]].to_numpy())) == set(map(tuple, run.lexicon.to_numpy()))
    assert run.lexicon.groupby("s2").message.nunique().max() == 1 < run.lexicon.message.nunique()
    assert run.agent("speaker").speak(run.lexicon[["s1", "s2"]].to_dict("records")) == list(run.lexicon.message)
    assert run.value("symbols", "train", "training") == 0
    assert set(run.log.query("metric == 'training'").value) == {1}


@pytest.mark.parametrize("rows", [[[0.5, 1.25], [0.25, 1.5]], [[-1, 2], [0, -3], [-1, 2]], [[2**40, 1], [1, 2**40]]])
def test_observation_preserves_floats_and_negative_values(rows):
    observation = Observation.of(torch.tensor(rows), lambda meanings: meanings)
    assert observation.encode(lambda data: data).tolist() == observation.rows.tolist() == rows


def test_attribute_encoder_rejects_out_of_range_values():
    encoder = emergent.create(
        "encoder", "attributes", emergent.Setup(emergent.Spec(kind="attributes", values=(2, 2)), width=3)
    )
    for row in ([0, -1], [2, 0], [0.5, 0]):
        with pytest.raises(UserError):
            encoder(torch.tensor([row]))


def test_batch_norm_is_evaluated_with_the_statistics_of_the_final_weights():
    overrides = {"speaker.encoder.batch_norm": True, "batch_size": 64, "evaluation.splits": ["train"]}
    run = emergent.run(GRAPHS, overrides | {"optimizer.learning_rate": 0.05})
    encoder, inputs = run.agent("speaker").speaker.encoder, []
    encoder.norm.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    encoder(run.game.show(run.game.splits["train"]))
    torch.testing.assert_close(
        (encoder.norm.running_mean, encoder.norm.running_var), (inputs[0].mean(0), inputs[0].var(0))
    )


def test_evaluate_skips_a_condition_that_fits_only_an_earlier_stage():
    stages = {"first": {"channel": {"order": []}, "listener": {"type": "symbols", "hidden": 8}}, "second": {}}
    overrides = {"conditions.symbols.channel.order": [], "evaluation.conditions": ["symbols", "clean"]}
    run = emergent.run(SPOKEN | {"stages": stages}, overrides)
    assert set(Run(run.path).evaluate().results.condition) == {"clean"}
    assert set(run.evaluate(stage="first").results.condition) == {"symbols"}
    with pytest.raises(IncompatibleComponentsError, match="frames") as raised:
        run.evaluate(["evaluation.conditions=[symbols]"])
    assert raised.value.full_key == "conditions.symbols"


def test_results_include_uniform_and_frequency_weighted_means():
    Path("t.csv").write_text("kind,size,frequency\na,x,90\na,y,6\nb,x,3\nb,y,1\n")
    run = emergent.run(
        SYMBOLS | {"game": {"type": "table", "split": "all"}}, ["data.meanings=t.csv", "speaker.encoder.gain=30"]
    )
    words, frequencies = list(run.lexicon.message), torch.tensor([0.9, 0.06, 0.03, 0.01])
    is_correct = (torch.tensor(run.agent("listener").listen(words)) == run.game.splits["all"]).float()
    lengths = torch.tensor([float(len(word.split())) for word in words])
    for name, values in {"accuracy": is_correct.mean(1), "exact": is_correct.amin(1), "mean_length": lengths}.items():
        assert run.value("symbols", "all", name) == pytest.approx(float(values.mean()))
        assert run.value("symbols", "all", f"weighted_{name}") == pytest.approx(float(values @ frequencies))


def test_large_split_is_sampled_uniformly_despite_frequencies():
    Path("t.csv").write_text("kind,size,frequency\na,x,1000\na,y,1\nb,x,1\nb,y,1\n")
    run = emergent.run(SYMBOLS | {"game": {"type": "table", "split": "all"}}, ["data.meanings=t.csv"])
    rounds = next(Trial(run.scene("symbols"), "train", max_listed=2).rounds(2000))
    assert rounds.meanings.float().mean(0).tolist() == pytest.approx([0.5, 0.5], abs=0.05)


def test_curves_log_any_split_and_early_stopping_rejects_the_test_split():
    run = emergent.run(SYMBOLS, ["curves=[test]"])
    assert run.log.query("metric == 'test_accuracy'").value.iloc[-1] == run.value("symbols", "test")
    assert "train_accuracy" not in set(run.log.metric)
    with pytest.raises(ConfigError) as raised:
        emergent.run(SYMBOLS, {"curves": ["test"], "hooks.early_stopping": {"metric": "test_accuracy", "patience": 1}})
    assert raised.value.full_key == "hooks.early_stopping.metric"


@pytest.mark.parametrize("experiment", [SYMBOLS, GRAPHS, SYMBOLS | {"game": {"attributes": 6, "values": 10}}])
def test_resplitting_is_a_leak_in_evaluate_load_and_later_stages(experiment):
    quick = {"steps": 1, "evaluation.splits": ["test"], "metrics": dict.fromkeys(["topsim", "disentanglement"], False)}
    run = emergent.run(experiment, quick, out="run")
    with pytest.raises(DataLeakError, match="'test'"):
        run.evaluate(["game.split_seed=1"])
    assert run.evaluate(["game.split_seed=1", "evaluation.splits=[train]"]).rows()
    with pytest.raises(DataLeakError, match="'test'"):
        emergent.check(experiment, quick | {"game.split_seed": 1, "agents.speaker.load": "run"})
    with pytest.raises(DataLeakError, match="'test'"):
        emergent.check(experiment | {"stages": {"one": {"game": {"split": "all"}}, "two": {}}}, quick)


def test_exported_rounds_prefix_attributes_that_clash_with_columns():
    Path("t.csv").write_text("speaker,score\nann,low\nann,high\nben,low\nben,high\n")
    run = emergent.run(
        SYMBOLS | {"game": {"type": "table", "split": "all"}}, ["data.meanings=t.csv", "hooks.rounds=true"]
    )
    rounds = pd.read_csv(run.path / "rounds/train-symbols.csv").query("split == 'all'")
    is_correct = (
        rounds[["meaning_speaker", "meaning_score"]].to_numpy() == rounds[["answer_speaker", "answer_score"]].to_numpy()
    )
    assert set(rounds.meaning_speaker) == {"ann", "ben"}
    assert is_correct.mean() == pytest.approx(rounds.score.mean()) == run.value("symbols", "all")


def test_game_min_rounds_applies_to_symbols_but_not_to_audio():
    overrides = {"game.distractors": 1, "game.split": "all", "evaluation.conditions": ["clean"], "steps": 0}
    assert emergent.run(SPOKEN, overrides).value("clean", metric="rounds") < 1000
    symbol_overrides = overrides | {"evaluation.conditions": ["symbols"]}
    assert emergent.run(SYMBOLS, symbol_overrides, out="symbols").value("symbols", metric="rounds") >= 50_000
