"""A head that predicts each attribute from a separate, equally sized slice of the state."""

import torch
from torch import Tensor, nn

from emergent import IncompatibleComponentsError
from emergent_builtins.heads.attributes import AttributeHead


class SlotLinear(nn.Module):
    """A block-diagonal linear layer, with one block per slot. It has no bias, which would penalize rare values."""

    def __init__(self, slot_count: int, in_features: int, out_features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.5 * torch.randn(slot_count, in_features, out_features) / in_features**0.5)

    def forward(self, state: Tensor) -> Tensor:
        """Map the first slot_count * in_features columns of ``state`` to (batch, slot_count * out_features)."""
        slot_count, in_features, _ = self.weight.shape
        slots = state[:, : slot_count * in_features].unflatten(1, (slot_count, in_features))
        return torch.einsum("bsi,sio->bso", slots, self.weight).flatten(1)


class SlotHead(AttributeHead):
    """The prediction of one attribute cannot use the features of another."""

    packable = True

    def build(self) -> None:
        """Create the per-slot layer. Raise `IncompatibleComponentsError` if the state has too few features."""
        super().build()
        values, width = self.input.values, self.setup.width
        if width < len(values):
            raise IncompatibleComponentsError(
                f"the slots head requires listener.hidden >= {len(values)}, the number of attributes, got {width}",
                "type",
            )
        self.linear = SlotLinear(len(values), width // len(values), max(values))  # type: ignore[assignment]
