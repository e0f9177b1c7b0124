"""The teacher's encoder in a concept game (Mu and Goodman, 2021), for sets of positive and negative examples."""

from typing import Any

from pydantic import Field
from torch import Tensor, nn

from emergent import Config, Encoder


class ExamplesConfig(Config):
    """Settings of the `examples` encoder."""

    encoder: dict[str, Any] = Field(default_factory=dict)
    """Config of the encoder that is applied to each example. Its type defaults to the kind of the examples."""


class ExamplesEncoder(Encoder):
    """Applies a linear layer to two prototypes: the mean vectors of the positive and of the negative examples."""

    config: ExamplesConfig
    packable = True
    takes = "examples"

    def build(self) -> None:
        """Create the per-example encoder and the linear layer."""
        example_spec = self.input.model_copy(update={"kind": self.input.labels[0], "labels": ()})
        self.encoder = self.child("encoder", {"type": example_spec.kind, **self.config.encoder}, input=example_spec)
        self.config.encoder = self.encoder.settings
        self.linear = nn.Linear(2 * self.setup.width, self.setup.width)

    def forward(self, examples: Tensor) -> Tensor:
        """Map ``examples`` (count, 2, examples, ...), with the positive set first, to vectors (count, width)."""
        vectors = self.encoder(examples.flatten(0, 2)).unflatten(0, examples.shape[:3])
        return self.linear(vectors.mean(2).flatten(1))
