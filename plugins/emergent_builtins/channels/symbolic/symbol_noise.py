"""A noisy channel for symbols, with substitutions, deletions and insertions."""

from typing import Annotated

import torch
from pydantic import Field

from emergent import Channel, Config, PerRun, Signal, is_zero, one_hot
from emergent_builtins.channels.symbolic.strings import compact_symbols


class SymbolNoiseConfig(Config):
    """Settings of the `symbol_noise` stage."""

    substitute: Annotated[float, PerRun] = Field(0.1, ge=0, le=1)
    """Probability that a symbol is replaced by a different one."""
    delete: Annotated[float, PerRun] = Field(0.0, ge=0, le=1)
    """Probability that a symbol is deleted."""
    insert: Annotated[float, PerRun] = Field(0.0, ge=0, le=1)
    """Probability that a random symbol is inserted after a symbol."""


class SymbolNoise(Channel):
    """The errors are sampled independently for each symbol."""

    config: SymbolNoiseConfig
    packable = True
    shareable = True
    takes = "symbols"

    def build(self) -> None:
        """Set ``output``. Insertions double the maximum length."""
        if self.input.size == 1:
            self.ignored["substitute"] = "the vocabulary has only one symbol"
        if self.config.insert or self.config.delete:
            length = self.input.length * (2 if self.config.insert else 1)
            self.output = self.input.model_copy(update={"length": length, "fixed_length": False})

    def forward(self, signal: Signal) -> Signal:
        """Return the corrupted one-hot symbols, shape (batch, time, vocabulary)."""
        config, size, shape, mask = self.config, self.input.size, signal.data.shape[:2], signal.mask
        substitutes = (signal.data.argmax(-1) + 1 + self.randint(max(size - 1, 1), *shape)) % size
        is_substituted = self.rand(*shape, 1) < config.substitute
        symbols = torch.where(is_substituted, one_hot(substitutes, signal.data), signal.data)
        keep = mask & (self.rand(*shape) >= config.delete)
        if not is_zero(config.insert):
            insertions = one_hot(self.randint(size, *shape), signal.data)
            symbols = torch.stack([symbols, insertions], 2).flatten(1, 2)
            keep = torch.stack([keep, mask & (self.rand(*shape) < config.insert)], 2).flatten(1)
        return Signal(*compact_symbols(symbols, keep, symbols.shape[1]), signal.notes)
