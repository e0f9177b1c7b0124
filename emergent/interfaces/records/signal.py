"""A batch of messages at any point between speaker and listener."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from emergent.base.errors import UnknownNameError, suggest


@dataclass(frozen=True)
class Signal:
    """A padded batch of messages: symbols, waveforms or feature frames."""

    data: Tensor
    """Shape (batch, time, ...). Symbols are one-hot, shape (batch, time, vocabulary), and zero after the end."""
    lengths: Tensor
    """The number of valid time steps, shape (batch,). Audio fills its window, so that this reveals no duration."""
    notes: dict[str, Any] = field(default_factory=dict)
    """Per-round metadata from channel stages, such as the room. Listeners never receive it."""
    spelling: Tensor | None = None
    """For a continuous message: the symbol indices that transcribe it, shape (batch, time)."""

    def with_data(self, data: Tensor, **notes: Any) -> Signal:
        """Return a copy with other data and the same ``lengths``.

        Args:
            data: The new data, shape (batch, time, ...).
            **notes: Metadata to add to ``notes``.
        """
        return replace(self, data=data, notes=self.notes | notes)

    @property
    def mask(self) -> Tensor:
        """A boolean mask of shape (batch, time), true for the valid time steps."""
        return torch.arange(self.data.shape[1], device=self.data.device) < self.lengths[:, None]

    def first(self, steps: int) -> Signal:
        """Return the first ``steps`` time steps, without ``notes`` and ``spelling``."""
        return Signal(self.data[:, :steps], self.lengths.clamp(max=steps))

    def symbols(self) -> list[tuple[int, ...]]:
        """Return each message's symbol indices without padding: ``spelling``, or else the argmax of ``data``."""
        indices = self.data.argmax(-1) if self.spelling is None else self.spelling
        return [tuple(row[:length]) for row, length in zip(indices.tolist(), self.lengths.tolist())]

    def words(self, labels: Sequence[str]) -> list[str]:
        """Return each message as symbol names separated by spaces. ``labels`` has the name of each symbol."""
        return [" ".join(labels[symbol] for symbol in message) for message in self.symbols()]

    @staticmethod
    def from_symbols(messages: Sequence[Sequence[int]], vocabulary: int, length: int = 1) -> Signal:
        """Create a one-hot signal of shape (batch, time, vocabulary) on the CPU.

        Args:
            messages: The symbol indices of each message.
            vocabulary: The number of symbols.
            length: The minimum size of the time axis.
        """
        length = max(length, *map(len, messages))
        padded = torch.tensor([[*message, *[-1] * (length - len(message))] for message in messages])
        return Signal((padded[..., None] == torch.arange(vocabulary)).float(), (padded >= 0).sum(1))

    @staticmethod
    def from_words(words: Sequence[str], labels: Sequence[str]) -> Signal:
        """Create a one-hot signal on the CPU. This is the inverse of `words`.

        Args:
            words: Each message as symbol names separated by spaces.
            labels: The name of each symbol.

        Raises:
            UnknownNameError: A name is not in ``labels``.
        """
        if unknown_names := {name for word in words for name in word.split()} - set(labels):
            name = min(unknown_names)
            raise UnknownNameError(f"'{name}' is not a symbol; put spaces between symbols; {suggest(name, labels)}")
        messages = [[labels.index(name) for name in word.split()] for word in words]
        return Signal.from_symbols(messages, len(labels))

    def to(self, device: str | torch.device) -> Signal:
        """Return a copy with ``data`` and ``lengths`` on ``device``."""
        return replace(self, data=self.data.to(device), lengths=self.lengths.to(device))
