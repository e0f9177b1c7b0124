"""The games in the manual's guide train successfully, and produce the results that it describes."""

from pathlib import Path

import guide
import pandas as pd
import pytest
import torch

import emergent
from emergent import ConfigError, DataLeakError, IncompatibleComponentsError, PluginError


def run_guide_experiment(name, overrides=()):
    Path("my_games.py").write_text("\n".join(guide.BLOCKS))
    for title, text in guide.EXPERIMENTS.items():
        Path(f"{title}.toml").write_text(text)
    return emergent.run(f"{name}.toml", {"threads": 1, "evaluation.standard_error": 0.005, **dict(overrides)})


@pytest.mark.parametrize(
    "name", ["Clock", "WhichTime", "Glimpses", "Colours", "Hurry", "Impatient", "Corridor", "TwoListeners"]
)
@pytest.mark.slow
def test_guide_game_passes_contract_check(name):
    assert "packable" in emergent.check_plugin("game", getattr(guide, name))


def test_evaluation_uses_the_group_size_of_training():
    run = run_guide_experiment("glimpses")
    train_accuracy = run.log.query("metric == 'train_accuracy'").value.iloc[-1]
    assert run.value("symbols") > 0.75  # Chance is 1/8.
    assert run.value("symbols") == pytest.approx(train_accuracy, abs=0.08)
    rounds = next(emergent.Trial(run.scene("symbols"), "train").rounds())
    assert all(len(set(group)) == 8 for group in rounds.meanings.view(-1, 8).tolist())
    target_view = rounds.answers[0].sees[torch.arange(len(rounds.score)), rounds.answers[0].target[:, 0]]
    assert not (target_view == rounds.turns[0].meanings).all(1).any()
    with pytest.raises(ConfigError, match="8") as raised:
        run_guide_experiment("glimpses", {"batch_size": 20})
    assert raised.value.full_key == "batch_size"


def test_float_answers_match_in_listen_and_exported_rounds():
    run = run_guide_experiment("colours")
    assert run.value("symbols", "train", "distance") < 0.4  # Saying nothing gives 1.26.
    words = run.agent("speaker").speak([{"red": 3, "green": 0, "blue": 3}])
    (answer,) = run.agent("listener").listen(words, names=True)
    assert answer == pytest.approx({"r": 1, "g": -1, "b": 1}, abs=0.5)
    evaluation = run.evaluate(hooks=[emergent.create("hook", "rounds")])
    rounds = pd.read_csv(evaluation.path / "rounds/train-symbols.csv")
    errors = rounds[["answer_r", "answer_g", "answer_b"]].to_numpy() - (
        rounds[["red", "green", "blue"]].to_numpy() / 1.5 - 1
    )
    assert ((errors**2).sum(1) ** 0.5).mean() == pytest.approx(run.value("symbols", "train", "distance"))
    row = rounds.query("red == 3 and green == 0 and blue == 3").iloc[0]
    assert (row.message, row.answer_r) == (words[0], pytest.approx(answer["r"], abs=1e-5))


def test_reward_is_recorded_per_agent():
    run = run_guide_experiment("hurry")
    assert run.value("symbols") > 0.8  # Saying nothing gives 1/3.
    meanings = run.game.splits["all"]
    beliefs = torch.tensor(run.agent("listener").listen(run.agent("speaker").speak(meanings)))[:, 0]
    for role, bias in (("speaker", 0.05), ("listener", 0)):
        expected = -5 * (beliefs - meanings[:, 0] / 12 - bias).abs().mean()
        assert run.value("symbols", "all", f"reward_{role}") == pytest.approx(float(expected), abs=1e-5)
        assert f"reward_{role}" in set(run.log.metric)
    with pytest.raises(ConfigError, match="log_probability"):
        run_guide_experiment("hurry", {"optimizer.reward": "log_probability"})


@pytest.mark.slow
def test_impatient_listener_is_correct_after_first_symbol():
    run = run_guide_experiment("impatient")
    assert run.value("symbols") > 0.9
    assert run.value("symbols", "train", "accuracy_after_1") > 0.85
    assert run.value("symbols", "train", "mean_length") < 2


