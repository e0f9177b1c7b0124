"""A control speaker without symbols. Its message is max_length floats between -1 and 1.

The vocabulary is used only to write messages in the lexicon: the range is divided into one equal bin per symbol.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Choose, Signal, Speaker, SpeakerConfig, Spec, TeamGame


class ContinuousSpeakerConfig(SpeakerConfig):
    """Settings of the `continuous` speaker."""

    scale: float = Field(0.1, gt=0)
    """Standard deviation of the exploration noise in training. It is added before the tanh that bounds the values."""


class ContinuousSpeaker(Speaker):
    """Predicts the means of all values with a ReLU and a linear layer."""

    config: ContinuousSpeakerConfig
    packable = True

    def build(self) -> None:
        """Create the output layer, and set ``output`` to the kind ``numbers``."""
        hidden, length = self.config.hidden, self.config.max_length
        self.ignored["fixed_length"] = "the speaker always outputs max_length values"
        if self.setup.frozen:
            self.ignored["scale"] = "the speaker is frozen, so it does not explore"
        if isinstance(self.setup.game, TeamGame):
            self.ignored["scale"] = "a team's continuous messages are trained by gradients, without exploration"
        self.output = Spec(kind="numbers", size=1, length=length, labels=self.output.labels, fixed_length=True)
        self.numbers = nn.Sequential(nn.ReLU(), nn.Linear(hidden, length))

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return the values before the tanh, (batch, max_length, 1), for ``state`` (batch, hidden)."""
        mean = self.numbers(state).float()[..., None]
        states = state[:, None].expand(-1, self.output.length, -1)
        return choose(mean, states, scale=torch.full_like(mean, self.config.scale))

    def message(self, choices: Tensor) -> Signal:
        """Apply tanh to the output of `decode`. The spelling of a value is the index of its bin."""
        values, bin_count = choices.tanh(), len(self.output.labels)
        spelling = ((values[..., 0].detach() + 1) / 2 * bin_count).long().clamp(max=bin_count - 1)
        return Signal(values, torch.full_like(spelling[:, 0], self.output.length), spelling=spelling)
