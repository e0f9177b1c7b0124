"""`Agent.listen` and the exported rounds agree with play, with several listeners and with several turns."""

import pandas as pd
import pytest
import torch
from tiny import QUICK

import emergent
from emergent import DataError, Role, Spec

SMALL = QUICK | {
    "steps": 40,
    "speaker": {"hidden": 16, "vocabulary": list("abcd"), "max_length": 2, "fixed_length": True},
    "listener": {"hidden": 16},
    "optimizer": {"type": "gumbel", "learning_rate": 0.02},
    "agents": {"listener": {"optimizer": {"learning_rate": 0.02}}},
}
DIGIT, PAIR = Spec(kind="attributes", values=(3,)), Spec(kind="attributes", values=(3, 3))


class Pairs(emergent.Game):
    def build(self):
        self.attributes = {"left": list("xyz"), "right": list("pqr")}
        self.splits = {"train": torch.cartesian_prod(torch.arange(3), torch.arange(3))}


class TwoListeners(Pairs):
    @property
    def roles(self):
        listener = Role(hears="speaker", answers=PAIR)
        return {"speaker": Role(sees=PAIR), "listener": listener, "bystander": listener}

    def play(self, play, meanings, split):
        play.say("speaker", ["listener", "bystander"], meanings)
        return sum(play.answer(role, target=meanings).correct.float().mean(1) for role in ("listener", "bystander")) / 2


def test_exported_rounds_have_input_and_answer_of_every_listener():
    overrides = {"channel.order": ["symbol_noise"], "channel.symbol_noise.substitute": 0.3, "hooks.rounds": {}}
    run = emergent.run(SMALL | {"game": {"type": TwoListeners}}, overrides)
    rounds = pd.read_csv(next(run.path.glob("rounds/*.csv")))
    assert (rounds.heard != rounds.heard_by_bystander).any()
    accuracy = 0
    for role, heard in {"listener": rounds.heard, "bystander": rounds.heard_by_bystander}.items():
        exported = rounds[[f"answer_{role}_left", f"answer_{role}_right"]].to_numpy()
        answers = run.agent(role).listen(list(heard), names=True)
        assert exported.tolist() == [list(answer.values()) for answer in answers]
        accuracy += (exported == rounds[["left", "right"]].to_numpy()).mean(1) / 2
    assert accuracy == pytest.approx(rounds.score.to_numpy())


class TwoTurns(Pairs):
    remembers = False

    @property
    def roles(self):
        return {"speaker": Role(sees=DIGIT), "listener": Role(hears="speaker", answers=PAIR, remembers=self.remembers)}

    def play(self, play, meanings, split):
        for column in meanings.split(1, 1):
            play.say("speaker", "listener", column)
        return play.answer("listener", target=meanings).correct.float().mean(1)


class TwoTurnsWithMemory(TwoTurns):
    remembers = True


@pytest.mark.parametrize("game", [TwoTurns, TwoTurnsWithMemory])
def test_listen_matches_play_for_words_with_several_turns(game):
    run = emergent.run(SMALL | {"game": {"type": game}})
    listener, words = run.agent("listener"), list(run.lexicon.message)
    (rounds,) = emergent.Trial(run.scene("symbols"), "train").play(run.game.splits["train"])
    assert listener.listen(words) == rounds.answers[0].choice.tolist()
    for turn in (0, 1):  # The answer depends on both turns.
        assert listener.listen([word.split(" | ")[turn] for word in words]) != listener.listen(words)
    with pytest.raises(DataError, match=r"\[1, 2\]"):
        listener.listen(["a b | c d", "a b"])
