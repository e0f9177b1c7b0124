"""Scaled dot-product attention over the encoded messages, similar to TarMAC (Das et al., 2019)."""

from pydantic import Field
from torch import Tensor, nn

from emergent import Combiner, Config


class AttentionCombinerConfig(Config):
    """Settings of the `attention` combiner."""

    key_size: int = Field(16, ge=1, le=16_384)
    """The size of a query and of a key."""


class AttentionCombiner(Combiner):
    """A receiver's observation gives the query, and each message gives a key and is the value."""

    config: AttentionCombinerConfig
    packable = True

    def build(self) -> None:
        """Create the query and key projections."""
        self.query = nn.Linear(self.setup.width, self.config.key_size)
        self.key = nn.Linear(self.setup.width, self.config.key_size, bias=False)

    def forward(self, queries: Tensor, messages: Tensor, mask: Tensor) -> Tensor:
        """Return a weighted mean of the messages that each receiver hears, shape (batch, receivers, width)."""
        logits = self.query(queries) @ self.key(messages).mT / self.config.key_size**0.5
        return (logits.masked_fill(~mask, -1e9).softmax(2) * mask) @ messages
