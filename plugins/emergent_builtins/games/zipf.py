"""Atomic meanings whose frequencies follow Zipf's law (Chaabouni et al., 2019). The listener names the meaning."""

import torch
from pydantic import Field
from torch import Tensor

from emergent import Config, ConfigError, Game, Play, Schedule, Signal
from emergent_builtins.games.sampling import grid


class ZipfConfig(Config):
    """The settings of `ZipfGame`."""

    meanings: int = Field(1000, ge=2, le=grid.MAX_VALUES)
    """The number of meanings. Each is named by its rank, starting at 1 for the most frequent."""
    exponent: float = Field(1.0, ge=0, le=10)
    """A meaning's frequency is 1 / rank ** exponent."""
    flatten: Schedule = 0.0
    """Training samples meanings in proportion to frequency ** (1 - flatten): by frequency at 0, and uniformly at 1.
    The weighted results always use the frequency itself."""
    impatient: bool = False
    """The listener guesses after every symbol, and each guess contributes to its loss (Rita et al., 2020)."""


class ZipfGame(Game):
    """A naming game with one attribute, whose values have a power-law distribution."""

    config: ZipfConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Set the meanings and their frequencies. None is held out."""
        config = self.config
        if torch.tensor(config.flatten).max() > 1:
            raise ConfigError(f"must be from 0 to 1, got {config.flatten}; use 1 for uniform sampling", "flatten")
        if not config.exponent:
            self.ignored["flatten"] = "with exponent = 0, the distribution is already uniform"
        self.attributes = {"rank": [str(index + 1) for index in range(config.meanings)]}
        self.splits = dict.fromkeys(["train", "all"], torch.arange(config.meanings, device=self.device)[:, None])
        ranks = torch.arange(1, config.meanings + 1, dtype=torch.float64, device=self.device)
        self.frequencies = ranks**-config.exponent

    def frequency_of(self, meanings: Tensor) -> Tensor:
        """Return the unnormalized frequency of each meaning, shape (count,)."""
        return self.frequencies[meanings[:, 0]]

    def sample(self, split: str, count: int) -> Tensor:
        """Sample meanings, shape (count, 1): by flattened frequency from ``train``, and otherwise uniformly."""
        if split != "train":
            return super().sample(split, count)
        weights = self.frequencies ** (1 - self.at(self.config.flatten))
        cdf = (weights.cumsum(0) / weights.sum())[:-1]
        return torch.bucketize(self.rand(count).double(), cdf, right=True)[:, None]

    def play(self, play: Play, meanings: Tensor, split: str) -> Tensor:
        """Play one round per meaning, and return 1 where the listener's final answer is correct, shape (batch,)."""
        received = play.say("speaker", "listener", meanings).heard
        if self.config.impatient and self.training:
            return self._play_prefixes(play, meanings, received)
        return play.answer("listener", target=meanings).correct[:, 0].float()

    def _play_prefixes(self, play: Play, meanings: Tensor, received: Signal) -> Tensor:
        """Request an answer for every prefix of the message. The loss is their mean, and the last gives the score."""
        answer_counts = received.lengths.clamp(min=1)  # An empty message also gets one answer.
        for length in range(1, received.data.shape[1] + 1):
            weight = (length <= answer_counts) / answer_counts
            answer = play.answer("listener", target=meanings, after=length, weight=weight)
        return answer.correct[:, 0].float()
