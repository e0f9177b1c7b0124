"""The phone error rate and the confusion matrix of a channel whose output is symbols."""

from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import Field
from rapidfuzz.distance import Levenshtein

from emergent import Config, Matrix, Metric, Scene, Signal, Trial, Undefined, Value

Phones = tuple[int, ...]
GAP = -1
"""An insertion or a deletion in an alignment. As an index, it selects the confusion matrix's last row or column."""


class PhoneErrorsConfig(Config):
    """The settings of the metric ``phone_errors``."""

    splits: list[str] = Field(["train"])
    """The splits to evaluate."""
    rounds: int = Field(1000, ge=1, le=10**7)
    """The minimum number of messages for each error rate."""


class PhoneErrors(Metric):
    """Compares the symbols sent with the symbols received.

    An error rate is the total Levenshtein distance divided by the number of phones sent. It is >= 0, and insertions can
    raise it above 1.

    - ``phone_error_rate``: for random strings of the maximum length, so it does not depend on the language.
    - ``message_error_rate``: for the agents' own messages.
    - ``confusion``: the matrix of p(received | sent) for the random strings, with insertions and deletions.
    """

    config: PhoneErrorsConfig
    needs_turns = True
    per_speaker = True

    def skips(self, scene: Scene, split: str) -> str:
        """Also skip a channel that has no stages, or whose output is not symbols."""
        if not scene.channel.stages or scene.channel.output.kind != "symbols":
            return "it requires a channel whose stages end in symbols"
        return super().skips(scene, split)

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return the two error rates and the confusion matrix."""
        if self.skips(trial.scene, trial.split):
            return {}
        spec, rng = trial.scene.channel.input, np.random.default_rng(0)
        random_sent: list[Phones] = []

        def substitute_random_strings(message: Signal) -> Signal:
            strings = rng.integers(spec.size, size=(len(message.data), spec.length)).tolist()
            random_sent.extend(map(tuple, strings))
            return Signal.from_symbols(strings, spec.size).to(message.data.device)

        message_pairs: list[tuple[Phones, Phones]] = []
        for rounds in trial.rounds(self.config.rounds):
            message_pairs += zip(rounds.turns[0].message.symbols(), rounds.turns[0].heard.symbols())
        random_received: list[Phones] = []
        for rounds in trial.rounds(self.config.rounds, substitute_random_strings):
            random_received += rounds.turns[0].heard.symbols()
        random_pairs = list(zip(random_sent, random_received))

        counts = np.zeros((spec.size + 1, spec.size + 1))
        for sent, received in random_pairs:
            for sent_phone, received_phone in align_phones(sent, received):
                counts[sent_phone, received_phone] += 1
        probabilities = [(row / row.sum()).tolist() if row.any() else [None] * len(row) for row in counts]
        return {
            "phone_error_rate": compute_error_rate(random_pairs),
            "message_error_rate": compute_error_rate(message_pairs),
            "confusion": Matrix([*spec.labels, "(none)"], [*spec.labels, "(lost)"], probabilities, "said", "heard"),
        }


def compute_error_rate(pairs: list[tuple[Phones, Phones]]) -> Value:
    """Return the edits per phone sent over all (sent, received) ``pairs``, or `Undefined` if none was sent."""
    phone_count = sum(len(sent) for sent, _ in pairs)
    if not phone_count:
        return Undefined("every message is empty")
    return sum(Levenshtein.distance(*pair) for pair in pairs) / phone_count


def align_phones(sent: Phones, received: Phones) -> Iterator[tuple[int, int]]:
    """Yield the (sent, received) phone pairs of a minimum-edit alignment, with `GAP` for a missing side."""
    for block in Levenshtein.opcodes(sent, received):
        source, destination = sent[block.src_start : block.src_end], received[block.dest_start : block.dest_end]
        yield from zip(source or [GAP] * len(destination), destination or [GAP] * len(source))
