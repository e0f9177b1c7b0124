"""The mean of the encoded messages, as in CommNet (Sukhbaatar et al., 2016)."""

from torch import Tensor

from emergent import Combiner


class MeanCombiner(Combiner):
    """It has no parameters, and does not depend on the number or the order of the senders."""

    packable = True

    def forward(self, queries: Tensor, messages: Tensor, mask: Tensor) -> Tensor:
        """Return the mean of the messages that each receiver hears, shape (batch, receivers, width)."""
        weights = mask / mask.sum(2, keepdim=True).clamp(min=1)
        return weights * messages if messages.shape[1] == 1 else weights @ messages  # Small products are slow.
