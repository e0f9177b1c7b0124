"""The `Combiner` interface, which merges the messages that a member of a team hears in one step."""

from torch import Tensor

from emergent.interfaces.component import Component


class Combiner(Component):
    """Maps a set of encoded messages to one vector per receiver. The size of each vector is ``setup.width``."""

    interface = "combiner"

    def forward(self, queries: Tensor, messages: Tensor, mask: Tensor) -> Tensor:
        """Combine the messages that each receiver hears.

        Args:
            queries: The encoded observation of each receiver, shape (batch, receivers, width).
            messages: The result of `Listener.hear` for each sender, shape (batch, senders, width).
            mask: True where a receiver hears a sender's non-empty message, shape (batch, receivers, senders).

        Returns:
            Shape (batch, receivers, width). It must be zero for a receiver that hears nothing.
        """
        raise NotImplementedError
