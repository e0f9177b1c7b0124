"""The Gaussian-noise control of Dessì et al. (2021)."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from pydantic import Field

from emergent import Config, Metric, Trial, Undefined, Value
from emergent_builtins.games.images.game import ImageGame


class NoiseControlConfig(Config):
    """The settings of the metric ``noise_control``."""

    images: int = Field(1024, ge=2, le=100_000)
    """The number of noise images. Each is the target of one round. It is raised to the number of candidates."""


class NoiseControl(Metric):
    """``noise_accuracy``, in [0, 1], is the accuracy of the trained agents on images of Gaussian noise.

    Compare it with ``accuracy`` and ``chance``. Agents that also succeed on noise communicate about low-level pixel
    statistics, and not about the content of the images.
    """

    config: NoiseControlConfig

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return ``noise_accuracy``, which is undefined unless the listener selects the speaker's image."""
        game = trial.scene.game
        if not isinstance(game, ImageGame) or game.config.task not in ("same", "augmented"):
            return {"noise_accuracy": Undefined('it requires an image game whose task is "same" or "augmented"')}
        image_count = max(self.config.images, game.config.distractors + 1)
        noise_trial = replace(trial, scene=replace(trial.scene, game=game.get_noise_game(image_count)))
        scores = torch.cat([rounds.score for rounds in noise_trial.rounds(image_count)])
        return {"noise_accuracy": float(scores.mean())}
