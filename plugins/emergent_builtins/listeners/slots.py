"""A listener whose state has a slot per predicted attribute, each with learned attention over the message positions."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import AgentConfig, ConfigError, Listener, Schedule, Signal, scheduled


class SlotListenerConfig(AgentConfig):
    """Settings of the `slots` listener."""

    focus: Schedule = Field(0.0)
    """Weight of the penalty on the entropy of each slot's attention."""


class SlotListener(Listener):
    """The attention is initially uniform, so no attribute is tied to a position.

    Each slot has one embedding per symbol, shared by all positions. If the answers are not attributes, there is one
    slot per position.
    """

    config: SlotListenerConfig
    packable = True
    takes = "symbols"
    heads: ClassVar[dict[str, str]] = {"attributes": "slots"}

    def build(self) -> None:
        """Create the embeddings and attention logits. Raise `ConfigError` if ``hidden`` is below the slot count."""
        answers, hidden = self.setup.answers, self.config.hidden
        slot_count = len(answers.values) if answers and answers.kind == "attributes" else self.input.length
        if hidden < slot_count:
            raise ConfigError(f"must be >= {slot_count}, the number of slots, got {hidden}", "hidden")
        if self.input.length == 1:
            self.ignored["focus"] = "there is only one position to attend to"
        self.tokens = nn.Parameter(0.1 * torch.randn(slot_count, self.input.size, hidden // slot_count))
        self.attention = nn.Parameter(torch.zeros(slot_count, self.input.length))

    def hear(self, signal: Signal) -> Tensor:
        """Return the concatenated slots, zero-padded to (batch, hidden)."""
        symbols = signal.data[:, : self.input.length]  # Positions that did not exist in training are ignored.
        attention = self.attention.softmax(1)[:, : symbols.shape[1]]
        attended = torch.einsum("st,btv->sbv", attention, symbols)  # Symbols are zero after the end of a message.
        state = (attended @ self.tokens).transpose(0, 1).flatten(1)
        return nn.functional.pad(state, (0, self.config.hidden - state.shape[1]))

    def penalty(self, progress: float) -> Tensor:
        """Return the mean entropy of the slots' attention, weighted by ``focus``."""
        log_attention = self.attention.log_softmax(1)
        return -scheduled(self.config.focus, progress) * (log_attention.exp() * log_attention).sum(1).mean()
