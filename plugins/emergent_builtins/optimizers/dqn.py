"""Deep Q-learning (Mnih et al., 2015).

A message is an episode with one step per symbol and a reward at the end. A sequence of actions is an episode too.

The defaults are tuned for communication games. For the textbook algorithm, set return_steps = 1, dueling = false,
temperature = 0, a decreasing epsilon, replay > 0 and target_every > 0.
"""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import (
    Agent,
    Answer,
    Decay,
    Decisions,
    Episode,
    IncompatibleComponentsError,
    Optimizer,
    OptimizerConfig,
    PerRun,
    Rounds,
    Schedule,
    Turn,
    one_hot,
)
from emergent_builtins.optimizers.replay import ReplayBuffer, TargetParameters
from emergent_builtins.optimizers.rewards import NO_TIME_STEPS, RewardKind, compute_reward

DEFAULT_TEMPERATURE = [0.045, 0.022, 0.015, 0.01]
TEMPERATURE_BY_LENGTH = {1: [0.1, 0.04, 0.02, 0.01], 2: [0.1, 0.04, 0.02, 0.01], 3: [0.07, 0.03, 0.02, 0.01]}
"""Default schedules by message length. With few possible messages, finding an unused one takes more exploration."""
TYPICAL_REWARD_GAP = 0.02
"""Converts Q-values to logits when the temperature is 0."""


class DqnConfig(OptimizerConfig):
    """Settings of the `dqn` optimizer."""

    learning_rate: Annotated[Schedule, PerRun] = Field([3e-3, 1e-3, 5e-4, 3e-4])
    """The learning rate. A list is a schedule."""
    betas: tuple[Decay, Decay] = (0.9, 0.96)
    """Adam's decay rates for the running averages of the gradient and of its square."""
    epsilon: Annotated[Schedule, PerRun] = Field(0.005)
    """Probability of choosing a uniformly random symbol."""
    temperature: Annotated[Schedule | None, PerRun] = None
    """Temperature of the soft state values and of Boltzmann exploration, in units of reward. 0 gives a hard maximum.

    The default schedule ends at 0.01. It starts at 0.1 for messages of one or two symbols, at 0.07 for three symbols,
    and at 0.045 otherwise.
    """
    return_steps: int = Field(0, ge=0)
    """The n of n-step returns: the steps after which a return is bootstrapped. 0 uses the whole message."""
    discount: float = Field(1.0, ge=0, le=1)
    """The factor on a reward for each time step by which it follows a decision."""
    dueling: bool = True
    """Learn the state value in a separate head. The speaker's scores are then advantages."""
    replay: int = Field(0, ge=0, le=10**7)
    """Capacity of the replay buffer, in rounds. 0 trains on each batch as it is played."""
    target_every: int = Field(0, ge=0)
    """Training steps between updates of the target network. 0 uses no target network."""
    reward: RewardKind = "score"
    """The reward: the game's score, or the probability or log-probability that the listener gives the target."""


