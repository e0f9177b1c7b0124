"""A fixed speaker that composes each message from data.morphemes, a table of forms and meanings."""

import torch
from torch import Tensor

from emergent import Choose, IncompatibleComponentsError, Observation, Speaker
from emergent_builtins.networks.phrasebook import Phrasebook


class PhrasebookSpeaker(Speaker):
    """It concatenates the forms of a meaning's morphemes in the order of the table's rows, up to ``max_length``.

    With ``fixed_length``, a shorter message is padded with the first symbol of the vocabulary.
    """

    learns = False

    def build(self) -> None:
        """Load the table."""
        self.ignored |= dict.fromkeys(["hidden", "encoder"], "the speaker composes its messages from a table")
        self.phrasebook = Phrasebook.from_plugin(self, self.output.labels)

    def encode(self, observation: Observation | None, memory: Tensor | None) -> Tensor:
        """Return each message's symbol indices as the state, shape (batch, max_length), with -1 after its end.

        Raises:
            IncompatibleComponentsError: The speaker does not observe whole meanings.
        """
        if not observation or not self.phrasebook.has_whole_meanings(observation):
            raise IncompatibleComponentsError("the speaker 'phrasebook' must observe whole meanings; use another one")
        meanings, inverse = observation.rows.unique(dim=0, return_inverse=True)
        length, padding = self.config.max_length, 0 if self.config.fixed_length else -1
        messages = [(self.phrasebook.compose_message(row) + [padding] * length)[:length] for row in meanings.tolist()]
        return torch.tensor(messages, device=self.device)[inverse]

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return the symbols in ``state`` as one-hot vectors (batch, max_length, options), ignoring ``choose``."""
        return torch.nn.functional.one_hot(state % self.options, self.options).float()
