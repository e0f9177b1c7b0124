"""The candidate-order test of Słowik et al.: the listener answers each round with the target in every position."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from pydantic import Field

from emergent import Candidates, Config, Metric, Trial, Undefined, Value

MAX_POSITIONS = 16
"""With more candidates, this many evenly spaced positions are tested, since testing all takes quadratic time."""


class OrderConfig(Config):
    """The settings of the metric ``order``."""

    rounds: int = Field(2000, ge=1, le=10**7)
    """The number of rounds. Each is answered once per target position."""


class CandidateOrder(Metric):
    """Measures whether the listener's choice depends on the order of the candidates. Both values are in [0, 1].

    - ``order_agreement``: the fraction of rounds in which the same candidate is chosen in every order.
    - ``order_spread``: the maximum minus the minimum accuracy over the target's positions.
    """

    config: OrderConfig

    @torch.no_grad()
    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return ``order_agreement`` and ``order_spread``, or `Undefined` for a game without candidates."""
        batches = []
        for rounds in trial.rounds(self.config.rounds):
            answer = rounds.final_answer()
            if not answer or not answer.observation or answer.observation.index.dim() < 2 or answer.target is None:
                return {"order_agreement": Undefined("the game has no candidates")}
            listener, observation = trial.scene.agents[answer.agent].listener, answer.observation
            assert listener and listener.encoder and listener.head
            embeddings, count = listener.encoder(observation.data), observation.index.shape[1]
            choices_by_position = []
            for position in torch.linspace(0, count - 1, min(count, MAX_POSITIONS)).round().long().tolist():
                # Rotate the candidates so that the target is at `position`.
                order = (torch.arange(count, device=embeddings.device) + answer.target - position) % count
                rotated = replace(observation, index=observation.index.gather(1, order), shared=True)
                logits = listener.head(answer.state, Candidates(embeddings, rotated))[:, 0]
                choices_by_position.append((logits.argmax(-1) - position) % count)
            batches.append(torch.stack(choices_by_position, 1))
        choices = torch.cat(batches)  # (rounds, positions), as offsets from the target.
        accuracy = (choices == 0).double().mean(0)
        return {
            "order_agreement": float((choices == choices[:, :1]).all(1).double().mean()),
            "order_spread": float(accuracy.max() - accuracy.min()),
        }
