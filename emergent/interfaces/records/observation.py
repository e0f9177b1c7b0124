"""What an agent sees in a batch of rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Observation:
    """A set of items, and the index of the items that each round sees. An item is encoded once for all rounds."""

    meanings: Tensor
    """The items, shape (items, ...): integer rows, or floating-point views."""
    data: Any
    """The encoder's input for those items."""
    index: Tensor
    """The indices of each round's items, shape (batch,) or (batch, candidates)."""
    shared: bool = True
    """False if ``index`` is ``arange(items)``, so that no gather is needed."""

    @staticmethod
    def of(meanings: Tensor, show: Callable[[Tensor], Any], candidates: bool | None = None) -> Observation:
        """Create an observation with a separate item for every round, or for every candidate.

        Args:
            meanings: Shape (batch, ...) or (batch, candidates, ...). Integers are passed through ``show``. A
                floating-point tensor is a view, which the encoder receives unchanged.
            show: The game's `Game.show`.
            candidates: Whether axis 1 holds candidates. By default, it does for an integer tensor with three axes.
        """
        if candidates is None:
            candidates = meanings.dim() == 3 and not meanings.is_floating_point()
        items = meanings.flatten(0, 1) if candidates else meanings
        index_shape = meanings.shape[:2] if candidates else meanings.shape[:1]
        index = torch.arange(len(items), device=items.device).view(index_shape)
        return Observation(items, items if items.is_floating_point() else show(items), index, shared=False)

    @property
    def rows(self) -> Tensor:
        """The ``meanings`` that each round sees, shape (batch, ...) or (batch, candidates, ...)."""
        return self.meanings[self.index] if self.shared else self.meanings.unflatten(0, self.index.shape)

    def encode(self, encoder: Callable[[Any], Tensor]) -> Tensor:
        """Encode every item once, and gather the vectors of each round.

        Args:
            encoder: Maps ``data`` to a tensor of shape (items, width).

        Returns:
            Shape (batch, width) or (batch, candidates, width).
        """
        return self.spread(encoder(self.data))

    def spread(self, vectors: Tensor) -> Tensor:
        """Gather the vectors of each round's items.

        Args:
            vectors: Shape (items, width).

        Returns:
            Shape (batch, width) or (batch, candidates, width).
        """
        gathered = vectors.index_select(0, self.index.flatten()) if self.shared else vectors
        return gathered.unflatten(0, self.index.shape)
