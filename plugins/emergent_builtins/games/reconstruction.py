"""The task of reconstructing a vector. Its score is max(0, 1 - squared error / variance)."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from emergent import DataError, Play, Spec


class Reconstruction(nn.Module):
    """Requests the listener's reconstruction of a vector, and scores it.

    Args:
        mean: The mean of each feature over the training objects, shape (features,).
        std: The standard deviation of each feature over the training objects, shape (features,).
        use_raw_units: Divide all errors by one common scale, which preserves the proportions of the data's units.
            Otherwise each feature's error is divided by its own standard deviation.
        feature_names: The labels of the answer's columns, or an empty tuple.

    Attributes:
        answers: The spec of the listener's answer.

    Raises:
        DataError: Every feature is constant over the training objects.
    """

    def __init__(self, mean: np.ndarray, std: np.ndarray, use_raw_units: bool, feature_names: tuple[str, ...]) -> None:
        super().__init__()
        if not std.any():
            raise DataError("all training objects are identical, so their variance is 0; provide objects that differ")
        nonzero_std = np.where(std > 0, std, 1)
        self.mean = nn.Buffer(torch.from_numpy(mean), persistent=False)
        self.std = nn.Buffer(torch.from_numpy(nonzero_std), persistent=False)
        scale = np.ones_like(nonzero_std) if use_raw_units else nonzero_std
        scale = scale * np.sqrt(np.mean((std / scale) ** 2))  # At this scale, the features' mean variance is 1.
        self.answers = Spec(
            kind="numbers", size=len(mean), labels=feature_names, centre=tuple(mean), spread=tuple(scale)
        )

    def play_answer(self, play: Play, standardized: Tensor) -> Tensor:
        """Request the listener's answer in the data's units, log its errors, and return the scores, shape (batch,).

        Args:
            play: The current batch of rounds, in which the listener has received its message.
            standardized: The standardized targets, shape (batch, features).
        """
        target = self.mean + self.std * standardized
        answer = play.answer("listener", target=target)
        assert answer.losses is not None
        squared_distance, relative_error = (answer.choice - target).square().sum(1), answer.losses.mean(1)
        play.log("distance", squared_distance.sqrt())
        play.log("squared_error", squared_distance / target.shape[1])
        play.log("relative_error", relative_error)
        return (1 - relative_error).clamp(min=0)

    def compute_chance(self, blocks: Iterable[np.ndarray]) -> float:
        """Return the mean score of always answering with the training mean, over ``blocks`` of (rows, features)."""
        centre, scale = np.array(self.answers.centre), np.array(self.answers.spread)
        relative_errors = np.concatenate([(((block - centre) / scale) ** 2).mean(1) for block in blocks])
        return float((1 - relative_errors).clip(min=0).mean())
