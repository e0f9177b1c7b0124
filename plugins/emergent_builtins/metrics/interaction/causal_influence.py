"""The causal influence of communication (Lowe et al., 2019)."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from emergent import Answer, Config, Metric, Rounds, Signal, Trial, Undefined, Value
from emergent_builtins.metrics.interaction.team_influence import Interventions
from emergent_builtins.metrics.preconditions import ZERO_FREQUENCIES

VALUE_NAMES = "causal_influence", "causal_influence_greedy"


class CausalInfluenceConfig(Config):
    """The settings of the metric ``causal_influence``."""

    splits: list[str] = Field(default_factory=list)
    """The splits to evaluate. By default, all of them."""
    rounds: int = Field(500, ge=2, le=10**6)
    """The number of rounds. Each is replayed once per substituted message."""
    messages: int | None = Field(None, ge=2, le=100_000)
    """The maximum number of messages substituted into a round. By default 8 per answer option, and at least 64."""
    turn: int = Field(1, ge=1)
    """The turn whose message is replaced, counted from 1."""


class CausalInfluence(Metric):
    """The mutual information between a substituted message and the listener's answer, in bits per answer slot.

    The same rounds are replayed with other messages and everything else unchanged, and the result is averaged over
    rounds. It ranges from 0, for a listener that ignores the message, to log2 of the number of options.

    - ``causal_influence`` uses the softmax of the listener's scores, and ``causal_influence_greedy`` its choice.
    - ``*_chance`` is the same quantity between two replays without a substitution.

    Messages are drawn from the speaker's marginal distribution over all rounds, since a greedy speaker has only one
    message for a given round. If meanings differ in frequency, rounds and their messages are weighted by it.

    In a team game, one random delivery per episode is replaced, and the answer is its receiver's action in that step.
    The result is the mean over all deliveries to members that act, or 0 if there are none. ``turn`` must be 1.
    """

    config: CausalInfluenceConfig

    def of_play(self, trial: Trial) -> Mapping[str, Value]:
        """Return both values and their chance levels, or `Undefined` if the answer is not a discrete choice."""
        if self.skips(trial.scene, trial.split):
            return {}
        if trial.scene.is_team and self.config.turn == 1:
            return self._measure_team(replace(trial, scene=trial.scene.recast(trial.scene.casts[0])))
        batches = list(trial.rounds(self.config.rounds))
        if reason := self._find_undefined_reason(batches):
            return dict.fromkeys(VALUE_NAMES, Undefined(reason))
        frequencies = trial.scene.game.frequency_of(torch.cat([rounds.meanings for rounds in batches]))
        if frequencies is not None and not frequencies.any():
            return dict.fromkeys(VALUE_NAMES, ZERO_FREQUENCIES)
        messages = _concatenate_signals([rounds.turns[self.config.turn - 1].message for rounds in batches])
        round_count = len(messages.lengths)
        keys = torch.cat([messages.data.reshape(round_count, -1).float(), messages.lengths[:, None]], 1)
        weights = torch.ones(round_count).double() if frequencies is None else frequencies.cpu().double()
        message_ids = keys.unique(dim=0, return_inverse=True)[1]
        message_weights = message_ids.cpu().bincount(weights)

        max_messages = self.config.messages or max(64, 8 * _get_final_answer(batches[0]).scores.shape[-1])
        if len(message_weights) <= max_messages:
            mixture = AnswerMixture(weights)
            for message_id, message_weight in enumerate(message_weights.tolist()):
                source_round = (message_ids == message_id).nonzero()[0]
                replayed = self._replay_rounds(trial, messages, source_round.expand(round_count))
                mixture.add_answers(_collect_answers(replayed), message_weight)
            influence = mixture.compute_mutual_information()
        else:
            influence = self._estimate_by_sampling(trial, messages, max_messages, weights)

        baseline = AnswerMixture(weights)
        baseline.add_answers(_collect_answers(batches))
        baseline.add_answers(_collect_answers(trial.rounds(self.config.rounds)))
        chance_levels = baseline.compute_mutual_information()
        values: dict[str, Value] = {}
        for name, value, chance_level in zip(VALUE_NAMES, influence.tolist(), chance_levels.tolist()):
            values |= {name: max(value, 0.0), f"{name}_chance": max(chance_level, 0.0)}
        return values

    def _measure_team(self, trial: Trial) -> Mapping[str, Value]:
        """Return both values for a team, averaged over the deliveries of all speaking agents."""
        batches = list(trial.rounds(self.config.rounds))
        weighted_sum, total_weight = torch.zeros(2, dtype=torch.float64), 0.0
        for speaker in trial.scene.channels:
            interventions = Interventions(trial, speaker, batches)
            if not (weights := interventions.weights).any():
                continue
            messages, mixture = interventions.collect_messages(), AnswerMixture(weights)
            for row, message_weight in self._select_messages(messages, weights).items():
                rows = torch.full((len(weights),), row)
                replayed = interventions.replay(self.config.rounds, Signal(messages.data[rows], messages.lengths[rows]))
                mixture.add_answers(interventions.collect_actions(replayed), message_weight)
            weighted_sum += weights.sum() * mixture.compute_mutual_information().clamp(min=0)
            total_weight += float(weights.sum())
        return dict(zip(VALUE_NAMES, (weighted_sum / max(total_weight, 1)).tolist()))

    def _select_messages(self, messages: Signal, weights: Tensor) -> dict[int, float]:
        """Return a weight for one row of each distinct message, or for a sample of the rows if there are too many."""
        keys = torch.cat([messages.data.flatten(1), messages.lengths[:, None]], 1).cpu()
        message_ids = keys.unique(dim=0, return_inverse=True)[1]
        message_weights, max_messages = message_ids.bincount(weights), self.config.messages or 64
        if len(message_weights) > max_messages:
            generator = torch.Generator().manual_seed(0)
            message_weights = message_weights.multinomial(max_messages, True, generator=generator).bincount()
        return {
            int((message_ids == message_id).nonzero()[0]): weight
            for message_id, weight in enumerate(message_weights.tolist())
            if weight
        }

    def _find_undefined_reason(self, batches: list[Rounds]) -> str | None:
        turn = self.config.turn
        for rounds in batches:
            if len(rounds.turns) < turn:
                return f"these rounds have no turn {turn}"
            answer = rounds.final_answer()
            if answer is None or answer.scores.dim() != 3 or answer.choice.shape != answer.scores.shape[:2]:
                return "it requires an answer that is a choice among discrete options"
        if len({rounds.turns[turn - 1].message.data.shape[1:] for rounds in batches}) > 1:
            return "it requires that the messages of all speakers have the same shape"
        return None

    def _estimate_by_sampling(self, trial: Trial, messages: Signal, sample_count: int, weights: Tensor) -> Tensor:
        """Estimate both values, shape (2,), from ``sample_count`` substituted messages per round.

        An estimate from n samples is biased low by about c / n. Extrapolating from its two halves removes the bias.
        """
        generator, round_count = torch.Generator().manual_seed(0), len(messages.lengths)
        full, halves = AnswerMixture(weights), (AnswerMixture(weights), AnswerMixture(weights))
        for index in range(sample_count):
            if (weights == weights[0]).all():
                source_rounds = torch.randint(round_count, (round_count,), generator=generator)
            else:
                source_rounds = weights.multinomial(round_count, replacement=True, generator=generator)
            answers = _collect_answers(self._replay_rounds(trial, messages, source_rounds.to(messages.lengths.device)))
            full.add_answers(answers)
            halves[index % 2].add_answers(answers)
        half_estimate = (halves[0].compute_mutual_information() + halves[1].compute_mutual_information()) / 2
        return 2 * full.compute_mutual_information() - half_estimate

    def _replay_rounds(self, trial: Trial, messages: Signal, source_rounds: Tensor) -> Iterator[Rounds]:
        """Replay the rounds in batches, with the message of round ``source_rounds[i]`` substituted into round ``i``."""
        batch_start = turn = 0

        def substitute_message(message: Signal) -> Signal:
            nonlocal turn
            turn += 1
            if turn != self.config.turn:
                return message
            rows = source_rounds[batch_start : batch_start + len(message.lengths)]
            spelling = None if messages.spelling is None else messages.spelling[rows]
            return replace(message, data=messages.data[rows], lengths=messages.lengths[rows], spelling=spelling)

        for rounds in trial.rounds(self.config.rounds, substitute_message):
            batch_start += len(_get_final_answer(rounds).choice)
            turn = 0
            yield rounds


class AnswerMixture:
    """Accumulates each round's answer distribution over substituted messages.

    Args:
        round_weights: The weight of each round, shape (rounds,).
    """

    def __init__(self, round_weights: Tensor) -> None:
        self._round_probabilities = round_weights / round_weights.sum()
        self._total_weight = 0.0
        self._answer_sum = self._entropy_sum = torch.tensor(0.0)

    def add_answers(self, answers: Tensor, weight: float = 1) -> None:
        """Add the answers to one substitution, shape (2, rounds, slots, options), with that message's ``weight``."""
        self._total_weight += weight
        self._answer_sum = self._answer_sum + weight * answers
        self._entropy_sum = self._entropy_sum + weight * _compute_entropy(answers)

    def compute_mutual_information(self) -> Tensor:
        """Return H(mean answer) - mean H(answer) in bits, averaged over rounds, shape (2,)."""
        marginal_entropy = _compute_entropy(self._answer_sum / self._total_weight)
        return (marginal_entropy - self._entropy_sum / self._total_weight) @ self._round_probabilities


def _concatenate_signals(messages: list[Signal]) -> Signal:
    spellings = [message.spelling for message in messages if message.spelling is not None]
    return Signal(
        torch.cat([message.data for message in messages]),
        torch.cat([message.lengths for message in messages]),
        spelling=torch.cat(spellings) if spellings else None,
    )


def _collect_answers(batches: Iterable[Rounds]) -> Tensor:
    """Return the softmax of the scores stacked on the one-hot choice, shape (2, rounds, slots, options)."""
    distributions = []
    for rounds in batches:
        answer = _get_final_answer(rounds)
        logits = answer.scores.double()
        one_hot_choice = torch.zeros_like(logits).scatter_(-1, answer.choice[..., None], 1.0)
        distributions.append(torch.stack([logits.softmax(-1), one_hot_choice]))
    return torch.cat(distributions, 1).cpu()


def _compute_entropy(answers: Tensor) -> Tensor:
    """Return the entropy over options in bits, averaged over slots, shape (2, rounds)."""
    return torch.special.entr(answers).sum(-1).mean(2) / math.log(2)


def _get_final_answer(rounds: Rounds) -> Answer:
    answer = rounds.final_answer()
    assert answer
    return answer
