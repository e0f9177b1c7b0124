"""The dialogue game with simultaneous questions, as in Task & Talk, and the agents' memory."""

import itertools

import pytest
import torch
from tiny import build_scene

import emergent
from emergent import ConfigError, Signal

LINEAR_DESCRIBER = {"agents.describer.speaker": {"type": "linear", "hidden": 32}}
"""Unlike the preset's describer, this one's output depends on its input before training."""


def test_task_and_talk_splits_match_paper():
    splits = build_scene("best/task-and-talk").game.splits
    trained, unseen = ({tuple(row[:3]) for row in splits[name].tolist()} for name in ("train", "test"))
    assert (len(trained), len(unseen), len(trained | unseen)) == (51, 13, 64)
    expected = {(*values, *task) for values in unseen for task in itertools.permutations(range(3), 2)}
    assert sorted(map(tuple, splits["test"].tolist())) == sorted(expected)


def test_asker_answers_both_questions_after_last_exchange():
    scene = build_scene("best/task-and-talk")
    rounds = scene.play(torch.tensor([[3, 1, 2, 2, 0], [0, 3, 1, 1, 2]]))
    (answer,) = rounds.answers
    assert [turn.speaker for turn in rounds.turns] == ["asker", "describer"] * 2
    assert answer.time > rounds.turns[-1].time
    assert answer.target.tolist() == [[2, 3], [3, 1]]


@pytest.mark.parametrize("forgets", [True, False])
def test_reply_ignores_earlier_question_only_if_describer_forgets(forgets):
    scene = build_scene("best/task-and-talk", LINEAR_DESCRIBER | {"game.describer_forgets": forgets})

    def get_last_reply(first_question):
        symbols = iter([first_question, 0, 0, 0])

        def replace_message(message):
            return Signal(torch.eye(message.data.shape[2])[next(symbols)].expand_as(message.data), message.lengths)

        return scene.play(scene.game.splits["test"], tamper=replace_message).turns[-1].decisions.scores

    assert torch.equal(get_last_reply(1), get_last_reply(2)) == forgets


def test_muted_asker_is_independent_of_task():
    scene = build_scene("best/task-and-talk", LINEAR_DESCRIBER | {"game.muted": True})
    one_object = scene.game.splits["test"][:6]
    for turn in scene.play(one_object).turns:
        torch.testing.assert_close(turn.decisions.scores, turn.decisions.scores[:1].expand(6, -1, -1))


@pytest.mark.parametrize(
    ("changes", "key"), [({"game.questions": 4}, "game.questions"), ({"game.validation": 0.8}, "game.test")]
)
def test_invalid_settings_are_rejected(changes, key):
    with pytest.raises(ConfigError) as raised:
        emergent.check("best/task-and-talk", changes)
    assert raised.value.full_key == key


@pytest.mark.slow
def test_task_and_talk_is_solved_for_unseen_objects():
    assert emergent.run("best/task-and-talk", {"threads": 1}).value("symbols", "test", "exact") > 0.9
