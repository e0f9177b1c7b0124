"""Two communication tasks of the multi-agent particle environments (Lowe et al., 2017), as batched tensors.

The dynamics and rewards are those of simple_speaker_listener and simple_reference in the package mpe2. Here a goal is
observed as a centred one-hot vector instead of a colour, and messages pass through the experiment's channel.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from emergent import Role, Spec, TeamConfig, TeamGame, TeamPlay

LANDMARKS = ("red", "green", "blue")
FORCES = {"stay": (0, 0), "left": (-5, 0), "right": (5, 0), "down": (0, -5), "up": (0, 5)}
TIME_STEP, DAMPING = 0.1, 0.25
ARRIVAL_DISTANCE = 0.15
VIEW_SIZE = 2 + 2 * len(LANDMARKS)
"""A particle observes its velocity, and the offset to each landmark."""


class ParticlesConfig(TeamConfig):
    """Settings of the `particles` game."""

    scenario: Literal["speaker_listener", "reference"] = "speaker_listener"
    """In speaker_listener, a speaker sees the goal of a listener that moves. In reference, two agents both speak and
    move, and each sees the goal of the other."""
    steps: int = Field(25, ge=2, le=10_000)
    """The number of steps per episode."""
    local_ratio: float = Field(0.5, ge=0, le=1)
    """In reference: the weight of the partner's distance in an agent's reward, against the mean distance of both.
    The result return, a mean over the agents, is the same function of the episode for every value."""
    sees_goal: bool = False
    """A control: each agent that moves also sees its own goal, and so needs no message."""


@dataclass(frozen=True)
class World:
    """The state of a batch of episodes."""

    positions: Tensor
    """Shape (batch, particles, 2)."""
    velocities: Tensor
    """Shape (batch, particles, 2)."""
    landmarks: Tensor
    """Shape (batch, landmarks, 2)."""

    def observe(self) -> Tensor:
        """Return the view of each particle, shape (batch, particles, VIEW_SIZE)."""
        offsets = self.landmarks[:, None] - self.positions[:, :, None]
        return torch.cat([self.velocities, offsets.flatten(2)], 2)

    def advance(self, forces: Tensor) -> World:
        """Return the state after one time step with ``forces``, shape (batch, particles, 2)."""
        velocities = (1 - DAMPING) * self.velocities + TIME_STEP * forces
        return replace(self, positions=self.positions + TIME_STEP * self.velocities, velocities=velocities)


class ParticlesGame(TeamGame):
    """A meaning is the goal of each particle. The score is the fraction of particles that end near their goals."""

    config: ParticlesConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Define the team and the goals of the scenario."""
        self.is_reference = self.config.scenario == "reference"
        goal_size = len(LANDMARKS)
        view_size = VIEW_SIZE + goal_size * self.config.sees_goal
        moves = Spec(kind="actions", size=len(FORCES), labels=tuple(FORCES))
        if self.is_reference:
            self.team = {"agent": Role(Spec(kind="vectors", size=goal_size + view_size), "agent", moves, count=2)}
        else:
            self.ignored["local_ratio"] = "both agents have the same reward in speaker_listener"
            listener = Role(Spec(kind="vectors", size=view_size), "speaker", moves)
            self.team = {"speaker": Role(Spec(kind="vectors", size=goal_size)), "listener": listener}
        goal_names = ["goal_0", "goal_1"] if self.is_reference else ["goal"]
        self.attributes = {name: list(LANDMARKS) for name in goal_names}
        goals = torch.cartesian_prod(*[torch.arange(goal_size)] * len(goal_names)).view(-1, len(goal_names))
        self.splits = dict.fromkeys(["train", "all"], goals.to(self.device))
        self.forces = torch.tensor(list(FORCES.values()), dtype=torch.float32, device=self.device)

    def sample_world(self, batch_size: int) -> World:
        """Return particles at rest, which like the landmarks are uniformly distributed in [-1, 1]²."""
        positions = 2 * self.rand(batch_size, len(self.attributes), 2) - 1
        return World(positions, torch.zeros_like(positions), 2 * self.rand(batch_size, len(LANDMARKS), 2) - 1)

    def play(self, play: TeamPlay, meanings: Tensor, split: str) -> Tensor:  # type: ignore[override]
        """Play one episode per row of goals, and return the scores, shape (batch,)."""
        world = self.sample_world(len(meanings))
        goals = 3.0 * (meanings[..., None] == torch.arange(len(LANDMARKS), device=self.device)) - 1  # A mean of 0.
        targets = world.landmarks.gather(1, meanings[..., None].expand(-1, -1, 2))
        for _ in range(self.config.steps):
            views = torch.cat([world.observe(), goals], 2) if self.config.sees_goal else world.observe()
            if self.is_reference:
                moves = play.step(torch.cat([goals.flip(1), views], 2))
            else:
                moves = play.step([goals[:, 0], views[:, 0]])[:, 1:]
            world = world.advance(self.forces[moves])
            distances = (world.positions - targets).norm(dim=2)
            if self.is_reference:
                play.reward_team(-distances.mean(1, keepdim=True).lerp(distances.flip(1), self.config.local_ratio))
            else:
                play.reward_team(-distances[:, 0].square())
        play.log("final_distance", distances.mean(1))
        return (distances < ARRIVAL_DISTANCE).float().mean(1)

    def describe_observations(self, role: str, observations: Tensor) -> dict[str, list[str]]:
        """Return the goal that the speaker sees."""
        return {"goal": [LANDMARKS[index] for index in observations[:, : len(LANDMARKS)].argmax(1).tolist()]}
