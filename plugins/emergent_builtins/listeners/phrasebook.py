"""A fixed listener that interprets each message with data.morphemes, a table of forms and meanings."""

import torch
from torch import Tensor

from emergent import IncompatibleComponentsError, Listener, Observation, Signal
from emergent_builtins.networks.phrasebook import Phrasebook


class PhrasebookListener(Listener):
    """It names the values that the message mentions, or picks the candidate that has the most of them.

    For an attribute that the message does not mention, it names "absent" if that is a value, and else the first one.
    """

    takes = "symbols"
    learns = False
    gradients = False

    def build(self) -> None:
        """Load the table.

        Raises:
            IncompatibleComponentsError: The game requires another kind of answer.
        """
        self.ignored |= dict.fromkeys(["hidden", "encoder", "head"], "the listener interprets messages with a table")
        kind = self.setup.answers.kind if self.setup.answers else None
        if kind != "choice" and (kind != "attributes" or self.setup.sees):
            raise IncompatibleComponentsError(
                "'phrasebook' can only name all attributes from a message alone, or pick a candidate; "
                "use another listener",
                "type",
            )
        self.phrasebook = Phrasebook.from_plugin(self, self.input.labels)

    def hear(self, signal: Signal) -> Tensor:
        """Return 1 plus each attribute's value index, or 0 if it is not mentioned, padded to (batch, hidden)."""
        messages = signal.symbols()
        meanings = {message: self.phrasebook.interpret_message(message) for message in set(messages)}
        values = torch.tensor([meanings[message] for message in messages], device=self.device) + 1.0
        return torch.nn.functional.pad(values, (0, max(self.config.hidden - values.shape[1], 0)))

    def remember(self, earlier: Tensor, latest: Tensor) -> Tensor:
        """Return the values of the latest message, and the earlier ones for the attributes that it omits."""
        return latest.where(latest > 0, earlier)

    def answer(self, state: Tensor, observation: Observation | None = None) -> Tensor:
        """Return scores of shape (batch, attributes, values), or (batch, 1, candidates) for ``observation``.

        Raises:
            IncompatibleComponentsError: The answer or the candidates are not whole meanings.
        """
        assert self.setup.answers
        values = state.long()[:, None, : len(self.phrasebook.attributes)] - 1
        if observation is None:
            value_counts = list(self.setup.answers.values)
            if value_counts != list(map(len, self.phrasebook.attributes.values())):
                raise IncompatibleComponentsError("the listener 'phrasebook' must name all attributes; use another one")
            return (values.mT == torch.arange(max(value_counts), device=self.device)).float()
        if not self.phrasebook.has_whole_meanings(observation):
            raise IncompatibleComponentsError("the listener 'phrasebook' must observe whole meanings; use another one")
        return (observation.rows == values).sum(-1)[:, None].float()
