"""The symbol-substitution test of Słowik et al. (Figure 3)."""

from collections.abc import Mapping
from functools import partial

import torch
from pydantic import Field

from emergent import Config, Matrix, Metric, Signal, Trial, Undefined, Value

MAX_SYMBOLS = 1000


class SubstitutionConfig(Config):
    """The settings of the metric ``substitution``."""

    splits: list[str] = Field(["test"])
    """The splits to evaluate."""
    rounds: int = Field(2000, ge=1, le=10**7)
    """The number of rounds. Each is replayed once per symbol."""


class Substitution(Metric):
    """``substitution`` is a matrix over pairs of symbols, with entries in [0, 1].

    Entry (i, j) is the fraction of the successful rounds with symbol i that still succeed when j is sent instead.
    """

    config: SubstitutionConfig
    needs_turns = True
    per_speaker = True

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return ``substitution``, which is undefined unless every message is exactly one symbol."""
        if self.skips(trial.scene, trial.split):
            return {}
        spec = trial.scene.channel.input
        if spec.length != 1 or not spec.fixed_length or spec.size > MAX_SYMBOLS:
            reason = f"it requires messages of exactly one symbol, from a vocabulary of at most {MAX_SYMBOLS}"
            return {"substitution": Undefined(reason)}
        batches = list(trial.rounds(self.config.rounds))
        # (rounds, symbols): the one-hot symbol of each successful round, and zeros for the other rounds.
        sent = torch.cat([rounds.turns[0].message.data[:, 0] * (rounds.score == 1)[:, None] for rounds in batches])
        columns = []
        for substitute in torch.eye(spec.size, device=sent.device):
            replayed = trial.rounds(self.config.rounds, partial(_substitute_symbol, substitute))
            columns.append(torch.cat([rounds.score == 1 for rounds in replayed]).float() @ sent)
        rows = zip(torch.stack(columns, 1), sent.sum(0))
        fractions = [(row / total).tolist() if total else [None] * spec.size for row, total in rows]
        matrix = Matrix(list(spec.labels), list(spec.labels), fractions, "symbol sent", "symbol in its place")
        return {"substitution": matrix}


def _substitute_symbol(one_hot: torch.Tensor, message: Signal) -> Signal:
    return Signal(one_hot.expand_as(message.data), message.lengths)
