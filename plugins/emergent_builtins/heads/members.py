"""The student's head in a concept game (Mu and Goodman, 2021), which classifies each candidate as a member or not."""

import torch
from torch import Tensor

from emergent import Candidates, Head


class MembersHead(Head):
    """The logit of membership is the dot product of the candidate's vector and the listener's state."""

    packable = True
    takes = "members"
    picks = True

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Return the logits of non-membership and membership, shape (batch, candidates, 2)."""
        assert candidates
        member_logits = (candidates.observation.spread(candidates.vectors) * state[:, None]).sum(-1).float()
        return torch.stack([torch.zeros_like(member_logits), member_logits], -1)
