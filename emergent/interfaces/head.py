"""The `Head` interface, which maps a listener's state to its answer."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from emergent.interfaces.component import Component
from emergent.interfaces.records.observation import Observation


class Candidates(NamedTuple):
    """The encoded items among which a listener picks."""

    vectors: Tensor
    """The encoder's output, shape (items, width)."""
    observation: Observation
    """Its ``index`` gives each round's items, and ``spread(vectors)`` has shape (batch, candidates, width)."""


class Head(Component):
    """Maps a listener's state to an answer, which ``self.input`` describes.

    A listener's default head is the plugin whose name is the `Spec.kind` of the answer. A subclass implements
    `forward`. The default `guess` and `losses` treat each slot of the answer as a classification among options.
    """

    interface = "head"
    picks: ClassVar[bool] = False
    """Whether the listener's observation is a set of candidates. Otherwise it is merged into the state."""
    discrete: ClassVar[bool] = True
    """Whether the output has shape (batch, slots, options), so that an optimizer can choose among the options."""
    acts: ClassVar[bool] = False
    """Whether the outputs are actions, which have no target and are learned from reward."""

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Compute the head's output.

        Args:
            state: The listener's state, shape (batch, ``setup.width``).
            candidates: The encoded candidates if ``picks`` is true, and otherwise None.

        Returns:
            A float32 tensor. If ``discrete`` is true, it holds logits or Q-values of shape (batch, slots, options).
        """
        raise NotImplementedError

    def guess(self, scores: Tensor) -> Tensor:
        """Return the greedy answer, shape (batch, slots). By default, it is the argmax over options.

        Args:
            scores: The result of `forward`.
        """
        return scores.argmax(-1)

    def losses(self, scores: Tensor, target: Tensor) -> Tensor:
        """Return the supervised loss, shape (batch, slots). By default, it is the cross-entropy.

        Args:
            scores: The result of `forward`.
            target: The correct answer, shape (batch, slots).
        """
        return -nn.functional.log_softmax(scores, -1).gather(-1, target[..., None])[..., 0]