class Dqn(Optimizer):
    """Regresses the Q-value of each chosen symbol or action on its soft n-step return."""

    config: DqnConfig
    packable = True
    default_temperature = DEFAULT_TEMPERATURE

    def attach(self, agent: Agent) -> None:
        """Create the value head, replay buffer and target network that the config asks for.

        Raises:
            IncompatibleComponentsError: ``replay`` or ``target_every`` is set for an agent with a listener or in a
                team, or the agent only answers and its answers are continuous.
        """
        config = self.config
        for key in ("replay", "target_every"):
            if (agent.listener or self.has_time_steps) and getattr(config, key):
                reason = "has a listener" if agent.listener else "is part of a team"
                raise IncompatibleComponentsError(
                    f"{key}={getattr(config, key)} requires a speaker-only agent with one message per round, but "
                    f"'{agent.name}' {reason}. Set {key}=0.",
                    key,
                )
        if not self.has_time_steps:
            self.ignored["discount"] = NO_TIME_STEPS
        if agent.speaker:
            self.default_temperature = TEMPERATURE_BY_LENGTH.get(agent.speaker.output.length, DEFAULT_TEMPERATURE)
        if agent.speaker and not (agent.listener or self.has_time_steps) and agent.speaker.output.length == 1:
            reason = "a one-symbol message is rewarded immediately, so no return is bootstrapped"
            self.ignored |= dict.fromkeys(["return_steps", "target_every"], reason)
        head = agent.listener.head if agent.listener else None
        self.only_answers = bool(head and not head.acts and not agent.speaker)
        if self.only_answers and head:
            if not head.discrete:
                raise IncompatibleComponentsError(
                    f"'dqn' requires discrete answers, but '{agent.name}' answers with {head.input.kind}. "
                    "Use cross_entropy for this agent.",
                    "type",
                )
            self.ignored |= dict.fromkeys(["dueling", "return_steps", "reward"], "each answer is rewarded immediately")
        elif config.dueling:
            self.value = nn.Linear(next(iter(agent.parts.values())).config.hidden, 1)
        self.updates = nn.Buffer(torch.zeros((), dtype=torch.long))
        if agent.speaker and config.replay:
            self.memory = ReplayBuffer(config.replay, agent.speaker, self.setup.game)
        if agent.speaker and config.target_every:
            self.target = TargetParameters(self._get_online_parameters())

    def _get_temperature(self) -> Any:
        schedule = self.config.temperature
        return self.at(self.default_temperature if schedule is None else schedule)

    def _get_online_parameters(self) -> dict[str, Tensor]:
        assert self.agent.speaker
        return dict([*self.agent.speaker.named_parameters("speaker"), *self.named_parameters()])

    def choose(self, scores: Tensor, state: Tensor) -> Tensor:
        """Return one-hot samples: uniform with probability ``epsilon``, otherwise from the Boltzmann distribution."""
        q_values, noise = scores.detach(), self.gumbel(scores)
        boltzmann = q_values + self._get_temperature() * noise
        uniform = noise.masked_fill(q_values < -1e8, -torch.inf)  # A head masks invalid options with -1e9.
        is_random = self.rand(*scores.shape[:-1], 1) < self.at(self.config.epsilon)
        return one_hot(torch.where(is_random, uniform, boltzmann).argmax(-1), scores)

    def guess(self, scores: Tensor) -> Tensor:
        """Return answers (batch, slots). An agent that only answers explores as in `choose`; others take the argmax."""
        return self.choose(scores, scores).argmax(-1) if self.only_answers else super().guess(scores)

    def answering_loss(self, answer: Answer, rounds: Rounds) -> Tensor | float:
        """Return the scalar loss of ``answer``.

        For an agent that only answers, each slot is a one-step episode. Its reward is 1 for a correct answer and 0
        otherwise, unless the game gives no target or rewards this agent itself. Other agents use the head's loss.
        """
        if not self.only_answers:
            return super().answering_loss(answer, rounds)
        if answer.target is None or rounds.payments_to(answer.agent):
            rewards = rounds.reward(answer.agent, after=answer.time)[:, None]
        else:
            rewards = answer.correct.float()
        q_values = answer.scores.gather(-1, answer.choice[..., None])[..., 0]
        return ((q_values - rewards).square().mean(1) * answer.weight).mean()

    def logits(self, scores: Tensor) -> Tensor:
        """Return the logits of the Boltzmann policy for the Q-values ``scores``."""
        return scores / (self._get_temperature() or TYPICAL_REWARD_GAP)

    def _compute_values(self, decisions: Decisions, value_head: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """Return V of each state and Q of its chosen option, both (batch, steps). ``value_head`` is (weight, bias)."""
        scores, temperature = decisions.scores, self._get_temperature() + 1e-9
        max_scores = scores.detach().amax(-1, keepdim=True)
        soft_maxima = max_scores[..., 0] + temperature * ((scores - max_scores) / temperature).logsumexp(-1)
        chosen_scores = scores.gather(-1, decisions.choices[..., None])[..., 0]
        values = soft_maxima
        if value_head:
            weight, bias = value_head
            values = (decisions.states * weight).sum(-1) + bias
        return values, values + chosen_scores - soft_maxima

    def speaking_loss(self, turn: Turn | Episode, rounds: Rounds) -> Tensor:
        """Return the mean squared error between Q-values and returns, on ``turn`` or on a batch from the buffer."""
        config, decisions, decided = self.config, turn.decisions, turn.decided
        rewards = compute_reward(rounds, config.reward)
        if isinstance(turn, Turn) and (config.replay or config.target_every):
            meanings, choices = turn.meanings, decisions.choices
        if config.replay:
            batch = {"meanings": meanings, "choices": choices, "decided": decided, "reward": rewards}
            meanings, choices, decided, rewards = self.memory.add_and_sample(batch, self.updates, self).values()
            decisions = self.rescore(meanings, choices)
        value_head = (self.value.weight, self.value.bias) if config.dueling else None
        values, q_values = self._compute_values(decisions, value_head)
        with torch.no_grad():
            target_values, target_q_values = values, q_values
            if config.target_every:
                target_values, target_q_values = self._compute_target_values(meanings, choices)
            rewards_to_go = turn.compute_returns(rewards, config.discount)
            gaps = target_values - target_q_values
            if config.discount == 1 or turn.elapsed is None:
                returns = compute_returns(rewards_to_go, target_values, gaps, decided, config.return_steps)
            else:
                returns = rewards_to_go + self._compute_discounted_corrections(
                    turn, target_values - rewards_to_go, gaps
                )
        self.updates.add_(1)
        return ((q_values - returns).square() * decided).sum() / decided.sum().clamp(min=1)

    def _compute_discounted_corrections(self, episode: Any, value_errors: Tensor, gaps: Tensor) -> Tensor:
        """Return the discounted form of the gap and bootstrap terms of `compute_returns`, shape (batch, steps).

        ``value_errors`` is V minus the discounted rewards that follow each step.
        """
        discount, decided = self.config.discount, episode.decided
        horizon = min(self.config.return_steps or decided.shape[1], decided.shape[1])
        gap_sums = episode.sum_discounted(gaps * decided, discount)
        times = nn.functional.pad(episode.elapsed.float(), (0, horizon)).cumsum(1)
        bootstrap = nn.functional.pad((value_errors - gap_sums) * decided, (0, horizon))[:, horizon:]
        return gap_sums - gaps * decided + discount ** (times[:, horizon:] - times[:, :-horizon]) * bootstrap

    def _compute_target_values(self, meanings: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
        """Return `_compute_values` under the target network, after updating that network if it is due."""
        parameters = self.target.update(self._get_online_parameters(), self.updates % self.config.target_every == 0)
        speaker_parameters = {
            name.removeprefix("speaker."): parameter
            for name, parameter in parameters.items()
            if name.startswith("speaker.")
        }
        value_head = (parameters["value.weight"], parameters["value.bias"]) if self.config.dueling else None
        return self._compute_values(self.rescore(meanings, choices, speaker_parameters), value_head)


def compute_returns(rewards_to_go: Tensor, values: Tensor, gaps: Tensor, decided: Tensor, return_steps: int) -> Tensor:
    """Return the n-step target for Q at each step t, shape (batch, steps).

    The target is the reward until step t + n plus V at that step, or all remaining reward if the episode ends first.
    The gap V - Q of each choice in between is added. This compensates for the reward lost by exploration, and with
    soft values it equals the entropy bonus, -temperature × log p.

    Args:
        rewards_to_go: The sum of the rewards that follow each step, broadcastable to (batch, steps).
        values: V of each state, (batch, steps).
        gaps: V - Q of each choice, (batch, steps).
        decided: False after the end of an episode, (batch, steps).
        return_steps: n, or 0 for the whole episode.
    """
    length = decided.shape[1]
    horizon = min(return_steps or length, length)
    cumulative_gaps = nn.functional.pad(gaps * decided, (0, horizon)).cumsum(1)
    gap_sums = cumulative_gaps[:, horizon - 1 : horizon - 1 + length] - cumulative_gaps[:, :length]
    bootstrap = nn.functional.pad((values - rewards_to_go) * decided, (0, horizon))[:, horizon:]
    return rewards_to_go + bootstrap + gap_sums
