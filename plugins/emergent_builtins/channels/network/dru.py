"""The discretise/regularise unit of DIAL (Foerster et al., 2016), which turns continuous messages into bits."""

from typing import Annotated

import torch
from pydantic import Field

from emergent import Channel, Config, PerRun, Schedule, Signal


class DruConfig(Config):
    """Settings of the `dru` stage."""

    noise: Annotated[Schedule, PerRun] = 2.0
    """The standard deviation of the Gaussian noise that is added to each logit in training."""
    gain: Annotated[float, PerRun] = Field(8.0, gt=0)
    """The factor that converts a value to a logit. The continuous speaker's values are between -1 and 1."""


class Dru(Channel):
    """In training, each value is a noisy, differentiable sigmoid. In evaluation it is one bit: -1 or 1."""

    config: DruConfig
    packable = True
    shareable = True
    takes = "numbers"

    def forward(self, signal: Signal) -> Signal:
        """Map values (batch, time, size) to the range from -1 to 1."""
        if not self.training:
            return signal.with_data(torch.where(signal.data >= 0, 1.0, -1.0))
        logits = self.config.gain * signal.data + self.at(self.config.noise) * self.randn(*signal.data.shape)
        return signal.with_data(2 * logits.sigmoid() - 1)
