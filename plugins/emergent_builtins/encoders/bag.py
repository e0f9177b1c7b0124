"""The baseline for graph encoders: a multilayer perceptron on a bag of node features, which ignores the edges."""

from typing import Any

from torch import Tensor, nn

from emergent import Encoder


class BagEncoder(Encoder):
    """The bag has one count per (property, type) pair. For graphs from files, it is the sum of the node features."""

    packable = True
    takes = "graphs"

    def build(self) -> None:
        """Create the two-layer perceptron."""
        width = self.setup.width
        self.layers = nn.Sequential(nn.Linear(self.input.extra["bag"], width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, graphs: Any) -> Tensor:
        """Map ``graphs.bag`` (count, features) to vectors (count, width)."""
        return self.layers(graphs.bag)
