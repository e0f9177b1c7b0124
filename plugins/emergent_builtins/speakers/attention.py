"""A speaker with learned attention over the attributes for each message position.

The attention is initially uniform, so no attribute is tied to a position, and no value to a symbol. Three optional
penalties encourage structure without prescribing one: on diffuse attention, on attributes that no position attends to,
and on positions whose symbol varies.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Choose, Observation, Schedule, Speaker, SpeakerConfig, Turn, is_zero, scheduled


class AttentionSpeakerConfig(SpeakerConfig):
    """Settings of the `attention` speaker."""

    focus: Schedule = Field(0.0)
    """Weight of the penalty on the entropy of each position's attention."""
    coverage: Schedule = Field(0.0)
    """Weight of the penalty for an attribute that no position attends to."""
    thrift: Schedule = Field(0.0)
    """Weight of the penalty on the entropy of each position's symbols. It makes a redundant position constant."""
    pace: float = Field(1.0, gt=0)
    """Factor on the attention logits, which sets how fast they change relative to the other parameters. With a high
    value, an attribute is often left unattended."""


class AttentionSpeakerBase(Speaker):
    """Holds the attention logits and their penalties. A subclass maps the attended values to symbol scores."""

    config: AttentionSpeakerConfig
    takes = "attributes"

    def build(self) -> None:
        """Create the attention logits, shape (max_length, attributes)."""
        self.ignored["encoder"] = "the speaker attends to the attributes directly"
        if len(self.input.values) == 1:
            self.ignored |= dict.fromkeys(["focus", "coverage", "pace"], "there is only one attribute to attend to")
        self.offsets = nn.Buffer(torch.tensor(self.input.offsets), persistent=False)
        self.attention = nn.Parameter(torch.zeros(self.config.max_length, len(self.input.values)))

    def compute_log_attention(self) -> Tensor:
        """Return the log of the attention weights, shape (max_length, attributes)."""
        return (self.config.pace * self.attention).log_softmax(1)

    def compute_turn_log_attention(self, turn: Turn) -> Tensor:
        """Return the log attention used in ``turn``: (batch, max_length, attributes), with batch 1 if it is shared."""
        return self.compute_log_attention()[None]

    def penalty(self, turn: Turn, progress: float) -> Tensor:
        """Return the weighted sum of the ``focus``, ``coverage`` and ``thrift`` penalties."""
        config, log_attention = self.config, self.compute_turn_log_attention(turn)
        attention_entropy = -(log_attention.exp() * log_attention).sum(2).mean()
        # The probability that no position attends to an attribute is a product over the positions.
        miss_probability = (1 - log_attention.exp()).clamp(min=1e-12).log().sum(1).exp()
        coverage_loss = -(1 + 1e-6 - miss_probability.mean(0)).log().mean()
        total = (
            scheduled(config.focus, progress) * attention_entropy + scheduled(config.coverage, progress) * coverage_loss
        )
        if is_zero(config.thrift):
            return total
        mean_policy = turn.decisions.scores.softmax(-1).mean(0)
        symbol_entropy = -(mean_policy * (mean_policy + 1e-12).log()).sum(1).mean()
        return total + scheduled(config.thrift, progress) * symbol_entropy


class AttentionSpeaker(AttentionSpeakerBase):
    """Each position averages the embeddings of the attribute values by its attention, and has a linear readout."""

    packable = True

    def build(self) -> None:
        """Create the attention logits, the value embeddings and the readouts."""
        super().build()
        config = self.config
        self.tokens = nn.Embedding(sum(self.input.values), config.hidden)
        self.readout = nn.Parameter(
            0.1 * torch.randn(config.max_length, config.hidden, self.options) / config.hidden**0.5
        )
        self.bias = nn.Parameter(torch.zeros(config.max_length, self.options))

    def encode(self, observation: Observation | None, memory: Tensor | None) -> Tensor:
        """Return a state for each position, shape (batch, max_length, hidden)."""
        assert observation
        states = observation.encode(
            lambda meanings: self.compute_log_attention().exp() @ self.tokens(meanings + self.offsets)
        )
        return states if memory is None else torch.tanh(states + memory[:, None])

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return one-hot symbols (batch, max_length, options), chosen for all positions at once."""
        return choose(torch.einsum("bth,tho->bto", state, self.readout) + self.bias, state)
