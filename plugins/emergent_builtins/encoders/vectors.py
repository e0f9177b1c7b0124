"""The encoder for feature vectors."""

from torch import Tensor, nn

from emergent import Encoder


class VectorEncoder(Encoder):
    """Applies one linear layer."""

    packable = True
    takes = "vectors"

    def build(self) -> None:
        """Create the linear layer."""
        self.linear = nn.Linear(self.input.size, self.setup.width)

    def forward(self, vectors: Tensor) -> Tensor:
        """Map ``vectors`` (count, size) to (count, width)."""
        return self.linear(vectors.float())