@pytest.mark.parametrize("optimizer", ["reinforce", pytest.param("dqn", marks=pytest.mark.slow)])
def test_listener_learns_actions_from_reward(optimizer):
    run = run_guide_experiment("corridor", {"agents.listener.optimizer": {"type": optimizer, "learning_rate": 0.005}})
    assert ("entropy_listener" in set(run.log.metric)) == (optimizer == "reinforce")
    assert run.value("symbols") > 0.85  # Chance is 1/7.


def test_two_listeners_learn_from_one_message():
    run = run_guide_experiment("two")
    assert run.value("symbols") > 0.9
    assert run.value("symbols", "train", "right_before_hearing") == 0.5


class ClockWithPrefixAnswer(guide.Clock):
    def play(self, play, meanings, split):
        score = super().play(play, meanings, split)
        play.answer("listener", target=meanings, after=1, weight=0 * score)
        play.log("message", score)
        return score


def test_export_ignores_prefix_answer_and_separates_metric_from_message_column():
    run_guide_experiment(
        "clock", {"game.type": ClockWithPrefixAnswer, "hooks.rounds": {}, "evaluation.splits": ["train"]}
    )
    rounds = pd.read_csv(next(Path("runs").glob("*/rounds/*.csv")))
    accuracy = (rounds.answer_hour == rounds.hour).mean() / 2 + (rounds.answer_half == rounds.half).mean() / 2
    assert accuracy == pytest.approx(rounds.score.mean())
    assert rounds.figure_message.equals(rounds.score)


def test_speak_accepts_integer_meanings_when_speaker_sees_a_view():
    run = run_guide_experiment("colours", {"steps": 100})
    meanings, speaker = run.lexicon[["red", "green", "blue"]].astype(int).to_numpy(), run.agent("speaker")
    assert speaker.speak(meanings.tolist()) == speaker.speak(meanings / 1.5 - 1) == list(run.lexicon.message)


class TwoActionsWithoutObservation(guide.Corridor):
    def play(self, play, meanings, split):
        play.say("speaker", "listener", meanings)
        return (play.act("listener") == 0) / 2 + (play.act("listener") == 1) / 2


def test_recurrent_agent_distinguishes_moves_without_observation():
    assert (
        run_guide_experiment("corridor", {"game.type": TwoActionsWithoutObservation, "steps": 300}).value("symbols")
        == 1
    )


class SwappedTarget(guide.Clock):
    def play(self, play, meanings, split):
        play.say("speaker", "listener", meanings)
        return play.answer("listener", target=meanings.flip(1)).correct.float().mean(1)


class LeakingSplit(guide.Clock):
    def build(self):
        super().build()
        self.splits["test"] = self.splits["train"][:3]


class ConflictingMetricName(guide.Clock):
    def play(self, play, meanings, split):
        play.log("loss_speaker", 1.0)
        return super().play(play, meanings, split)


@pytest.mark.parametrize(
    ("overrides", "error_type", "token"),
    [
        ({"game.type": SwappedTarget}, PluginError, r"\[12, 2\]"),
        ({"game.type": LeakingSplit}, DataLeakError, "'test'"),
        ({"game.type": ConflictingMetricName}, PluginError, "'loss_speaker'"),
        (
            {"game.type": ClockWithPrefixAnswer, "agents.listener.optimizer.type": "reinforce"},
            IncompatibleComponentsError,
            r"agents\.listener\.optimizer\.type",
        ),
    ],
)
def test_game_that_would_produce_wrong_results_is_rejected(overrides, error_type, token):
    with pytest.raises(error_type, match=token):
        run_guide_experiment("clock", overrides)


def test_prefix_answer_is_rejected_for_audio_input():
    with pytest.raises(IncompatibleComponentsError, match="frames") as raised:
        emergent.check({"extends": "acoustic/e2e", "game": {"type": guide.Impatient}})
    assert raised.value.full_key == "channel.order"
