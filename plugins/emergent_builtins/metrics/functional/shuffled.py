"""The shuffled-message control, which estimates the accuracy that does not depend on communication."""

from collections.abc import Mapping

import torch

from emergent import Metric, Signal, Trial, Value


class ShuffledMessages(Metric):
    """``shuffled_accuracy``, in [0, 1], is the accuracy when each listener receives the message of another round."""

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return ``shuffled_accuracy``."""
        scores = torch.cat([rounds.score for rounds in trial.rounds(tamper=_rotate_batch)])
        return {"shuffled_accuracy": float(scores.mean())}


def _rotate_batch(message: Signal) -> Signal:
    """Shift the messages by one round. This shuffles them, since the rounds are in random order."""
    return Signal(message.data.roll(1, 0), message.lengths.roll(1, 0))
