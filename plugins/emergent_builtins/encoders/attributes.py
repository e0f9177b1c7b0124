"""The attribute encoder of the acoustic paper."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Config, Encoder, PerRun, PluginError, fixed_shapes


class AttributeEncoderConfig(Config):
    """Settings of the `attributes` encoder."""

    gain: Annotated[float, PerRun] = Field(1.0, gt=0)
    """Factor on the output. With a higher value, the vectors of meanings start further apart and change faster."""


class AttributeEncoder(Encoder):
    """Applies a linear layer to the concatenated one-hot vectors of the attribute values."""

    config: AttributeEncoderConfig
    packable = True
    takes = "attributes"

    def build(self) -> None:
        """Create the linear layer."""
        self.offsets = nn.Buffer(torch.tensor(self.input.offsets), persistent=False)
        self.sizes = nn.Buffer(torch.tensor(self.input.values), persistent=False)
        self.linear = nn.Linear(sum(self.input.values), self.setup.width)

    def forward(self, meanings: Tensor) -> Tensor:
        """Map value indices (count, attributes) to vectors (count, width).

        Raises:
            PluginError: The game passed floats, or indices outside the range that its `Role` declares.
        """
        if not fixed_shapes() and (meanings.is_floating_point() or ((meanings < 0) | (meanings >= self.sizes)).any()):
            raise PluginError(
                f"game: attribute observations must be integers >= 0 and < {list(self.input.values)}, got "
                f"{meanings.dtype} from {meanings.min().item():g} to {meanings.max().item():g}. Declare more values in "
                "the Role, or use Spec(kind='vectors', size=...) for floats."
            )
        zeros = meanings.new_zeros(len(meanings), self.linear.in_features, dtype=torch.float32)
        return self.config.gain * self.linear(zeros.scatter(1, meanings + self.offsets, 1.0))
