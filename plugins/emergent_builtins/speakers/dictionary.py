"""A speaker whose positions attend over the attributes, and look their values up in one table of symbol scores.

The table is initially zero, so no attribute is tied to a position, and no value to a symbol. The values of an attribute
compete for symbols as in an auction: the price of a symbol that several values prefer rises until only one of them
still does. This is a mutual-exclusivity bias. All values count equally, whatever their frequency, so a rare value also
gets a unique symbol.

Each value is expressed by one symbol, so the speaker needs a symbol per value and a position per attribute.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Choose, Observation, ResourceLimitError, Signal, Turn, greedy
from emergent_builtins.speakers.attention import AttentionSpeakerBase, AttentionSpeakerConfig

MAX_TABLE_SIZE = 50_000_000


class DictionarySpeakerConfig(AttentionSpeakerConfig):
    """Settings of the `dictionary` speaker."""

    exclusivity: float = Field(1.0, ge=0, le=1)
    """Step size of the price update toward equal demand for all symbols. With 0, values can share a symbol."""


class DictionarySpeaker(AttentionSpeakerBase):
    """The prices are updated by Sinkhorn scaling, once per training turn."""

    config: DictionarySpeakerConfig
    packable = True

    def build(self) -> None:
        """Create the attention logits, the score table and the prices.

        Raises:
            ResourceLimitError: The table would have more than `MAX_TABLE_SIZE` entries.
        """
        super().build()
        values = self.input.values
        if sum(values) * self.options > MAX_TABLE_SIZE:
            raise ResourceLimitError(
                f"attribute values * symbols must be <= {MAX_TABLE_SIZE:,}, got {sum(values):,} * {self.options:,}. "
                "Use a smaller vocabulary.",
                "vocabulary",
            )
        if not self._has_listening_speaker():
            self.ignored["hidden"] = (
                "it sizes the state from earlier messages, and no speaker of this game receives any"
            )
        self.table = nn.Parameter(torch.zeros(sum(values), self.options))
        self.prices = nn.Buffer(torch.zeros(len(values), self.options))
        # Maps the listener's state to an offset of the attention logits.
        self.steering = nn.Parameter(torch.zeros(self.config.hidden, *self.attention.shape))
        value_counts = torch.tensor(values)
        self.attribute_of = nn.Buffer(torch.arange(len(values)).repeat_interleave(value_counts), persistent=False)
        self.even_demand = nn.Buffer(value_counts[:, None] / self.options, persistent=False)

    def _has_listening_speaker(self) -> bool:
        roles = self.setup.game.roles if self.setup.game else {}
        return any(roles[speaker].hears for role in roles.values() for speaker in role.speakers)

    def compute_net_scores(self) -> Tensor:
        """Return the score table minus the prices, shape (values of all attributes, options)."""
        return self.table - self.prices[self.attribute_of]

    def forward(self, observation: Observation | None, choose: Choose = greedy, memory: Tensor | None = None) -> Signal:
        """Return the messages for ``observation``. ``memory`` (batch, hidden), if given, conditions the attention."""
        assert observation
        value_scores = observation.encode(
            lambda meanings: nn.functional.embedding(meanings + self.offsets, self.compute_net_scores())
        )
        if memory is None:
            log_attention = self.compute_log_attention()
            memory = value_scores.new_zeros(len(value_scores), self.config.hidden)
        else:
            log_attention = self._compute_conditional_log_attention(memory)
        scores = log_attention.softmax(-1) @ value_scores
        return self.message(choose(scores, memory[:, None].expand(-1, self.config.max_length, -1)))

    def _compute_conditional_log_attention(self, memory: Tensor) -> Tensor:
        return (self.compute_log_attention() + torch.einsum("bh,hta->bta", memory, self.steering)).log_softmax(2)

    def compute_turn_log_attention(self, turn: Turn) -> Tensor:
        """Return the log attention used in ``turn``, conditioned on the messages that the agent had received."""
        if turn.time == 0:  # No message precedes the first move.
            return super().compute_turn_log_attention(turn)
        return self._compute_conditional_log_attention(turn.decisions.states[:, 0])

    def penalty(self, turn: Turn, progress: float) -> Tensor:
        """Update the prices, and return the attention penalties."""
        self._update_prices()  # `penalty` is called once per training turn, and never in evaluation.
        return super().penalty(turn, progress)

    @torch.no_grad()
    def _update_prices(self) -> None:
        """Take one Sinkhorn step. With as many symbols as values, equal demand makes the assignment one-to-one."""
        demand = torch.zeros_like(self.prices).index_add(0, self.attribute_of, self.compute_net_scores().softmax(1))
        self.prices.add_(self.config.exclusivity * (demand / self.even_demand + 1e-6).log())
