import pytest
import torch
from tiny import SYMBOLS, build_plan

from emergent import (
    UnknownNameError,
)
from emergent.training.step import train_step
from emergent_builtins.optimizers.recent_rewards import RecentRewards

BY_MEANING = {"optimizer.type": "reinforce", "optimizer.baseline": "meaning"}


def test_baseline_tracks_recent_reward_per_context():
    recent, contexts = RecentRewards(), torch.tensor([[0, 1], [1, 0], [1, 1], [0, 1]])
    for rewards in [[9.0, 9.0, 9.0, 9.0]] * 30 + [[1.0, -5.0, 3.0, 1.0]] * 30:
        baselines = recent(contexts, torch.tensor(rewards))
    assert baselines.tolist() == pytest.approx([1, -5, 3, 1], abs=0.05)


def test_baseline_is_independent_of_same_round_reward():
    contexts = torch.tensor([[0], [0], [1]])
    first, second = (RecentRewards()(contexts, torch.tensor([reward, 2.0, 4.0])) for reward in (0.0, 64.0))
    assert first[0] == second[0] == pytest.approx(3)


def test_unknown_baseline_note_is_rejected():
    overrides = BY_MEANING | {"channel.order": ["truncation"], "optimizer.baseline_notes": ["cuts"]}
    with pytest.raises(UnknownNameError, match=r"'cuts'.*'cut'") as raised:
        train_step(build_plan(SYMBOLS, overrides).stages[0], 0, 0, "float32")
    assert raised.value.full_key == "optimizer.baseline_notes"
