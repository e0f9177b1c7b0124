"""The end-to-end listener of the acoustic paper (Eloff et al., section 3.2)."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from emergent import AgentConfig, Listener, Signal, fixed_shapes
from emergent_builtins.networks.acoustic_model import AcousticModel, build_frontend


class EndToEndConfig(AgentConfig):
    """Settings of the `e2e` listener."""

    filters: list[PositiveInt] = Field([8, 16], min_length=1)
    """Output channels of each convolution. A kernel spans 3 frames and 5 bands."""
    retention: float = 2.0
    """Added to the initial bias of the GRU's update gates. At 0, each frame replaces about half of the state."""


class EndToEndListener(Listener):
    """Applies convolutions to the spectrogram, and then a GRU."""

    config: EndToEndConfig
    packable = True
    takes = "frames"

    def build(self) -> None:
        """Create the acoustic model."""
        self.model = AcousticModel(build_frontend(self, self.config.filters), self.config.hidden, self.config.retention)

    def hear(self, signal: Signal) -> Tensor:
        """Return the GRU's state after each signal's last frame, (batch, hidden). It is zero for an empty signal."""
        if not fixed_shapes() and bool((signal.lengths == signal.data.shape[1]).all()):
            return self.model(signal.data)[-1]
        rows = torch.arange(len(signal.data), device=signal.data.device)
        return self.model(signal.data, signal.mask)[signal.lengths - 1, rows] * (signal.lengths > 0)[:, None]
