"""The length cost that `Optimizer` subtracts from the reward."""

import pytest
from tiny import SYMBOLS, build_plan

import emergent
from emergent.training.step import play_batch


class RedeclaredConfig(emergent.OptimizerConfig):
    length_cost: emergent.Schedule = 0.01


class RewardAsLoss(emergent.Optimizer):
    config: RedeclaredConfig

    def choose(self, scores, state):
        return emergent.one_hot((scores + self.gumbel(scores)).argmax(-1), scores)

    def speaking_loss(self, turn, rounds):
        return -rounds.score.mean()


def test_length_cost_applies_when_config_redeclares_it():
    scene = build_plan(SYMBOLS, {"optimizer": {"type": RewardAsLoss, "length_cost": 0.5}}).stages[0].scene
    rounds, _, metrics = play_batch(scene, 16, "float32", 1, 0.0)
    mean_length = rounds.turns[0].message.lengths.float().mean()
    assert mean_length > 0
    assert float(metrics["loss_speaker"]) == pytest.approx(float(0.5 * mean_length - rounds.score.mean()))
