"""A head that selects one of the candidates."""

from torch import Tensor

from emergent import Candidates, Head


class ChoiceHead(Head):
    """A candidate's logit is the dot product of its vector and the listener's state."""

    packable = True
    takes = "choice"
    picks = True

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Return logits, shape (batch, 1, candidates)."""
        assert candidates
        vectors, observation = candidates
        if observation.shared and len(vectors) <= 64 * observation.index.shape[1]:
            # With few distinct candidates, scoring all of them is faster than gathering each round's vectors.
            return (state @ vectors.t()).gather(1, observation.index).float()[:, None]
        return (state[:, None] @ observation.spread(vectors).mT).float()
