"""A listener that sums one learned vector per (position, symbol) pair."""

from torch import Tensor, nn

from emergent import IncompatibleComponentsError, Listener, Signal


class LinearListener(Listener):
    """For messages of one symbol, this is the receiver of the graph paper."""

    packable = True

    def build(self) -> None:
        """Create the linear layer. It is an `IncompatibleComponentsError` if the input is not symbols or numbers."""
        if self.input.kind not in ("symbols", "numbers"):
            raise IncompatibleComponentsError(
                f"'linear' takes symbols or numbers but would be given {self.input.kind}; "
                "choose another type, or change channel.order",
                "type",
            )
        self.linear = nn.Linear(self.input.length * self.input.size, self.config.hidden)

    def hear(self, signal: Signal) -> Tensor:
        """Return the state (batch, hidden) for one-hot symbols or numbers (batch, time, size)."""
        symbols = signal.data  # Zero after the end of a message, so no mask is needed.
        # The padding is negative for a message that is longer than those in training, which truncates it.
        return self.linear(nn.functional.pad(symbols, (0, 0, 0, self.input.length - symbols.shape[1])).flatten(1))
