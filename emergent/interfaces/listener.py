"""The `Listener` interface, which maps messages and observations to a hidden state, and that state to an answer."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent.base.config import AnyDict
from emergent.base.defaults import DEFAULT_COMBINER
from emergent.base.errors import PluginError
from emergent.interfaces.combiner import Combiner
from emergent.interfaces.component import Component
from emergent.interfaces.encoder import NetworkConfig, create_encoder
from emergent.interfaces.head import Candidates, Head
from emergent.interfaces.records.observation import Observation
from emergent.interfaces.records.signal import Signal


class AgentConfig(NetworkConfig):
    """The base class of a listener's config."""

    head: AnyDict = Field(default_factory=dict)
    """The settings of the head, which computes the answer. Its type defaults to the kind of the game's answer."""
    combiner: AnyDict = Field(default_factory=dict)
    """In a team game, the settings of the combiner, which merges simultaneous messages. Its type defaults to mean."""


class Listener(Component):
    """Encodes a received signal as a hidden state, from which its `Head` computes an answer.

    A subclass implements `hear`. The encoder and the head are created before `build` is called.
    """

    interface = "listener"
    config: AgentConfig
    heads: ClassVar[dict[str, str]] = {}
    """The type of the default head by kind of answer, where that type is not the name of the kind."""

    def _build_layers(self) -> None:
        self.encoder = create_encoder(self, self.config, self.setup.sees)
        self.head = self._create_head()
        self.recollection = None
        if message_spec := self.setup.remembers:
            self.recollection = RecurrentMemory(self.config.hidden, message_spec.length * message_spec.size)
        self.combiner = self._create_combiner()
        self.build()

    def _create_combiner(self) -> Combiner | None:
        if not self.setup.combines:
            self.ignored["combiner"] = "this agent hears no simultaneous messages"
            return None
        settings, seed = DEFAULT_COMBINER | self.config.combiner, int(torch.randint(2**62, ()))
        combiner = self.child("combiner", settings, input=self.setup.combines, width=self.config.hidden, seed=seed)
        self.config.combiner = combiner.settings
        return combiner

    def _create_head(self) -> Head | None:
        answer_spec = self.setup.answers
        if not answer_spec:
            self.ignored["head"] = "this agent gives no answer"
            return None
        settings = {"type": self.heads.get(answer_spec.kind, answer_spec.kind), **self.config.head}
        seed = int(torch.randint(2**62, ()))
        head = self.child("head", settings, input=answer_spec, width=self.config.hidden, seed=seed)
        self.config.head = head.settings
        return head

    def hear(self, signal: Signal) -> Tensor:
        """Encode a batch of messages.

        Args:
            signal: The channel's output, as described by ``self.input``. Its data has shape (batch, time, ...).

        Returns:
            The state, shape (batch, hidden). It must not depend on padding, whose length differs among conditions.
        """
        raise NotImplementedError

    def hear_each(self, signal: Signal) -> Tensor:
        """Return the state after each time step of ``signal``, shape (batch, time, hidden).

        The default calls `hear` once per prefix. A recurrent listener can override it to use one pass.
        """
        return torch.stack([self.hear(signal.first(step + 1)) for step in range(signal.data.shape[1])], 1)

    def remember(self, earlier: Tensor, latest: Tensor) -> Tensor:
        """Combine the agent's state with the encoding of another message in the same round.

        Args:
            earlier: The state so far, shape (batch, hidden).
            latest: The result of `hear` for the new message, shape (batch, hidden).

        Returns:
            The new state, shape (batch, hidden): a GRU update if `Role.remembers` is set, and otherwise
            ``latest + earlier / 2``.
        """
        return self.recollection.update(earlier, latest) if self.recollection else latest + earlier / 2

    def look(self, state: Tensor, observation: Observation) -> Tensor:
        """Combine the agent's state with an observation.

        Args:
            state: The state so far, shape (batch, hidden).
            observation: One item per round.

        Returns:
            The new state, shape (batch, hidden).

        Raises:
            PluginError: The agent's `Role` has no ``sees``.
        """
        if not self.encoder:
            raise PluginError("game: it passes an observation to a listener whose Role has no sees; set Role.sees")
        encoding = observation.encode(self.encoder)
        return self.recollection.update(state, encoding) if self.recollection else torch.tanh(state + encoding)

    def answer(self, state: Tensor, observation: Observation | None = None) -> Tensor:
        """Compute the head's output from a state.

        Args:
            state: Shape (batch, hidden).
            observation: The candidates, if `Head.picks` is true. Otherwise an optional input for `look`.

        Returns:
            The result of `Head.forward`. For attributes and candidates, its shape is (batch, slots, options).

        Raises:
            PluginError: The agent's `Role` has no ``answers``, or the head needs candidates and there are none.
        """
        if not self.head:
            raise PluginError("game: it requests an answer from an agent whose Role has no answers; set Role.answers")
        if not self.head.picks:
            return self.head(self.look(state, observation) if observation else state, None)
        if not observation or not self.encoder:
            raise PluginError("game: a listener that picks needs candidates; set Role.sees, and pass sees= to answer()")
        return self.head(state, Candidates(self.encoder(observation.data), observation))

    def penalty(self, progress: float) -> Tensor | float:
        """Return a scalar regularization loss, which is added to the loss of any optimizer. By default, it is 0.

        Args:
            progress: The completed fraction of the stage, from 0 to 1.
        """
        return 0.0

    def forward(self, signal: Signal, observation: Observation | None = None) -> Tensor:
        """Return ``self.answer(self.hear(signal), observation)``."""
        return self.answer(self.hear(signal), observation)


class RecurrentMemory(nn.Module):
    """A GRU over everything that an agent sees, hears and says in a round.

    Args:
        hidden_size: The size of the state.
        message_size: The number of elements in one of the agent's messages, or 0 if it never speaks.
    """

    def __init__(self, hidden_size: int, message_size: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(hidden_size, hidden_size)
        self.cell.bias_hh.data.view(3, -1)[1] += 2  # Bias the update gate towards keeping the state.
        self.own_words = nn.Linear(message_size, hidden_size) if message_size else None

    def update(self, state: Tensor, inputs: Tensor) -> Tensor:
        """Return the next state. The arguments and the result have shape (batch, hidden)."""
        return self.cell(inputs, state.to(inputs.dtype))

    def update_with_message(self, state: Tensor, message: Signal) -> Tensor:
        """Return the state, shape (batch, hidden), after the agent has sent ``message``."""
        assert self.own_words
        return self.update(state, self.own_words(message.data.flatten(1)))
