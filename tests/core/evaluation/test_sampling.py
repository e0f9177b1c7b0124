"""Evaluation draws independent random numbers in every block."""

import random

import numpy as np
import pytest
import torch
from tiny import SYMBOLS, build_scene

import emergent
from emergent.config.schema import EvaluationSettings


class GlobalNoise(emergent.Game):
    """Logs one number from each global generator per batch."""

    def build(self):
        self.attributes = {"side": ["0", "1"]}
        self.splits = {"train": torch.tensor([[0], [1]])}

    def play(self, play, meanings, split):
        play.log("numpy", np.random.rand())
        play.log("torch", torch.rand(()))
        play.log("python", random.random())
        return super().play(play, meanings, split)


@pytest.mark.parametrize("generator", ["numpy", "torch", "python"])
def test_global_generator_differs_in_every_block_and_is_reproducible(generator):
    trial = emergent.Trial(
        build_scene(SYMBOLS | {"game": {"type": GlobalNoise}}), "train", EvaluationSettings(min_rounds=9000)
    )
    draws = []
    trial.accuracy(lambda rounds: draws.append(rounds.figures[generator][0].item()))
    assert len(set(draws)) == len(draws) >= 3
    assert [rounds.figures[generator][0].item() for rounds in trial.rounds()] == draws
