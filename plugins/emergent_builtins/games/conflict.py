"""Conflicting interests (Noukhovitch et al., 2021): the speaker sees its own target, a point on a circle.

The listener's target is offset from it by a fixed bias. The listener answers with one angle, and each agent's loss is
the angular distance from that answer to its own target. A round scores 1 - (the sum of both distances) / 360°.
"""

import torch
from pydantic import Field
from torch import Tensor

from emergent import Config, Game, Play, Role, Spec

FULL_CIRCLE = 360
"""In degrees."""
HALF_CIRCLE = FULL_CIRCLE / 2
CHANCE_ERROR = 90
"""The mean angular distance, in degrees, between a target and any answer that is independent of it."""


class ConflictConfig(Config):
    """The settings of `ConflictGame`."""

    bias: float = Field(30, ge=0, le=180)
    """The angle between the two targets, in degrees. At 0 the game is fully cooperative, and at 180 it is zero-sum."""


class ConflictGame(Game):
    """A sender-receiver game on a circle, in which each agent has its own objective."""

    config: ConflictConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Set one meaning per degree. None is held out."""
        self.attributes = {"angle": [str(angle) for angle in range(FULL_CIRCLE)]}
        self.splits = dict.fromkeys(["train", "all"], torch.arange(FULL_CIRCLE, device=self.device)[:, None])

    @property
    def roles(self) -> dict[str, Role]:
        """The speaker, which sees a point on the unit circle, and the listener, which answers with an angle."""
        point_spec = Spec(kind="vectors", size=2, values=(FULL_CIRCLE,))
        angle_spec = Spec(kind="numbers", size=1, labels=("angle",), centre=(HALF_CIRCLE,), spread=(CHANCE_ERROR,))
        return {"speaker": Role(sees=point_spec), "listener": Role(hears="speaker", answers=angle_spec)}

    def show(self, meanings: Tensor) -> Tensor:
        """Return the cosine and sine of each angle, shape (count, 2)."""
        radians = meanings.float().deg2rad()
        return torch.cat([radians.cos(), radians.sin()], 1)

    def features_of(self, meanings: Tensor) -> Tensor:
        """Return the points on the unit circle, shape (count, 2), so that 359° is close to 0°."""
        return self.show(meanings)

    def play(self, play: Play, meanings: Tensor, split: str) -> Tensor:
        """Play one round per angle, with a reward for the speaker and a loss for the listener. Return the scores."""
        play.say("speaker", "listener", meanings)
        # This equals Answer.choice, but keeps the gradient.
        angle = HALF_CIRCLE + CHANCE_ERROR * play.answer("listener").scores[:, 0]
        speaker_error = compute_angular_distance(angle, meanings[:, 0])
        listener_error = compute_angular_distance(angle, meanings[:, 0] + self.config.bias)
        play.reward("speaker", 1 - speaker_error / HALF_CIRCLE)
        play.loss(listener_error / HALF_CIRCLE)
        play.log("speaker_error", speaker_error)
        play.log("listener_error", listener_error)
        play.log("total_error", speaker_error + listener_error)
        return 1 - (speaker_error + listener_error) / FULL_CIRCLE

    def facts(self, split: str, message: Spec) -> dict[str, float]:
        """Return ``chance``, at which each error is 90°, and ``ceiling``, for an answer between the two targets."""
        return {"chance": 1 - 2 * CHANCE_ERROR / FULL_CIRCLE, "ceiling": 1 - self.config.bias / FULL_CIRCLE}

    def explain_facts(self) -> dict[str, str]:
        """Return the report's explanation of each of `facts`."""
        return {
            "chance": "Chance is the best score without a message, when each agent's mean error is 90°.",
            "ceiling": "The ceiling is the score of an answer between the two targets.",
        }


def compute_angular_distance(first: Tensor, second: Tensor) -> Tensor:
    """Return the distance between angles in degrees, from 0 to 180."""
    return ((first - second + HALF_CIRCLE) % FULL_CIRCLE - HALF_CIRCLE).abs()
