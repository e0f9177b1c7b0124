"""A speaker that scores all positions at once with one linear layer."""

from torch import Tensor, nn

from emergent import Choose, Speaker


class LinearSpeaker(Speaker):
    """With max_length = 1, this is the sender of the graph paper."""

    packable = True

    def build(self) -> None:
        """Create the output layer."""
        self.scores = nn.Linear(self.config.hidden, self.config.max_length * self.options)

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return one-hot symbols (batch, max_length, options) for ``state`` (batch, hidden)."""
        scores = self.scores(state).unflatten(1, (-1, self.options))
        return choose(scores, state[:, None].expand(-1, scores.shape[1], -1))
