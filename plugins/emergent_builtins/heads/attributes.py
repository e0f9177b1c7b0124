"""A head that predicts a value for every attribute."""

import torch
from torch import Tensor, nn

from emergent import Candidates, Head


class AttributeHead(Head):
    """A linear classifier per attribute, trained with cross-entropy."""

    packable = True
    takes = "attributes"

    def build(self) -> None:
        """Create the linear layer, and the mask of the values that each attribute does not have."""
        values = self.input.values
        self.linear = nn.Linear(self.setup.width, len(values) * max(values))
        self.absent = nn.Buffer(torch.arange(max(values)) >= torch.tensor(values)[:, None], persistent=False)

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Return logits (batch, attributes, values). Those beyond an attribute's value count are -1e9."""
        logits = self.linear(state).float().unflatten(1, self.absent.shape)
        return logits.masked_fill(self.absent, -1e9) if min(self.input.values) < max(self.input.values) else logits
